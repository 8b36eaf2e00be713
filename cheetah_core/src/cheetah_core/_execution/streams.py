"""One command's input and output, between its handler and whatever connection there is.

Output goes from a queue, through the spool if the server is away, into the sender's window. The last of it
travels with the result if it is short, so a quick command needs no connection of its own.
"""

import base64
import hashlib
import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trio

from ..protocol import ActionError, Blob, Loss, Refused, StreamSummary
from ..protocol.streams import (
    AWAY_S,
    FROM_READER,
    FROM_SENDER,
    STDIN,
    Kind,
    Piece,
    Receiver,
    Sender,
    cut,
    pack,
    read_refusal,
)
from .signal import Signal
from .spool import Spool

TAIL_BYTES = 32 * 1024


@dataclass
class _Tally:
    digest: Any
    size: int = 0
    is_blob: bool = False

    def add(self, data: bytes) -> None:
        self.size += len(data)
        if self.digest:
            self.digest.update(data)

    @property
    def sha256(self) -> str | None:
        return self.digest.hexdigest() if self.digest else None


class Streams:
    """``on_need`` is called when a connection is first needed. ``changed`` fires at every change."""

    def __init__(
        self, folder: Path, changed: Signal, on_need: Callable[[], None], *, has_input: bool, is_passed: bool
    ) -> None:
        self.has_input = has_input
        self.is_passed = is_passed
        self.changed = changed
        self.needs_link = False
        self.spool = Spool(folder)
        self._on_need = on_need
        self._sender = Sender()
        self._receiver = Receiver()
        self._queue: deque[Piece] = deque()
        self._queued = 0
        self._tallies: dict[str, _Tally] = {}
        self._has_digests = True
        self._unconfirmed = b""
        self._size: tuple[int, int] | None = None
        self._is_connected = False
        self._alone_since = math.inf  # With the server there, and the caller not.
        self._is_closed = False  # The handler writes no more.
        self._is_abandoned = False  # Nor does anything more need to be sent.

    @property
    def is_urgent(self) -> bool:
        """Whether it is certain that the result cannot carry all that there is."""
        return self.has_input or self.is_passed or self._queued > TAIL_BYTES

    @property
    def is_settled(self) -> bool:
        """Whether the result may go."""
        return self._is_abandoned or (self._is_closed and self._sender.acknowledged == self._queued)

    def skip_digests(self) -> None:
        if self.is_passed:
            self._has_digests = False

    def _tally(self, stream: str) -> _Tally:
        if stream not in self._tallies:
            self._tallies[stream] = _Tally(hashlib.sha256() if self._has_digests else None)
        return self._tallies[stream]

    async def read(self, most: int | None) -> bytes:
        await trio.lowlevel.checkpoint()
        if not self.has_input:
            return b""
        self.confirm()
        self._need_link()
        while (piece := self._receiver.take(most)) is None:
            if self._receiver.has_ended:
                return b""
            if self._receiver.gone_until or self._is_abandoned or not await self._wait_for_caller():
                raise ActionError("input_lost", "the caller went away before the end of the input")
        self._unconfirmed = piece.data
        return piece.data

    def confirm(self) -> None:
        if self._unconfirmed:
            self._tally(STDIN).add(self._unconfirmed)
            self._unconfirmed = b""
            self._receiver.confirm()
            self.changed.notify()

    async def resized(self) -> tuple[int, int]:
        while self._size is None:
            await self.changed.wait()
        size, self._size = self._size, None
        return size

    def queue(self, stream: str, data: bytes) -> None:
        if data and not self._is_closed:  # Or it is from a task that outlived its handler.
            self._tally(stream).add(data)
            self._queue += cut(stream, self._queued, data)
            self._queued += len(data)
            self._need_link()
            self._advance()

    async def until_room(self) -> None:
        await trio.lowlevel.checkpoint()
        while self._queue or (self.is_passed and self._is_abandoned):
            if not self.is_passed:
                await self.changed.wait()
            elif self._is_abandoned or not await self._wait_for_caller():
                self._abandon()
                raise ActionError("output_lost", "the caller went away before the end of the output")

    def as_blob(self, stream: str) -> Blob:
        tally = self._tally(stream)
        tally.is_blob = not self.is_passed
        return Blob(sha256=tally.digest.hexdigest(), size=tally.size)

    async def drain(self) -> None:
        """The handler has ended. Output that is passed through has nowhere to wait but here."""
        self._is_closed = True
        if self.needs_link:
            self._advance()
        while self.is_passed and not self.is_settled and await self._wait_for_caller():
            pass

    def conclude(self) -> dict[str, Any]:
        """The fields of the result that are about streams."""
        self._is_closed = True
        if not (self.needs_link or self._tallies):
            return {}
        self._advance()
        summaries = {
            name: StreamSummary(size=tally.size, sha256=tally.sha256, is_blob=tally.is_blob)
            for name, tally in self._tallies.items()
        }
        fields: dict[str, Any] = {"streams": summaries}
        unread = self._queued - self._sender.acknowledged
        if unread and (self.is_passed or self._is_abandoned):
            fields["lost"] = [
                Loss(what="output", size=unread, reason="it was not taken before the command ended")
            ]
            self._abandon()
        elif unread <= TAIL_BYTES and len(tail := pack(self._sender.pieces)) <= TAIL_BYTES:
            fields["output_tail"] = base64.b64encode(tail).decode()
            self._abandon()
        return fields

    async def keep(self) -> None:
        """Put on disk what the result still waits for. Raises `OSError`."""
        if not self.is_settled:
            self.spool.freeze()
            await trio.to_thread.run_sync(self.spool.keep, [*self._sender.pieces, *self._queue])

    def reopen(self, size: int) -> None:
        """Take up what `keep` left of ``size`` bytes in all. If nothing is there, the server has them, or nobody."""
        with suppress(OSError, Refused, IndexError):
            rest = self.spool.reopen()
            self._sender, self._queued, self._is_closed = Sender(rest[0].offset), size, True
            for piece in rest:
                if piece.offset == self._sender.written:
                    self._sender.write(piece.stream, piece.data)
                else:
                    self._queue.append(piece)
            self.needs_link = True
            self._advance()
            return
        self._abandon()

    def close(self) -> None:
        self.spool.close()
        self._on_need = lambda: None  # It leads back to the command, which would then wait for the collector.

    def connect(self) -> None:
        self._is_connected, self._alone_since = True, trio.current_time()
        self.changed.notify()

    def disconnect(self) -> None:
        self._is_connected, self._alone_since = False, math.inf
        self._sender.pause()
        self._advance()

    def handle(self, kind: int, piece: Piece) -> None:
        """Raises `Refused` if the other end breaks the rules."""
        if kind in FROM_SENDER:
            self._receiver.handle(kind, piece)
        elif kind in FROM_READER:
            # Before a restart, the server may have stored more than the window that was kept.
            while (
                kind == Kind.ACK
                and self._sender.acknowledged < self._sender.written < piece.offset <= self._queued
            ):
                self._sender.handle(kind, self._sender.written)
                self._advance()
            self._sender.handle(kind, piece.offset)
        elif kind == Kind.JOINED:
            self._alone_since = math.inf
            self._receiver.ask()
        elif kind == Kind.LEFT:
            self._alone_since = trio.current_time()
            if self.is_passed:
                self._sender.pause()
        elif kind == Kind.RESIZE:
            self._size = (piece.offset >> 16 & 0xFFFF, piece.offset & 0xFFFF)
        elif kind == Kind.REFUSED:
            self._abandon()
            raise read_refusal(piece)
        self._advance()

    def next_frame(self) -> bytes | None:
        return self._receiver.next_frame() or self._sender.next_frame()

    def _need_link(self) -> None:
        if not self.needs_link:
            self.needs_link = True
            self._on_need()

    async def _wait_for_caller(self) -> bool:
        """Wait for a change. Returns False if the caller has been away for too long."""
        with trio.move_on_at(self._alone_since + AWAY_S):
            await self.changed.wait()
        return trio.current_time() < self._alone_since + AWAY_S

    def _advance(self) -> None:
        sender, queue = self._sender, self._queue
        if self._is_abandoned:
            queue.clear()
        while not sender.is_full and (piece := self.spool.pop() or (queue.popleft() if queue else None)):
            if piece.end > sender.written:  # A spool that is taken up again may begin earlier.
                sender.write(piece.stream, piece.data)
        while (
            queue
            and not (self._is_connected or self.is_passed or self._is_closed)
            and self.spool.push(queue[0])
        ):
            queue.popleft()
        if self._is_closed and sender.written == self._queued:
            sender.end()
        self.changed.notify()

    def _abandon(self) -> None:
        self._is_abandoned = True
        self._sender = Sender(self._sender.acknowledged)
        self.spool.close()
        self._advance()
