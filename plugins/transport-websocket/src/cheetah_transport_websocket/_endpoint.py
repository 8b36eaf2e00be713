"""One server, as its agent reaches it. Every library error leaves here as `Unreachable` or `Refused`."""

import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Self
from urllib.parse import quote, unquote_to_bytes, urlsplit

import trio
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.trio.client import ClientConnection, connect

from cheetah_core import Blob, Connection, Credential, Read, Refused, Unreachable, Write
from cheetah_core.protocol import MAX_MESSAGE_BYTES, decode, server_error, ungrouped, validate

from ._bootstrap import tls_context

if TYPE_CHECKING:
    import httpcore

_CONNECT_S = 10
_IDLE_S = 120  # A transfer that moves nothing for this long has failed.


class _Connection:
    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket

    async def send(self, frame: bytes) -> None:
        try:
            await self._socket.send(frame)
        except ConnectionClosed as error:
            raise _closed(error) from error

    async def receive(self) -> bytes:
        try:
            return await self._socket.recv(decode=False)
        except ConnectionClosed as error:
            raise _closed(error) from error


def _closed(error: ConnectionClosed) -> Unreachable:
    reason = error.rcvd.reason if error.rcvd else ""
    return Unreachable("the connection to the server closed" + (f": {reason!r}" if reason else ""))


class _Body:
    """A `Read` as httpcore takes it."""

    def __init__(self, read: Read) -> None:
        self._read = read

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if chunk := await self._read():
            return chunk
        raise StopAsyncIteration


class WebSocketEndpoint:
    def __init__(self, credential: Credential) -> None:
        self._credential = credential
        self._url = credential.url
        self._headers = {"Authorization": f"Bearer {credential.token}"}
        self._proxy = credential.proxy()
        self._tls: ssl.SSLContext | None = None
        self._http: httpcore.AsyncConnectionPool | None = None

    async def aclose(self) -> None:
        if self._http:
            await self._http.aclose()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Connection]:
        dial = connect(
            f"ws{self._url.removeprefix('http')}/v1/agent/connect",
            ssl=await self._trust(),
            additional_headers=self._headers,
            proxy=self._proxy,
            compression=None,
            open_timeout=_CONNECT_S,
            ping_interval=None,  # The protocol has its own heartbeat.
            close_timeout=1,
            max_size=2 * MAX_MESSAGE_BYTES,
        )
        async with AsyncExitStack() as stack:
            try:
                with ungrouped():
                    socket = await stack.enter_async_context(dial)
            except InvalidStatus as error:
                raise server_error(
                    self._url, error.response.status_code, bytes(error.response.body)
                ) from None
            except (OSError, WebSocketException, trio.BrokenResourceError, trio.TooSlowError) as error:
                raise self._credential.unreachable(error) from error
            yield _Connection(socket)

    async def upload(self, command_id: str, read: Read) -> Blob:
        async with self._request("POST", f"/v1/agent/commands/{command_id}/blobs", _Body(read)) as response:
            body = await response.aread()
        with suppress(Refused):
            return validate(Blob, decode(body))
        raise server_error(self._url, response.status, body)

    async def download(self, command_id: str, sha256: str, write: Write) -> None:
        async with self._request("GET", f"/v1/agent/commands/{command_id}/blobs/{sha256}") as response:
            async for chunk in response.aiter_stream():
                await write(chunk)

    async def _trust(self) -> ssl.SSLContext | None:
        self._tls = self._tls or await tls_context(self._credential)
        return self._tls

    @asynccontextmanager
    async def _request(
        self, method: str, path: str, content: _Body | None = None
    ) -> AsyncIterator["httpcore.Response"]:
        """Gives only a successful response."""
        import httpcore  # Several megabytes, which an agent that moves no blobs never needs.

        tls = await self._trust()
        self._http = self._http or self._pool(tls)
        broken = (httpcore.NetworkError, httpcore.ProtocolError, httpcore.ProxyError, ssl.SSLError)
        try:
            async with self._http.stream(
                method,
                self._url + quote(path),
                headers=[*self._headers.items(), ("Host", urlsplit(self._url).netloc)],
                content=content,
                extensions={"timeout": {"connect": _CONNECT_S, "read": _IDLE_S, "write": _IDLE_S}},
            ) as response:
                if response.status // 100 != 2:
                    body = b""
                    with suppress(*broken):  # The status counts, even from one who then hangs up.
                        body = await response.aread()
                    raise self._credential.refusal(response.status, body)
                yield response
        except httpcore.TimeoutException as error:
            raise Unreachable(f"{self._url} stopped answering") from error
        except broken as error:
            raise self._credential.unreachable(error) from error

    def _pool(self, tls: ssl.SSLContext | None) -> "httpcore.AsyncConnectionPool":
        import httpcore

        from ._network import Network

        proxy = None
        if self._proxy:
            parts = urlsplit(self._proxy)
            login = (
                (unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or ""))
                if parts.username
                else None
            )
            address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
            proxy = httpcore.Proxy(address, login, ssl_context=self._credential.proxy_tls_context())
        return httpcore.AsyncConnectionPool(
            tls, proxy, max_connections=100, keepalive_expiry=5, network_backend=Network()
        )
