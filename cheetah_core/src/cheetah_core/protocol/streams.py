"""A command's streams on the wire: binary frames, and the offsets and credit at each end. Nothing here does I/O.

A command has two lanes. Its input is one stream. Its output is several, whose pieces keep their order and are
counted by one offset. A relay may drop any frame while an end is away, so only the ends keep state: a reader
that has been joined anew says what it wants, and ignores whatever does not follow on from there.
"""

import base64
import codecs
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple, cast

from ._errors import Refused

STDIN = "stdin"
DATA = "data"  # The one that is not for people to read, such as a file's content.
NAMES = (STDIN, "stdout", "stderr", DATA)

WINDOW_BYTES = 8 * 1024 * 1024  # Fills 80 MB/s at a round trip of 100 ms.
PIECE_BYTES = 512 * 1024
BATCH_BYTES = WINDOW_BYTES // 4  # Worth a hop to a thread, an acknowledgement, or a file of its own.
PIECE_COST = 32  # Counted against the window for each piece, so that tiny ones cannot fill the memory.
UNKNOWN_SIZE = 2**53 - 1
AWAY_S = 60  # How long a caller may be away from a stream that needs it.

_SMALL_BYTES = 16 * 1024
_HEAD = struct.Struct("!BBQ")
_STORED = struct.Struct("!BQI")
STORED_HEAD_BYTES = _STORED.size


class Kind(IntEnum):
    """A frame's first byte."""

    DATA = 1
    END = 2
    GONE = 3
    WANT = 4
    ACK = 5
    RESIZE = 6
    JOINED = 7
    LEFT = 8
    OVER = 9
    REFUSED = 10
    PING = 11
    MORE = 12


MEANINGS = {
    Kind.DATA: "From a sender: bytes of `stream`, from `offset` on.",
    Kind.END: "From a sender: the lane ends cleanly at `offset`.",
    Kind.GONE: "From a sender: what was wanted before `offset` can no longer be had.",
    Kind.WANT: "From a reader: send from `offset`. Nothing is sent before the first of these.",
    Kind.ACK: "From a reader: all before `offset` is on disk or has been read, so 8 MiB more may follow.",
    Kind.RESIZE: "From a caller: its terminal's rows times 65,536 plus its columns, as `offset`.",
    Kind.JOINED: "From the server: the other end is there, perhaps anew.",
    Kind.LEFT: "From the server: the other end has gone.",
    Kind.OVER: "From the server: the command has ended, and its output at `offset`, or 2^53 - 1 if that is not known.",
    Kind.REFUSED: "From the server: a code, a space and a message. With `offset` 1 it concerns only the input.",
    Kind.PING: "From the server: the connection is alive.",
    Kind.MORE: "From a sender: as `DATA`, and more is about to follow, so the acknowledgement can wait.",
}
WITH_DATA = frozenset({Kind.DATA, Kind.MORE})
FROM_SENDER = WITH_DATA | {Kind.END, Kind.GONE}
FROM_READER = frozenset({Kind.WANT, Kind.ACK})


class Piece(NamedTuple):
    """Bytes of one stream, and their place in the lane. On their way through a lane they may be a view."""

    stream: str
    offset: int
    data: bytes

    @property
    def end(self) -> int:
        return self.offset + len(self.data)

    def since(self, offset: int) -> "Piece":
        return (
            self
            if offset <= self.offset
            else Piece(self.stream, offset, _view(self.data, offset - self.offset))
        )


def _view(data: bytes, start: int, stop: int | None = None) -> bytes:
    """A slice that copies nothing, since each copy of a large stream costs a tenth of its time."""
    return cast(bytes, memoryview(data)[start:stop])


def frame(kind: Kind, offset: int = 0, data: bytes = b"", stream: str = STDIN) -> bytes:
    return _HEAD.pack(kind, NAMES.index(stream), offset) + data


def refusal(error: Refused, *, of_input: bool = False) -> bytes:
    return frame(Kind.REFUSED, of_input, f"{error.code} {error.message}".encode())


def read_refusal(piece: Piece) -> Refused:
    code, _, message = bytes(piece.data).decode(errors="replace").partition(" ")
    return Refused(code, message)


