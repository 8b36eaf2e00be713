"""Starts and stops a server: a node behind its port."""

import asyncio
import errno
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from cheetah_core.protocol import MAX_MESSAGE_BYTES, ConfigError
from cheetah_core.support import Credential

from .._access.recovery import store_admin
from .._access.tokens import digest, new_secret
from .._config import ServerConfig
from .._node import Node
from .._store import Connection, agents, check_driver, commands, tokens
from . import http
from .accepting import BACKLOG, Acceptor
from .certificates import Certificates, Given, Issued, serving
from .gate import Gate, rest_app
from .startup import open_node

_LAST_ANSWERS_S = 1
_FLUSH_S = 0.002  # Nothing tells when a connection has sent its last bytes.


@dataclass(frozen=True)
class Server:
    """A running server, for the process that started it. Its methods need no token."""

    url: str  # How this machine reaches it.
    public_url: str
    _node: Node
    _certificates: Certificates | None

    def reload_certificate(self) -> None:
        """Read the certificate's files again, or issue a new one. Open connections are not disturbed."""
        if self._certificates:
            self._certificates.reload()

    async def create_admin(
        self, name: str, *, ttl_ms: int | None = None, save_to: Path | None = None
    ) -> Credential:
        """The token is in ``save_to`` before it is in the database, so that no crash leaves one that nobody has."""
        node = self._node
        credential = Credential(self.url, new_secret(node.authority, "caller"))
        if save_to:
            credential.save(save_to)
        await node.database.write(store_admin, credential.token, name, node.database.now(), ttl_ms)
        return credential

    async def enroll(self, name: str) -> Credential:
        return Credential(self.url, await self._node.agents.enroll(name, join=None))

    async def recognize(self, credential: Credential) -> Credential | None:
        """If this server issued a live caller's or agent's credential: the same, for where it now listens."""
        for find in (tokens.by_hash, agents.by_hash):
            row = await self._node.database.read(find, digest(credential.token))
            if row and row["revoked_at"] is None:
                authority = self._node.authority
                secret = credential.token.partition(".")[0]
                return Credential(self.url, f"{secret}.{authority.fingerprint}" if authority else secret)
        return None

    async def forget(self, credential: Credential) -> None:
        """Remove a token or an agent that was only ever for this process. Its history stays."""

        def change(connection: Connection) -> None:
            tokens.delete(connection, digest(credential.token))
            agents.delete(connection, digest(credential.token))

        await self._node.database.write(change)

    async def has_unfinished(self, agent: Credential) -> bool:
        """Whether any of an agent's commands still awaits its result."""
        return await self._node.database.read(commands.any_unsettled, digest(agent.token))

    async def has_tokens(self) -> bool:
        """Whether a caller's token has ever been made."""
        return await self._node.database.read(tokens.any_for_callers)


@asynccontextmanager
async def open_server(config: ServerConfig, state_dir: Path, *, realm: str = "") -> AsyncIterator[Server]:
    """Serve on asyncio until the block ends. Raises `ConfigError`, or `Unreachable` for the database.

    Servers with different ``realm`` names may share one SQLite file, and each sees only its own agents.
    """
    check_driver(config.database)
    if not realm:  # Its first request should not hold up all the others.
        rest_app()
    with _listen(*config.address) as listener:
        host, port = config.address[0], listener.getsockname()[1]
        anywhere = host in ("0.0.0.0", "::")
        url = _url(config, {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host), port)
        own_url = _url(config, socket.gethostname(), port) if anywhere else url
        public_url = config.public_url or own_url
        names = ("localhost", "127.0.0.1", "::1", urlsplit(url).hostname, urlsplit(public_url).hostname)
        hosts = {name.lower() for name in (*names, *config.allowed_hosts) if name}
        async with open_node(config, state_dir, public_url, realm, config.peer_url or own_url) as node:
            certificates: Certificates | None = None
            if config.certificate and config.key:
                certificates, url = Given(config.certificate, config.key), public_url
            elif node.authority:
                certificates = Issued(node.authority, hosts)
                node.authority.write_for_browsers(state_dir / "ca.pem", hosts)
            web = _Uvicorn(node, hosts)
            web.begin(listener, serving(certificates) if certificates else None)
            try:
                yield Server(url, public_url, node, certificates)
            finally:
                await web.end()


def _url(config: ServerConfig, host: str, port: int) -> str:
    return f"{'https' if config.serves_tls else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


@contextmanager
def _listen(host: str, port: int) -> Iterator[socket.socket]:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        reason = "the port is already in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise ConfigError(f"cannot listen on {host}:{port}: {reason}; choose another with --listen") from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield listener


class _Uvicorn(uvicorn.Server):
    """uvicorn without its own listening, main loop, signal handlers and way of stopping."""

    def __init__(self, node: Node, hosts: set[str]) -> None:
        config = uvicorn.Config(
            Gate(node, hosts),
            interface="asgi3",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            date_header=False,
            timeout_keep_alive=75,
            ws_per_message_deflate=False,
            # Above the limit on messages, so that one a little too large gets an answer and not a hang-up.
            ws_max_size=16 * MAX_MESSAGE_BYTES,
            ws_ping_interval=60,
            ws_ping_timeout=60,
        )
        config.load()
        super().__init__(config)
        self._is_crowded = node.handshake.admission.is_crowded

    def begin(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        connect = partial(
            asyncio.get_running_loop().connect_accepted_socket,
            lambda: http.Limited(self.config, self.server_state, {}),
            ssl=tls,
            ssl_handshake_timeout=http.HEAD_S if tls else None,
        )
        self._accepting = Acceptor(listener, connect, self._is_crowded)

    async def end(self) -> None:
        """As uvicorn's `shutdown`, which sleeps for a tenth of a second at a time even with nothing to wait for."""
        await self._accepting.aclose()
        state = self.server_state
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_ANSWERS_S):
                told: set[object] = set()
                while state.connections or state.tasks:
                    for connection in state.connections - told:  # One may just have become a WebSocket.
                        told.add(connection)
                        connection.shutdown()
                    await asyncio.sleep(_FLUSH_S)
        for task in state.tasks:
            task.cancel()
