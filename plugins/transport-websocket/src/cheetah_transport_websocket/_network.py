"""httpcore's sockets.

A proxy may refuse an upload and hang up while it is still being sent. httpcore then tries to read the answer, but its
own TLS streams read nothing once a write has failed. Here TLS never learns of that failure.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpcore
import trio


@contextmanager
def _limit(timeout_s: float | None, failure: type[Exception]) -> Iterator[None]:
    try:
        with trio.fail_after(timeout_s or float("inf")):
            yield
    except trio.TooSlowError as error:
        raise httpcore.TimeoutException from error
    except (OSError, trio.BrokenResourceError, trio.ClosedResourceError) as error:
        raise failure from error


class _Socket(trio.abc.Stream):
    def __init__(self, stream: trio.SocketStream) -> None:
        self.stream = stream
        self.hung_up = False

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        try:
            await self.stream.send_all(data)
        except trio.BrokenResourceError:
            self.hung_up = True

    async def wait_send_all_might_not_block(self) -> None:
        await self.stream.wait_send_all_might_not_block()

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        return await self.stream.receive_some(max_bytes)

    async def aclose(self) -> None:
        await self.stream.aclose()


class _Stream(httpcore.AsyncNetworkStream):
    def __init__(self, socket: _Socket) -> None:
        self._socket = socket
        self._top: trio.abc.Stream = socket

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with _limit(timeout, httpcore.ReadError):
            return bytes(await self._top.receive_some(max_bytes))

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        with _limit(timeout, httpcore.WriteError):
            await self._top.send_all(buffer)
        if self._socket.hung_up:
            raise httpcore.WriteError

    async def start_tls(
        self, ssl_context: ssl.SSLContext, server_hostname: str | None = None, timeout: float | None = None
    ) -> httpcore.AsyncNetworkStream:
        self._top = tls = trio.SSLStream(
            self._top, ssl_context, server_hostname=server_hostname, https_compatible=True
        )
        try:
            with _limit(timeout, httpcore.ConnectError):
                await tls.do_handshake()
        except BaseException:
            await trio.aclose_forcefully(self._socket)
            raise
        return self

    async def aclose(self) -> None:
        await self._socket.aclose()

    def get_extra_info(self, info: str) -> Any:
        return self._socket.stream.socket.is_readable() if info == "is_readable" else None


class Network(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self, host: str, port: int, timeout: float | None = None, *_: Any, **__: Any
    ) -> httpcore.AsyncNetworkStream:
        with _limit(timeout, httpcore.ConnectError):
            return _Stream(_Socket(await trio.open_tcp_stream(host, port)))
