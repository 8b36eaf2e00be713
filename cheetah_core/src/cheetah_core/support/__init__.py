"""Plumbing for Cheetah's own packages. It promises nothing to others, and may change in any release."""

from typing import TYPE_CHECKING

from .._lazy import lazy_names as lazy_names

if TYPE_CHECKING:
    from ._backoff import backoff as backoff
    from ._collector import loading as loading
    from ._collector import tune_collector as tune_collector
    from ._connection import ServerConnection as ServerConnection
    from ._credentials import Credential as Credential
    from ._credentials import is_loopback as is_loopback
    from ._logins import find_login as find_login
    from ._logins import login_path as login_path
    from ._logs import log_to_stderr as log_to_stderr
    from ._secrets import keep_secret as keep_secret
    from ._secrets import keeps_secrets as keeps_secrets
    from ._secrets import without_secrets as without_secrets
    from ._settings import check_settings as check_settings
    from ._settings import read_toml as read_toml
    from ._state import home as home
    from ._state import open_lock as open_lock
    from ._state import private_dir as private_dir
    from ._state import start_writeback as start_writeback
    from ._state import sync_dir as sync_dir
    from ._state import write_private as write_private
    from ._text import did_you_mean as did_you_mean
    from ._text import duration_ms as duration_ms
    from ._text import printable as printable
    from ._tls import EagerTls as EagerTls

__getattr__, __dir__, __all__ = lazy_names(
    __name__,
    {
        "._backoff": ["backoff"],
        "._collector": ["loading", "tune_collector"],
        "._connection": ["ServerConnection"],
        "._credentials": ["Credential", "is_loopback"],
        "._logins": ["find_login", "login_path"],
        "._logs": ["log_to_stderr"],
        "._secrets": ["keep_secret", "keeps_secrets", "without_secrets"],
        "._settings": ["check_settings", "read_toml"],
        "._state": ["home", "open_lock", "private_dir", "start_writeback", "sync_dir", "write_private"],
        "._text": ["did_you_mean", "duration_ms", "printable"],
        "._tls": ["EagerTls"],
    },
)
