"""Finds the agents that run from an installation, and tries another version in their place.

The process table is asked, and not the agents, so that this works for an agent of any version and from a shell.
"""

import os
import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...protocol import ConfigError
from .._starting import CHECK_LIMIT_S, Launch, why_not

_MAX_LINKS = 40


@dataclass(frozen=True)
class Running:
    launch: Launch
    account: dict[str, Any]  # As `Popen` takes it. Empty for this process's own.


def command_lines() -> Iterator[tuple[Path, list[str]]]:
    """Of every process, with its folder in /proc."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            yield process, os.fsdecode((process / "cmdline").read_bytes()).split("\0")[:-1]


def started_through(link: Path) -> list[Running]:
    """The agents whose next start ``link`` decides."""
    found: list[Running] = []
    for process, words in command_lines():
        # The kernel puts the interpreter, and perhaps a flag, before a script's name.
        place = next((each for each in (1, 2) if words[each + 1 : each + 2] == ["agent"]), None)
        if place is None or "--check" in words or not Path(words[0]).name.startswith("python"):
            continue
        with suppress(FileNotFoundError, ProcessLookupError):
            try:
                agent = _look_at(process, words[place:], link)
            except PermissionError:
                if os.path.isabs(words[place]) and _passes_through(words[place], link):
                    raise ConfigError(
                        f"process {process.name} is an agent of another account; upgrade as that one, or as root"
                    ) from None
                continue
            found += [agent] if agent and agent not in found else []
    return found


def _look_at(process: Path, argv: list[str], link: Path) -> Running | None:
    cwd = os.readlink(process / "cwd")
    if not _passes_through(os.path.join(cwd, argv[0]), link):
        return None
    if not os.path.samefile(
        f"{process}/root{link.parent}", link.parent
    ):  # A container's, with the same paths.
        return None
    entries = os.fsdecode((process / "environ").read_bytes()).split("\0")
    env = {
        name: value for name, equals, value in (each.partition("=") for each in entries) if name and equals
    }
    status = dict(
        re.findall(r"^(Uid|Gid|Groups):(.*)", (process / "status").read_text("latin-1"), re.MULTILINE)
    )
    users, groups, more = (list(map(int, status.get(key, "").split())) for key in ("Uid", "Gid", "Groups"))
    # Its arguments and variables are its owner's choice, so they never run with more rights than it has.
    account = {"user": users[0], "group": groups[0], "extra_groups": more} if users[0] != os.geteuid() else {}
    return Running(Launch(argv, env, cwd if os.path.isdir(cwd) else "/"), account)


def _passes_through(path: str, link: Path) -> bool:
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        if Path(folder := os.path.realpath(folder), name) == link:
            return True
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return False


def try_in_place_of(agent: Running, script: Path) -> str | None:
    """Why ``script`` would not start as that agent, or None."""
    launch = agent.launch
    return why_not(
        *run_check([str(script), *launch.argv[1:]], env=launch.env, cwd=launch.cwd, **agent.account)
    )


def run_check(argv: list[str], **options: Any) -> tuple[int | None, bytes]:
    with open(os.memfd_create("check"), "rb") as output:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        with subprocess.Popen([*argv, "--check"], start_new_session=True, **streams, **options) as process:
            try:
                status = process.wait(CHECK_LIMIT_S)
            except subprocess.TimeoutExpired:
                status = None
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        output.seek(0)
        return status, output.read()
