"""One command's progress events, kept until the server has committed them.

The log is the wire messages themselves, one to a line. An event's ``seq`` is its byte offset, so
the same number orders it, deduplicates it and says where to resume.
"""

import os
import tempfile
from pathlib import Path
from typing import IO

from ..protocol.frames import Progress

_MEMORY_BYTES = 2 * 1024 * 1024
_SPOOL_BYTES = 1024 * 1024 * 1024
_FRAME_BYTES = 256 * 1024
_LONGEST_LINE = 1024 * 1024


class ProgressLog:
    """The newest events are in memory. Older ones that `spill` moved are in an unnamed file."""

    def __init__(self, command_id: str, spool: Path) -> None:
        self._command_id = command_id
        self._spool = spool
        self._file: IO[bytes] | None = None
        self._memory = bytearray()
        self._file_start = self._memory_start = 0
        self._acknowledged = self._sent = self._last = 0

    @property
    def _end(self) -> int:
        return self._memory_start + len(self._memory)

    @property
    def has_unsent(self) -> bool:
        return self._sent < self._end

    @property
    def full(self) -> bool:
        return len(self._memory) > _MEMORY_BYTES

    def append(self, event: bytes) -> None:
        self._last = self._end
        self._memory += Progress(id=self._command_id, seq=self._last).line(event=event) + b"\n"

    def spill(self) -> None:
        """Move what is in memory to the disk. If there is no room, the log just stays `full`."""
        try:
            if self._file is None:
                self._file, self._file_start = tempfile.TemporaryFile(dir=self._spool), self._memory_start  # noqa: SIM115
            offset = self._memory_start - self._file_start
            if offset < _SPOOL_BYTES and os.pwrite(self._file.fileno(), self._memory, offset) == len(
                self._memory
            ):
                self._memory_start, self._memory = self._end, bytearray()
        except OSError:
            return

    def next_frame(self) -> bytes:
        """Whole unsent events, which count as sent from now on."""
        frame = self._read(_FRAME_BYTES)
        if (end := frame.rfind(b"\n")) < 0:
            end = (frame := self._read(_LONGEST_LINE)).find(b"\n")
        self._sent += end + 1
        return frame[:end]

    def acknowledge(self, seq: int) -> None:
        """The server has every event up to and including ``seq``."""
        if self._acknowledged <= seq < self._sent:
            self._acknowledged = self._end if seq == self._last else seq
            if self._acknowledged >= self._memory_start:
                self.close()
                del self._memory[: self._acknowledged - self._memory_start]
                self._memory_start = self._acknowledged

    def rewind(self) -> None:
        """A new connection starts from the last event known to have arrived."""
        self._sent = self._acknowledged

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _read(self, size: int) -> bytes:
        if self._file and self._sent < self._memory_start:
            size = min(size, self._memory_start - self._sent)
            return os.pread(self._file.fileno(), size, self._sent - self._file_start)
        start = self._sent - self._memory_start
        return bytes(self._memory[start : start + size])
