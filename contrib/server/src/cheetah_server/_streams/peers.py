"""Reaches the node that an agent is connected to, for a stream whose other end has come to this one."""

import hmac
import logging
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

from cheetah_core.protocol import FINAL, Refused

from .._access.vault import Vault
from .._cluster.identity import Identity
from .._config import ServerConfig
from .._delivery.wire import Closed, Socket
from .._store import Row

if TYPE_CHECKING:
    from .._access.authority import Authority

_DIAL_S = 5
_MAX_BYTES = 32 * 1024 * 1024

log = logging.getLogger("cheetah.server")


class _PeerSocket:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def receive(self) -> bytes:
        from websockets.exceptions import ConnectionClosed

        try:
            return bytes(await self._connection.recv(decode=False))
        except ConnectionClosed:
            raise Closed from None

    async def send(self, frame: bytes) -> None:
        from websockets.exceptions import ConnectionClosed

        try:
            await self._connection.send(frame)
        except ConnectionClosed:
            raise Closed from None


class Peers:
    """Nodes know each other by a secret that only the database's keys give."""

    def __init__(
        self,
        identity: Identity,
        config: ServerConfig,
        public_url: str,
        vault: Vault,
        authority: "Authority | None",
    ) -> None:
        self._identity = identity
        self._config = config
        self._public_host = urlsplit(public_url).hostname
        self._vault = vault
        self._authority = authority
        self._tls: ssl.SSLContext | None = None

    def is_elsewhere(self, standing: Row) -> bool:
        """Whether a command's streams are another node's to serve."""
        return (
            standing["status"] not in FINAL
            and standing["node"] not in (None, self._identity.id)
            and bool(standing["url"])
        )

    def authenticate(self, secret: str) -> None:
        if not hmac.compare_digest(secret.encode(), self._secret(self._identity.id).encode()):
            raise Refused(
                "unauthorized", "that is not a node's secret for this one; check each node's peer_url"
            )

    @asynccontextmanager
    async def dial(self, standing: Row, role: str, **query: Any) -> AsyncIterator[Socket]:
        """Raises `Closed`."""
        from websockets.asyncio.client import connect
        from websockets.exceptions import WebSocketException

        url: str = standing["url"]
        options: dict[str, Any] = {}
        if url.startswith("https:"):
            # With no peer_url, nodes share a certificate that has only the public name.
            options = {
                "ssl": self._trust(),
                **({} if self._config.peer_url else {"server_hostname": self._public_host}),
            }
        try:
            connection = await connect(
                f"ws{url.removeprefix('http')}/v1/node/streams/{standing['id']}?{urlencode({'role': role, **query})}",
                additional_headers={"Authorization": f"Bearer {self._secret(standing['node'])}"},
                proxy=None,
                compression=None,
                open_timeout=_DIAL_S,
                close_timeout=1,
                max_size=_MAX_BYTES,
                max_queue=2,
                **options,
            )
        except (OSError, WebSocketException) as error:
            log.warning("cannot reach the node at %s for a stream: %s; check its peer_url", url, error)
            raise Closed from None
        async with connection:
            yield _PeerSocket(connection)

    def _secret(self, node_id: str) -> str:
        return self._vault.mac(f"node {node_id}".encode()).hex()

    def _trust(self) -> ssl.SSLContext:
        if self._tls is None and self._authority:
            self._tls = ssl.create_default_context(cadata=self._authority.pem)
            self._tls.check_hostname = False  # That authority signs for these nodes alone.
        elif self._tls is None:
            self._tls = ssl.create_default_context()
            if self._config.certificate:
                self._tls.load_verify_locations(self._config.certificate)
                self._tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return self._tls
