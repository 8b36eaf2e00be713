"""Plumbing for Cheetah's own packages. It promises nothing to others, and may change in any release."""

from ._backoff import backoff
from ._credentials import Credential, find_login, is_loopback, login_path
from ._logs import log_to_stderr
from ._settings import check_settings, read_toml
from ._state import home, open_lock, private_dir, start_writeback, sync_dir, write_private
from ._text import did_you_mean, duration_ms, printable

__all__ = [
    "Credential",
    "backoff",
    "check_settings",
    "did_you_mean",
    "duration_ms",
    "find_login",
    "home",
    "is_loopback",
    "log_to_stderr",
    "login_path",
    "open_lock",
    "printable",
    "private_dir",
    "read_toml",
    "start_writeback",
    "sync_dir",
    "write_private",
]