def read_frame(data: bytes) -> tuple[int, Piece]:
    """Its kind, which may be one that this version does not know, and the rest. Raises `Refused`."""
    if len(data) > _SMALL_BYTES:
        expect_bulk()
    try:
        kind, stream, offset = _HEAD.unpack_from(data)
        if offset < 2**53 and len(data) <= _HEAD.size + PIECE_BYTES:
            return kind, Piece(NAMES[stream], offset, _view(data, _HEAD.size))
    except (struct.error, IndexError):
        pass
    raise Refused("invalid_request", "a stream's frame is malformed")


def pack(pieces: Iterable[Piece]) -> bytes:
    """As pieces are stored."""
    heads = (
        (_STORED.pack(NAMES.index(each.stream), each.offset, len(each.data)), each.data) for each in pieces
    )
    return b"".join(part for pair in heads for part in pair)


def stored_size(head: bytes) -> int:
    """Of the whole stored piece that begins with ``head``."""
    return _STORED.size + int(_STORED.unpack_from(head)[2])


def unpack(stored: bytes | bytearray) -> Iterator[Piece]:
    """Raises `Refused` if they are damaged."""
    at, view = 0, memoryview(stored)
    while at < len(stored):
        try:
            stream, offset, size = _STORED.unpack_from(stored, at)
            at += _STORED.size + size
            name = NAMES[stream] if at <= len(stored) and 0 < size <= PIECE_BYTES and offset < 2**53 else None
        except (struct.error, IndexError):
            name = None
        if name is None:
            raise Refused("invalid_payload", "recorded output is damaged")
        yield Piece(name, offset, bytes(view[at - size : at]))


def cut(stream: str, offset: int, data: bytes) -> list[Piece]:
    if len(data) > _SMALL_BYTES:
        expect_bulk()
    return [
        Piece(stream, offset + at, _view(data, at, at + PIECE_BYTES))
        for at in range(0, len(data), PIECE_BYTES)
    ]


@cache
def expect_bulk() -> None:
    """Having freed so large a block, glibc stops giving each piece's memory back and faulting it in again."""
    bytes(2 * WINDOW_BYTES)


def has_credit(size: int, pieces: int) -> bool:
    """Whether to send with so much unacknowledged. The last piece before a wait is never `MORE`, or both would wait."""
    return size + PIECE_COST * pieces < WINDOW_BYTES


class Sender:
    """The writing end of a lane. It keeps what it has been given until that is acknowledged."""

    def __init__(self, offset: int = 0) -> None:
        self.written = self.acknowledged = offset
        self.has_ended = False
        self._sent: deque[Piece] = deque()
        self._unsent: deque[Piece] = deque()
        self._is_wanted = False
        self._end_is_sent = False
        self._gone = False

    @property
    def pieces(self) -> list[Piece]:
        return [*self._sent, *self._unsent]

    @property
    def is_full(self) -> bool:
        """Whoever writes should wait."""
        count = len(self._sent) + len(self._unsent)
        return self.written - self.acknowledged + PIECE_COST * count >= WINDOW_BYTES

    def write(self, stream: str, data: bytes) -> None:
        last = self._unsent[-1] if self._unsent else None
        if last and last.stream == stream and len(last.data) + len(data) <= _SMALL_BYTES:
            self._unsent[-1] = last._replace(data=b"".join((last.data, data)))
        else:
            self._unsent += cut(stream, self.written, data)
        self.written += len(data)

    def end(self) -> None:
        self.has_ended = True

    def shift(self, offset: int) -> None:
        """Go on from where another sender left off. Nothing may have been sent."""
        moved = offset - self.acknowledged
        self._unsent = deque(each._replace(offset=each.offset + moved) for each in self._unsent)
        self.written, self.acknowledged = self.written + moved, offset

    def pause(self) -> None:
        """The reader is away, until it says again what it wants."""
        self._is_wanted = False

    def handle(self, kind: int, offset: int) -> None:
        if kind == Kind.ACK and self.acknowledged < offset <= self.written:
            self.acknowledged = offset
            for pieces in (self._sent, self._unsent):
                while pieces and pieces[0].offset < offset:
                    if (first := pieces.popleft()).end > offset:
                        pieces.appendleft(first.since(offset))
        elif kind == Kind.WANT:
            self._is_wanted, self._end_is_sent, self._gone = True, False, offset < self.acknowledged
            pieces = deque(self.pieces)
            self._sent = deque(each for each in pieces if each.end <= offset)
            self._unsent = deque(each for each in pieces if each.end > offset)

    def next_frame(self) -> bytes | None:
        if not self._is_wanted:
            return None
        if self._gone:
            self._gone = False
            return frame(Kind.GONE, self.acknowledged)
        if self._unsent:
            if not has_credit(self._unsent[0].offset - self.acknowledged, len(self._sent)):
                return None
            self._sent.append(piece := self._unsent.popleft())
            goes_on = self._unsent and has_credit(piece.end - self.acknowledged, len(self._sent))
            return frame(Kind.MORE if goes_on else Kind.DATA, piece.offset, piece.data, piece.stream)
        if self.has_ended and not self._end_is_sent:
            self._end_is_sent = True
            return frame(Kind.END, self.written)
        return None


