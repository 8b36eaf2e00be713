"""One server, as its agent reaches it. Every library error leaves here as `Unreachable` or `Refused`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self
from urllib.parse import quote

from websockets.exceptions import ConnectionClosed
from websockets.trio.client import ClientConnection

from cheetah_core import Blob, Connection, Credential, Read, Refused, Unreachable, Write
from cheetah_core.protocol import MAX_MESSAGE_BYTES, encode, server_error
from cheetah_core.support import ServerConnection

_ENROLL_S = 10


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
    """A `Read` as an iterator."""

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
        self._server = ServerConnection(credential)

    async def aclose(self) -> None:
        await self._server.aclose()

    async def enroll(self, name: str, attempt: str | None) -> Credential:
        server, headers = await self._trusted(), {"Content-Type": "application/json"}
        headers |= {"Idempotency-Key": attempt} if attempt else {}
        answer = await server.request(
            "POST", "/v1/enroll", encode({"name": name}), headers=headers, timeout=_ENROLL_S
        )
        with suppress(KeyError, TypeError):
            return Credential(server.url, str(answer["token"]))
        raise server_error(server.url, 200, b"")

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Connection]:
        server = await self._trusted()
        async with server.open_websocket(
            "/v1/agent/connect", max_bytes=2 * MAX_MESSAGE_BYTES, keepalive=False
        ) as socket:
            yield _Connection(socket)

    async def upload(self, command_id: str, read: Read) -> Blob:
        server = await self._trusted()
        answer = await server.request("POST", quote(f"/v1/agent/commands/{command_id}/blobs"), _Body(read))
        with suppress(AttributeError, TypeError):
            return Blob.from_json(answer)
        raise server_error(server.url, 200, b"")

    async def download(self, command_id: str, sha256: str, write: Write) -> None:
        server, path = await self._trusted(), quote(f"/v1/agent/commands/{command_id}/blobs/{sha256}")
        async with server.open_response("GET", path) as response:
            async for chunk in response.aiter_bytes():
                await write(chunk)

    async def _trusted(self) -> ServerConnection:
        try:
            await self._server.trust()
        except Refused as error:
            # Whatever answers in the server's place must not be able to make the agent give up.
            raise Unreachable(error.message, error.code) from None
        return self._server
