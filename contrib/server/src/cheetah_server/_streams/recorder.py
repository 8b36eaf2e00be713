"""Records the output that comes on one of an agent's connections. Only what is in the blob store is acknowledged."""

import asyncio
import logging
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from itertools import takewhile

from cheetah_core.protocol import Blob, Refused, Unreachable
from cheetah_core.protocol.streams import (
    BATCH_BYTES,
    PIECE_BYTES,
    PIECE_COST,
    WINDOW_BYTES,
    WITH_DATA,
    Kind,
    Piece,
    frame,
    pack,
)

from .._store import Conflict, Connection, Row, recordings
from .._store.blobs import BlobStore

_LINGER_S = 5  # How long less than a segment stays in memory. The agent has it meanwhile.
_RETRY_S = 1

log = logging.getLogger("cheetah.server")


class Recorder:
    """``last`` is the command's last segment. The newest pieces stay here for followers, whom ``on_news`` wakes."""

    def __init__(
        self,
        blobs: BlobStore,
        command_id: str,
        last: Row | None,
        tell: Callable[[bytes], None],
        on_news: Callable[[], None],
    ) -> None:
        self.start = self.stop = last["stop"] if last else 0  # Of what is in memory.
        self._blobs = blobs
        self._command_id = command_id
        self._tell = tell
        self._on_news = on_news
        self._totals = Counter[str](last["totals"] if last else {})
        self._stored: list[Piece] = []
        self._pending: deque[Piece] = deque()
        self._cost = self._fresh_cost = 0  # Of all that is pending, and of what is not yet being written.
        self._has_pending, self._is_due = asyncio.Event(), asyncio.Event()
        tell(frame(Kind.ACK, self.stop))
        tell(frame(Kind.WANT, self.stop))

    def handle(self, kind: int, piece: Piece) -> None:
        if kind in WITH_DATA and piece.offset <= self.stop < piece.end:
            self._pending.append(piece := piece.since(self.stop))
            self.stop, self._cost = piece.end, self._cost + len(piece.data) + PIECE_COST
            self._fresh_cost += len(piece.data) + PIECE_COST
            if self._cost > 2 * WINDOW_BYTES:
                raise Refused("invalid_request", "the agent has overstepped its credit")
            self._has_pending.set()
            self._on_news()
        elif kind == Kind.GONE and not (self._pending or self._stored):  # As after a restore.
            self.start = self.stop = piece.offset
        if kind == Kind.END or self._fresh_cost >= 2 * BATCH_BYTES - PIECE_BYTES:
            self._is_due.set()

    def since(self, offset: int) -> list[Piece]:
        """What is in memory from an offset on, which must not be before `start`."""
        newer = list(takewhile(lambda piece: piece.end > offset, reversed(self._pending)))[::-1]
        older = (
            [piece for piece in self._stored if piece.end > offset]
            if len(newer) == len(self._pending)
            else []
        )
        return [piece.since(offset) for piece in (*older, *newer)]

    async def serve(self) -> None:
        while True:
            await self._has_pending.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_due.wait(), _LINGER_S)
            try:
                await self.store()
            except (Unreachable, Conflict) as error:
                log.warning("command %s: its output waits: %s", self._command_id, error)
                await asyncio.sleep(_RETRY_S)
                self._has_pending.set()
                self._is_due.set()

    async def store(self) -> None:
        """All that is pending, and what falls due meanwhile. Segments are written at once, and indexed in order."""
        writes: asyncio.Queue[tuple[list[Piece], asyncio.Task[tuple[Blob, str]]]] = asyncio.Queue()
        taken = self._pending[0].offset if self._pending else self.stop

        def begin() -> None:
            nonlocal taken
            self._has_pending.clear()
            self._is_due.clear()
            self._fresh_cost = 0
            if pieces := [piece for piece in self._pending if piece.offset >= taken]:
                taken = pieces[-1].end
                writes.put_nowait((pieces, asyncio.create_task(self._write(pieces))))

        async def begin_when_due() -> None:
            while await self._is_due.wait():
                begin()

        begin()
        beginning = asyncio.create_task(begin_when_due())
        try:
            while not writes.empty():
                pieces, writing = writes.get_nowait()
                await self._index(pieces, *await writing)
        finally:
            beginning.cancel()
            while not writes.empty():
                if not (writing := writes.get_nowait()[1]).cancel():
                    writing.exception()

    async def _write(self, pieces: list[Piece]) -> tuple[Blob, str]:
        async def body() -> AsyncIterator[bytes]:
            yield pack(pieces)

        return await self._blobs.write(("output", self._command_id), body())

    async def _index(self, pieces: list[Piece], blob: Blob, location: str) -> None:
        totals = self._totals.copy()
        for piece in pieces:
            totals[piece.stream] += len(piece.data)

        def index(connection: Connection, blob: Blob) -> None:
            recordings.add(
                connection, self._command_id, blob.sha256, pieces[0].offset, pieces[-1].end, totals
            )

        await self._blobs.keep(("output", self._command_id), blob, location, index)
        for _ in pieces:
            self._cost -= len(self._pending.popleft().data) + PIECE_COST
        self._stored, self._totals, self.start = pieces, totals, pieces[0].offset
        self._tell(frame(Kind.ACK, pieces[-1].end))