class Receiver:
    """The reading end of a lane. What is taken from it is acknowledged only once it is `confirm`ed."""

    def __init__(self, offset: int = 0) -> None:
        self.received = self.taken = self.confirmed = offset
        self.has_ended = False
        self.gone_until: int | None = None
        self.pieces: deque[Piece] = deque()
        self._acknowledged = offset
        self._wants = self._more_follows = False

    def ask(self) -> None:
        """The sender has been joined anew, and may have missed anything."""
        self._wants, self._acknowledged = True, -1

    def handle(self, kind: int, piece: Piece) -> None:
        """Raises `Refused` if the sender oversteps its credit."""
        if kind in WITH_DATA and piece.offset <= self.received < piece.end and not self.has_ended:
            if piece.end - self.confirmed + PIECE_COST * len(self.pieces) > 2 * WINDOW_BYTES:
                raise Refused("invalid_request", "a stream's sender has overstepped its credit")
            self.pieces.append(piece.since(self.received))
            self.received, self._more_follows = piece.end, kind == Kind.MORE
        elif kind == Kind.END and piece.offset == self.received:
            self.has_ended = True
        elif kind == Kind.GONE and piece.offset > self.received:
            self.gone_until = piece.offset

    def take(self, most: int | None = None) -> Piece | None:
        """The next bytes of one stream: up to ``most``, or a `BATCH_BYTES`."""
        if not self.pieces:
            return None
        first, parts, room = self.pieces[0], [], BATCH_BYTES if most is None else most
        while room and self.pieces and self.pieces[0].stream == first.stream:
            piece = self.pieces.popleft()
            if len(piece.data) > room:
                self.pieces.appendleft(piece.since(piece.offset + room))
            parts.append(piece.data[:room])
            room -= len(parts[-1])
        taken = Piece(first.stream, first.offset, b"".join(parts))
        self.taken = taken.end
        return taken

    def confirm(self, offset: int | None = None) -> None:
        """All that was taken has been dealt with, or all before ``offset``."""
        self.confirmed = self.taken if offset is None else offset

    def next_frame(self) -> bytes | None:
        if self._wants:
            self._wants = False
            return frame(Kind.WANT, self.received)
        owed = self.confirmed - self._acknowledged
        is_idle = not self.pieces and (self.has_ended or not self._more_follows)
        if owed >= BATCH_BYTES or (owed > 0 and (self._acknowledged <= 0 or is_idle)):
            self._acknowledged = self.confirmed
            return frame(Kind.ACK, self.confirmed)
        return None


def as_events(pieces: Sequence[Piece], *, are_last: bool) -> tuple[list[dict[str, Any]], int]:
    """Output as progress events, and how many bytes at its end wait for the rest of their character."""
    runs = [
        (name, b"".join(each.data for each in run)) for name, run in groupby(pieces, lambda each: each.stream)
    ]
    events: list[dict[str, Any]] = []
    waiting = 0
    for number, (name, data) in enumerate(runs, start=1):
        try:
            text, used = codecs.utf_8_decode(data, "strict", are_last or number < len(runs))
        except UnicodeDecodeError:
            text, used = "\0", 0
        if "\0" in text:  # JSON would make each NUL six bytes.
            events.append({"stream": name, "base64": base64.b64encode(data).decode()})
        else:
            waiting = len(data) - used
            events += [{"stream": name, "text": text}] if text else []
    return events, waiting
