"""One command's progress events, kept until the server has committed them.

The log is the wire messages themselves, one to a line. An event's ``seq`` is its byte offset, so
the same number orders it, deduplicates it and says where to resume.
"""

import tempfile
from pathlib import Path

_IN_MEMORY_BYTES = 1024 * 1024
_FRAME_BYTES = 512 * 1024


class ProgressLog:
    """In memory while the server keeps up, and in an unnamed file when it does not."""

    def __init__(self, command_id: str, spool: Path) -> None:
        self._prefix = b'{"type":"progress","id":"%s","seq":' % command_id.encode()
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(spool))  # noqa: SIM115
        self._base = 0  # The offset at which the file starts.
        self._acknowledged = self._sent = self._last = self._end = 0

    @property
    def unsent_bytes(self) -> int:
        return self._end - self._sent

    def append(self, event: bytes) -> None:
        line = b'%s%d,"event":%s}\n' % (self._prefix, self._end, event)
        self._file.seek(self._end - self._base)
        self._file.write(line)
        self._file.flush()
        self._last = self._end
        self._end += len(line)

    def next_frame(self) -> bytes:
        """Whole unsent events, which count as sent from now on."""
        self._file.seek(self._sent - self._base)
        frame = self._file.read(min(_FRAME_BYTES, self.unsent_bytes))
        frame = frame[: frame.rfind(b"\n") + 1] or frame + self._file.readline()
        self._sent += len(frame)
        return frame[:-1]

    def acknowledge(self, seq: int) -> None:
        """The server has every event up to and including ``seq``."""
        if seq == self._last and not self.unsent_bytes:
            self._acknowledged = self._base = self._end
            self._file.truncate(0)
        elif self._acknowledged < seq < self._sent:
            self._acknowledged = seq
            if seq - self._base > max(16 * _IN_MEMORY_BYTES, self._end - seq):
                self._compact()

    def rewind(self) -> None:
        """A new connection starts from the last event known to have arrived."""
        self._sent = self._acknowledged

    def close(self) -> None:
        self._file.close()

    def _compact(self) -> None:
        """Under a steady stream the server is never quite caught up, so move the tail to the front."""
        for offset in range(self._acknowledged, self._end, _FRAME_BYTES):
            self._file.seek(offset - self._base)
            chunk = self._file.read(_FRAME_BYTES)
            self._file.seek(offset - self._acknowledged)
            self._file.write(chunk)
        self._base = self._acknowledged
        self._file.truncate(self._end - self._base)
