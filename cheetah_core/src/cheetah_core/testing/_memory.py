"""A transport whose server end is in the test's hands."""

import hashlib
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self

import trio

from .._api.hookspecs import hookimpl
from .._api.providers import Read, Write
from ..protocol import Blob, Refused, Unreachable, decode, encode
from ..support import Credential


class MemoryConnection:
    """One end of a connection. The server's end also reads and writes single messages."""

    def __init__(self, out: trio.MemorySendChannel[bytes], into: trio.MemoryReceiveChannel[bytes]) -> None:
        self._out = out
        self._into = into
        self._unread: list[bytes] = []

    async def send(self, frame: bytes) -> None:
        """One frame, to the other end."""
        self.send_nowait(frame)
        await trio.lowlevel.checkpoint()

    def send_nowait(self, message: bytes | dict[str, Any]) -> None:
        """A frame, or one message as a dict."""
        try:
            self._out.send_nowait(message if isinstance(message, bytes) else encode(message))
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            raise Unreachable("the connection is closed") from None

    async def receive(self) -> bytes:
        """The next frame. Raises `Unreachable` once either end has closed."""
        try:
            return await self._into.receive()
        except (trio.EndOfChannel, trio.ClosedResourceError):
            raise Unreachable("the connection is closed") from None

    async def next_message(self) -> dict[str, Any]:
        """One message, decoded, however they were put into frames."""
        if not self._unread:
            self._unread = (await self.receive()).split(b"\n")[::-1]
        message: dict[str, Any] = decode(self._unread.pop())
        return message

    def close(self) -> None:
        """Break the connection, for both ends."""
        self._out.close()
        self._into.close()


class MemoryTransport:
    """A plugin that serves ``memory://`` addresses. Pass it and its ``credential`` to `Agent`."""

    name = "transport-memory"  # As a plugin.
    schemes = ("memory",)  # Of its credential's address.
    credential = Credential("memory://server", "test")

    def __init__(self) -> None:
        self.blobs: dict[str, bytes] = {}  # The server's store, by digest.
        self._dial, self._dialled = trio.open_memory_channel[MemoryConnection](0)

    @hookimpl
    def cheetah_register_transports(self) -> list[Self]:
        """It is a plugin that registers itself."""
        return [self]

    async def accept(self) -> MemoryConnection:
        """The server's end of the agent's next connection. Until it is called, the agent is offline."""
        return await self._dialled.receive()

    def put_blob(self, data: bytes) -> Blob:
        """Store bytes as the server would."""
        blob = Blob(sha256=hashlib.sha256(data).hexdigest(), size=len(data))
        self.blobs[blob.sha256] = data
        return blob

    async def enroll(self, invitation: Credential, name: str) -> Credential:
        """Accepts any invitation."""
        return self.credential

    @asynccontextmanager
    async def open_endpoint(self, credential: Credential) -> AsyncIterator[Self]:
        """It is its own `Endpoint`."""
        yield self

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[MemoryConnection]:
        """The agent's end of a new connection."""
        to_server, from_agent = trio.open_memory_channel[bytes](math.inf)
        to_agent, from_server = trio.open_memory_channel[bytes](math.inf)
        await self._dial.send(MemoryConnection(to_agent, from_agent))
        connection = MemoryConnection(to_server, from_server)
        try:
            yield connection
        finally:
            connection.close()

    async def upload(self, command_id: str, read: Read) -> Blob:
        """Into `blobs`."""
        chunks = []
        while chunk := await read():
            chunks.append(chunk)
        return self.put_blob(b"".join(chunks))

    async def download(self, command_id: str, sha256: str, write: Write) -> None:
        """From `blobs`."""
        if sha256 not in self.blobs:
            raise Refused("not_found", f"there is no blob {sha256}")
        await write(self.blobs[sha256])
