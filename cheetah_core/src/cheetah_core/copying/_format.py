"""What the two sides say to each other.

1. The sender: `MAGIC`, and the manifest. Its first entry is what was named, and each other follows its folder.
2. The receiver: questions, each an entry's number and a length. It asks where it has a file of that size, or the
   beginning of one. It never tells a digest of its own, since the right to write is not the right to read.
3. The sender: the SHA-256 of that many bytes, for each question.
4. The receiver: what it wants, each an entry's number and an offset.
5. The sender: each wanted file in chunks, and then its whole SHA-256, or why it could not be read.

Where the receiver cannot answer, steps 2 and 4 are left out, as if it had asked about and wanted every file.

A block is four bytes of length and then as many bytes. A list is blocks of JSON arrays, and then an empty block.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, Protocol, Self

from ..protocol import ActionError, Refused, decode, encode, path_from_text, path_to_text
from ..protocol.streams import BATCH_BYTES

MAGIC = b"cheetah copy 1\n"
CHUNK_BYTES = BATCH_BYTES
DIGEST_BYTES = 32
MAX_LEVELS = 100
MAX_ENTRIES = 2_000_000

_LENGTH = struct.Struct("!I")
_FAILED = 0xFFFFFFFF  # In place of a chunk's length.
_MAX_BLOCK_BYTES = 32 * 1024 * 1024
_ROWS_IN_BLOCK = 500
_FIRST_FLUSH_BYTES = 16 * 1024


class Kind(StrEnum):
    FILE = "f"
    FOLDER = "d"
    LINK = "l"
    GROUP = "g"  # In the first place only: several sources, and not all that some folder holds.
    FAILED = "x"


class Entry(NamedTuple):
    """``name`` is from the first entry on, whose own is empty. ``detail`` is a link's target, or a failure."""

    name: str
    kind: Kind
    mode: int = 0
    size: int = 0
    mtime_ns: int = 0
    detail: str = ""


_KINDS = {kind.value: kind for kind in Kind}
_ENTRY_TYPES = [str, str, int, int, int, str]
_MAX_TEXT = 32768


