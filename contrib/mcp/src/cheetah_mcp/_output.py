"""The true end of a program's output, of which a payload holds only the start."""

from contextlib import aclosing, suppress
from dataclasses import replace
from typing import Self

import anyio

from cheetah_core import CheetahError
from cheetah_sdk import AsyncCommand, Record

_STREAMS = ("stdout", "stderr")
_MOST_BYTES = 128 * 1024  # Of each end. A payload has more than twice that of a stream which it cuts.
_READ_S = 10


class Ends(str):
    """The start and the end of an output of ``size`` bytes. ``end`` is None if it could not be read."""

    start: str
    end: str | None
    size: int

    def __new__(cls, start: str, end: str | None, size: int) -> Self:
        lost = "all but the start" if end is None else "the middle"
        self = super().__new__(cls, f"{start}[... {lost} of {size:,} bytes cut ...]{end or ''}")
        self.start, self.end, self.size = start, end, size
        return self

    def shorter(self, half: int) -> "Ends":
        return Ends(self.start[:half], self.end and self.end[-half:], self.size)


async def with_true_ends(record: Record, command: AsyncCommand, max_chars: int) -> Record:
    payload = dict(record.payload or {})
    if not record.runs_program or payload.get("truncated") is not True:
        return record
    half = min(max_chars // 2, _MOST_BYTES)
    sizes = {name: size for name in _STREAMS if isinstance(size := payload.get(f"{name}_bytes"), int)}
    for name, size in sizes.items():
        if size > 2 * half and isinstance(text := payload.get(name), str):
            end = None
            with anyio.move_on_after(_READ_S), suppress(CheetahError):
                end = await _read_end(command, name, half, size, sum(sizes.values()))
            payload[name] = Ends(text.encode()[:half].decode(errors="ignore"), end, size)
    return replace(record, payload=payload)


async def _read_end(command: AsyncCommand, name: str, wanted: int, size: int, total: int) -> str | None:
    """An offset counts all streams together, so it looks ever further back until it has enough of this one."""
    earliest, reach = size - wanted, wanted
    while True:
        offset, end = max(total - reach, earliest), b""
        async with aclosing(command.output(offset)) as pieces:
            async for piece in pieces:
                if piece.stream == name:
                    end = (end + piece.data)[-wanted:]
        if len(end) == wanted:
            return end.decode(errors="replace").rstrip()
        if offset == earliest:
            return None
        reach *= 16
