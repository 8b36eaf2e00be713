"""The facts that every agent has."""

import os
import platform
import socket

from .._api.facts import Fact
from ..protocol import path_to_text
from ..protocol.facts import MAX_FACT_CHARS


def machine_facts(version: str) -> list[Fact]:
    try:
        release = platform.freedesktop_os_release()
    except (OSError, UnicodeError):
        release = {"ID": platform.system().lower(), "VERSION_ID": platform.release()}
    texts = {
        "hostname": socket.gethostname(),
        "os": release["ID"],
        "os_version": release.get("VERSION_ID", ""),  # A rolling release has none.
        "arch": platform.machine(),
        "version": version,
    }
    return [
        *(Fact(name, path_to_text(text)[:MAX_FACT_CHARS]) for name, text in texts.items()),
        Fact("cpus", os.cpu_count() or 1),
        Fact("memory_mib", os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20),
    ]
