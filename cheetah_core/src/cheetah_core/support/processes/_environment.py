"""Which of the agent's variables a program inherits. This prevents accidents, and is no boundary."""

import logging
import os
import pwd
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from ...protocol import url_secrets
from .._text import printable
from . import _own

# Addressed to the agent's own process, by its owner or by systemd.
_OWN = re.compile(r"CHEETAH_.*|NOTIFY_SOCKET|LISTEN_(PID|FDS|FDNAMES)|WATCHDOG_(PID|USEC)", re.DOTALL)
_SECRET_NAME = re.compile(
    r"(SECRETS?|TOKENS?|PASSWORDS?|PASSWD|PASSPHRASE|JWT|AUTHORIZATION|AUTH_CONFIG|(API|ACCESS|PRIVATE|SECRET)_?KEYS?)(_|$)"
    r"|(^|_)(CREDENTIALS?|(DB|SSH|PG|SMTP|ADMIN)?PASS)(_|$)|_(KEY|PWD|PAT|AUTH)$"
)
_SECRET_VALUE = re.compile(
    r":[^\s@]+@(tcp|unix)\(|(^|[\s?&;])(password|passwd|pwd|accountkey)=[^\s&;]|-----BEGIN [A-Z ]*PRIVATE KEY",
    re.IGNORECASE,
)
_LOGIN_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_taken: set[str] = set()  # The variables that hold secret settings.
_removed: dict[str, str] = {}  # Those of them that have left the environment by our doing.

log = logging.getLogger("cheetah.agent")


def take_variable(name: str) -> str | None:
    """Read one that holds a secret setting. In our own process it is removed, so that no plugin's program gets it."""
    _taken.add(name)
    if _own.is_ours and name in os.environ:
        _removed[name] = os.environ.pop(name)
    return os.environ.get(name, _removed.get(name))


def original_environment() -> dict[str, str]:
    """With the variables that were taken."""
    return {**os.environ, **_removed}


@lru_cache(maxsize=4096)
def _passes(name: str, value: str, inherit: tuple[str, ...]) -> bool:
    if _OWN.fullmatch(name):
        return False
    secret = _SECRET_NAME.search(re.sub("[^A-Z]+", "_", name.upper())) or _SECRET_VALUE.search(value)
    return not (secret or url_secrets(value)) or any(fnmatchcase(name, pattern) for pattern in inherit)


@cache
def _login_variables() -> dict[str, str]:
    try:
        user = pwd.getpwuid(os.getuid())
    except KeyError:
        return {"PATH": _LOGIN_PATH}
    return {"PATH": _LOGIN_PATH, "HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}


def inherited_environment(inherit: Sequence[str]) -> dict[str, str]:
    """The agent's variables, with any that a login would set and it lacks.

    Its own are left out. So is what looks like a secret, unless a glob in ``inherit`` matches the name.
    One that holds a secret setting passes only if ``inherit`` has its very name.
    """
    globs = tuple(inherit)
    passing = {
        name: value
        for name, value in original_environment().items()
        if _passes(name, value, globs) and (name not in _taken or name in globs)
    }
    return _login_variables() | passing


def log_withheld(inherit: Sequence[str], setting: str) -> None:
    """Name the secrets that `inherited_environment` leaves out, and the ``setting`` that passes them on."""
    passing = inherited_environment(inherit)
    if names := sorted(name for name in original_environment().keys() - passing if not _OWN.fullmatch(name)):
        log.info("withheld from programs, unless listed in %s: %s", setting, printable(", ".join(names)))
