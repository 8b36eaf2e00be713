"""The Cheetah server: enrolment, central policy, routing, history and blobs."""

from typing import TYPE_CHECKING, Any

from ._cli import load_server_config
from ._config import ServerConfig

if TYPE_CHECKING:
    from ._serving.server import Server, open_server

__all__ = ["Server", "ServerConfig", "load_server_config", "open_server"]


def __getattr__(name: str) -> Any:
    """The names that need the web and database libraries are loaded on first use."""
    if name in ("Server", "open_server"):
        from ._serving import server

        return getattr(server, name)
    raise AttributeError(name)
