"""What an agent shares with ``cheetah browser``.

It lies in ``CHEETAH_HOME`` and not in one agent's folder, since a browser is paired before any agent
runs, and stays paired whichever one does.
"""

import secrets
from pathlib import Path

from cheetah_core import ConfigError
from cheetah_core.support import home, open_lock, private_dir, write_private

_MIN_SECRET = 32


def shared_folder() -> Path:
    return home() / "browser"


def socket_path() -> Path:
    return shared_folder() / "agent.sock"


def secret_path() -> Path:
    return shared_folder() / "pages.secret"


def page_secret(path: Path, *, renew: bool = False) -> str:
    """The key of page tokens, made now if there is none."""
    with open_lock(private_dir(path.parent) / "pages.lock", wait=True):
        if renew or not path.exists():
            write_private(path, f"{secrets.token_urlsafe(_MIN_SECRET)}\n".encode())
        secret = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    if len(secret) < _MIN_SECRET or not secret.isascii():
        raise ConfigError(
            f"{path} must hold at least {_MIN_SECRET} ASCII characters; run `cheetah browser secret --new`"
        )
    return secret
