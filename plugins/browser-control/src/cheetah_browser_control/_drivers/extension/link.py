"""Native messaging, as the host that Chrome starts relays it: JSON behind a length of four bytes."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress

import trio

from cheetah_core.protocol import encode

from ..._cdp.connection import Connection
from ..._support.json import Json, read_json

# Chrome closes the port on a message of over 1 MB, so a long one goes in pieces.
_MAX_BYTES = 1_000_000
_PIECE_CHARS = _MAX_BYTES // 8


class Link:
    """One port of the extension. Its own methods and events are on the root session of ``connection``."""

    def __init__(self, stream: trio.SocketStream) -> None:
        # The commands that an agent runs at once, and the events that they answer, bound this queue.
        sender, self._outbox = trio.open_memory_channel[Json](math.inf)
        self.connection = Connection(sender.send_nowait)
        self._stream = stream

    async def run(self) -> None:
        """Returns when the other end has gone."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._write)
            with suppress(trio.BrokenResourceError):
                await self._read()
            nursery.cancel_scope.cancel()

    async def _write(self) -> None:
        with suppress(trio.BrokenResourceError):
            async for message in self._outbox:
                for piece in _pieces(encode(message)):
                    await self._stream.send_all(len(piece).to_bytes(4, sys.byteorder) + piece)

    async def _read(self) -> None:
        buffer = bytearray()
        while chunk := await self._stream.receive_some(1 << 18):
            buffer += chunk
            while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4], sys.byteorder)):
                self.connection.feed(read_json(bytes(buffer[4:end])))
                del buffer[:end]


def _pieces(data: bytes) -> Iterator[bytes]:
    if len(data) <= _MAX_BYTES:
        yield data
        return
    text = data.decode()
    for start in range(0, len(text), _PIECE_CHARS):
        end = start + _PIECE_CHARS
        yield encode({"piece": text[start:end], "last": end >= len(text)})
