"""Which server a caller is logged in to."""

import os
from pathlib import Path

from ..protocol import ConfigError
from ._credentials import Credential
from ._state import home, open_lock


def login_path(*, temporary: bool = False) -> Path:
    """Where the login is stored. A temporary one counts only while its file is locked."""
    return home() / ("up-login.json" if temporary else "login.json")


def find_login() -> Credential | None:
    """The caller's credential: from the environment, a running ``cheetah up``, or the stored login."""
    url, token = os.environ.get("CHEETAH_URL"), os.environ.get("CHEETAH_TOKEN")
    if url and token:
        return Credential(url, token)
    stored = _temporary_login() or Credential.load(login_path())
    if token:
        if stored is None:
            raise ConfigError("CHEETAH_TOKEN is set, but CHEETAH_URL is not")
        return Credential(stored.url, token)
    if url and (stored is None or stored.url != url.strip().rstrip("/")):
        raise ConfigError("CHEETAH_URL is set, but CHEETAH_TOKEN is not")
    return stored


def _temporary_login() -> Credential | None:
    path = login_path(temporary=True)
    try:
        if path.exists():
            open_lock(path, shared=True).close()
    except BlockingIOError:
        return Credential.load(path)
    return None