class Readable(Protocol):
    def read1(self) -> bytes: ...


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class Stop(Exception):
    """Carries what ends the whole copy past the code that notes one file's failure and goes on."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def malformed(what: str) -> Stop:
    return Stop(ActionError("invalid_payload", f"the other side of the copy is malformed: {what}"))


class Wire:
    """Buffers both ways. Use it in ``with``, which raises whatever stopped the copy."""

    def __init__(self, source: Readable | None, sink: Writable | None) -> None:
        self.is_two_way = source is not None and sink is not None
        self._source, self._sink = source, sink
        self._unread = memoryview(b"")
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._flush_bytes = _FIRST_FLUSH_BYTES  # Little at first, so that the other side can begin.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, Stop):
            raise error.error from None

    def write(self, data: bytes) -> None:
        self._unsent.append(data)
        self._unsent_bytes += len(data)
        if self._unsent_bytes >= self._flush_bytes:
            self._flush_bytes = min(2 * self._flush_bytes, CHUNK_BYTES // 2)
            self.flush()

    def flush(self) -> None:
        assert self._sink
        data, self._unsent, self._unsent_bytes = b"".join(self._unsent), [], 0
        try:
            if data:
                self._sink.write(data)
        except Exception as error:
            raise Stop(error) from None

    def _some(self, most: int) -> memoryview:
        if not self._unread:
            assert self._source
            try:
                self._unread = memoryview(self._source.read1())
            except Exception as error:
                raise Stop(error) from None
            if not self._unread:
                raise Stop(ActionError("transfer_failed", "the copy was cut off before its end"))
        data, self._unread = self._unread[:most], self._unread[most:]
        return data

    def read(self, size: int) -> bytes:
        if size <= len(self._unread):
            data, self._unread = self._unread[:size], self._unread[size:]
            return bytes(data)
        parts = []
        while size:
            parts.append(part := self._some(size))
            size -= len(part)
        return b"".join(parts)

    def write_block(self, data: bytes) -> None:
        self.write(_LENGTH.pack(len(data)) + data)

    def _read_block(self) -> bytes:
        if (size := _LENGTH.unpack(self.read(_LENGTH.size))[0]) > _MAX_BLOCK_BYTES:
            raise malformed("a block is too long")
        return self.read(size)

    def write_list(self, rows: Sequence[Any], as_json: Callable[[Any], Any] = tuple) -> None:
        for at in range(0, len(rows), _ROWS_IN_BLOCK):
            self.write_block(encode([*map(as_json, rows[at : at + _ROWS_IN_BLOCK])]))
        self.write_block(b"")
        self.flush()

    def read_list(self, most: int) -> Iterator[Any]:
        while block := self._read_block():
            try:
                rows = decode(block)
            except Refused as error:
                raise malformed(error.message) from None
            if not isinstance(rows, list):
                raise malformed("a block holds no list")
            if (most := most - len(rows)) < 0:
                raise malformed("a list is too long")
            yield from rows

    def read_pairs(self, entries: Sequence[Entry]) -> list[tuple[int, int]]:
        """Questions, or what is wanted."""
        pairs = []
        for row in self.read_list(2 * len(entries)):
            match row:
                case [int(number), int(length)] if (
                    0 <= number < len(entries)
                    and entries[number].kind == Kind.FILE
                    and 0 <= length <= entries[number].size
                ):
                    pairs.append((number, length))
                case _:
                    raise malformed("it asks for what was not offered")
        return pairs

    def end_file(self, digest: bytes) -> None:
        self.write(_LENGTH.pack(0) + digest)

    def fail_file(self, detail: str) -> None:
        self.write(_LENGTH.pack(_FAILED))
        self.write_block(detail.encode())

    def read_file(self) -> Iterator[memoryview | bytes | str]:
        """Views of its content, and last its digest as bytes or its failure as text."""
        while size := _LENGTH.unpack(self.read(_LENGTH.size))[0]:
            if size == _FAILED:
                yield self._read_block().decode(errors="replace")
                return
            while size:
                yield (part := self._some(size))
                size -= len(part)
        yield self.read(DIGEST_BYTES)


def write_manifest(wire: Wire, entries: Sequence[Entry]) -> None:
    wire.write(MAGIC)
    wire.write_list(
        entries, lambda entry: (path_to_text(entry.name), *entry[1:-1], path_to_text(entry.detail))
    )


def _read_entry(row: Any) -> Entry:
    if type(row) is list and [*map(type, row)] == _ENTRY_TYPES:
        name, kind, mode, size, mtime_ns, detail = row
        if kind in _KINDS and 0 <= size < 2**63 and abs(mtime_ns) < 2**63 and len(name + detail) <= _MAX_TEXT:
            return Entry(
                path_from_text(name), _KINDS[kind], mode & 0o777, size, mtime_ns, path_from_text(detail)
            )
    raise malformed("an entry is not a name, a kind, a mode, a size, a time and a detail")


def read_manifest(wire: Wire) -> list[Entry]:
    """No name is trusted: one that is not a plain name inside a folder already listed refuses the whole copy."""
    if wire.read(len(MAGIC)) != MAGIC:
        raise malformed("it does not begin as a copy does")
    entries: list[Entry] = []
    kinds: dict[str, Kind] = {}
    for entry in map(_read_entry, wire.read_list(MAX_ENTRIES)):
        name, kind = entry.name, entry.kind
        folder, slash, own = name.rpartition("/")
        if not entries:
            is_sound = not name and kind in (Kind.FILE, Kind.FOLDER, Kind.GROUP)
        else:
            is_sound = (
                own not in ("", ".", "..")
                and "\0" not in own
                and bool(folder) == bool(slash)
                and kinds.get(folder) in (Kind.FOLDER, Kind.GROUP)
                and name not in kinds
                and kind != Kind.GROUP
                and name.count("/") <= MAX_LEVELS
            )
        if not is_sound:
            message = f"the sender listed {path_to_text(name)!r}, which is not a name of its own inside the destination"
            raise Stop(ActionError("unsafe_name", message))
        kinds[name] = kind
        entries.append(entry)
    if not entries:
        raise malformed("its manifest is empty")
    return entries
