"""One server, as its agent reaches it. Every library error leaves here as `Unreachable` or `Refused`."""

import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from typing import TYPE_CHECKING, Self

import trio
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.trio.client import ClientConnection, connect

from cheetah_core import (
    MAX_MESSAGE_BYTES,
    Blob,
    Connection,
    Credential,
    Read,
    Refused,
    Unreachable,
    Write,
    decode,
    innermost,
    server_error,
    ungrouped,
    validate,
)

from ._bootstrap import tls_context

if TYPE_CHECKING:
    import httpx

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
    """A `Read` as httpx takes it."""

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
        self._http: httpx.AsyncClient | None = None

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
                raise Unreachable(f"cannot reach {self._url}: {innermost(error)}") from error
            yield _Connection(socket)

    async def upload(self, command_id: str, read: Read) -> Blob:
        http = await self._client()
        with self._http_errors():
            response = await http.post(f"/v1/agent/commands/{command_id}/blobs", content=_Body(read))
        if response.is_success:
            with suppress(Refused):
                return validate(Blob, decode(response.content))
        raise server_error(self._url, response.status_code, response.content)

    async def download(self, command_id: str, sha256: str, write: Write) -> None:
        http = await self._client()
        with self._http_errors():
            async with http.stream("GET", f"/v1/agent/commands/{command_id}/blobs/{sha256}") as response:
                if not response.is_success:
                    raise server_error(self._url, response.status_code, await response.aread())
                async for chunk in response.aiter_bytes():
                    await write(chunk)

    async def _trust(self) -> ssl.SSLContext | None:
        self._tls = self._tls or await tls_context(self._credential)
        return self._tls

    async def _client(self) -> "httpx.AsyncClient":
        tls = await self._trust()
        if self._http is None:
            import httpx  # Several megabytes, which an agent that moves no blobs never needs.

            self._http = httpx.AsyncClient(
                base_url=self._url,
                headers=self._headers,
                verify=tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                proxy=self._proxy,
                trust_env=False,
                timeout=httpx.Timeout(_IDLE_S, connect=_CONNECT_S, pool=None),
            )
        return self._http

    @contextmanager
    def _http_errors(self) -> Iterator[None]:
        import httpx

        try:
            yield
        except httpx.TimeoutException as error:
            raise Unreachable(f"{self._url} stopped answering") from error
        except httpx.HTTPError as error:
            raise Unreachable(f"cannot reach {self._url}: {innermost(error)}") from error
