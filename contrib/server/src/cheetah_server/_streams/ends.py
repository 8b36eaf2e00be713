"""A connection that carries one command's streams, and the server's own way of being a sender."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from cheetah_core.protocol.streams import (
    Kind,
    Piece,
    expect_bulk,
    frame,
    has_credit,
)

from .._delivery.wire import Socket

_FRAMES = 2


class Batch(NamedTuple):
    pieces: Sequence[Piece]
    is_last: bool = False


async def first_of(*works: Coroutine[Any, Any, Any]) -> None:
    """Run them all until one ends, and end as that one does."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


class End:
    """A slow one slows whoever puts to it. One that is closed drops what it is given."""

    def __init__(self, socket: Socket) -> None:
        self._socket = socket
        self._frames: deque[bytes] = deque()
        self._is_closed = False
        self._filled, self._emptied = asyncio.Event(), asyncio.Event()

    def tell(self, data: bytes) -> None:
        self._frames.append(data)
        self._filled.set()

    async def put(self, data: bytes) -> None:
        expect_bulk()
        self.tell(data)
        while len(self._frames) > _FRAMES and not self._is_closed:
            self._emptied.clear()
            await self._emptied.wait()

    def close(self) -> None:
        self._is_closed = True
        self._filled.set()
        self._emptied.set()

    async def write(self) -> None:
        """Until it is closed."""
        while not self._is_closed:
            if self._frames:
                await self._socket.send(self._frames.popleft())
                self._emptied.set()
            else:
                self._filled.clear()
                await self._filled.wait()


class Source:
    """Sends a lane on one connection, from where its reader first wants it, and within its credit."""

    def __init__(
        self, read: Callable[[int], AsyncGenerator[Batch, None]], send: Callable[[bytes], Awaitable[None]]
    ) -> None:
        self._read = read
        self._send = send
        self._wanted: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._acknowledged = 0
        self._credited = asyncio.Event()

    def handle(self, kind: int, offset: int) -> None:
        if kind == Kind.WANT and not self._wanted.done():
            self._wanted.set_result(offset)
        elif kind == Kind.ACK:
            self._acknowledged = max(self._acknowledged, offset)
            self._credited.set()

    async def run(self) -> None:
        """Returns after the lane's end."""
        offset = await self._wanted
        unacknowledged: deque[int] = deque()
        async with aclosing(self._read(offset)) as batches:
            async for batch in batches:
                for piece in batch.pieces:
                    while True:
                        while unacknowledged and unacknowledged[0] <= self._acknowledged:
                            unacknowledged.popleft()
                        if has_credit(offset - self._acknowledged, len(unacknowledged)):
                            break
                        self._credited.clear()
                        await self._credited.wait()
                    goes_on = has_credit(piece.end - self._acknowledged, len(unacknowledged) + 1)
                    kind = Kind.MORE if goes_on and piece is not batch.pieces[-1] else Kind.DATA
                    await self._send(frame(kind, piece.offset, piece.data, piece.stream))
                    unacknowledged.append(offset := piece.end)
        await self._send(frame(Kind.END, offset))
