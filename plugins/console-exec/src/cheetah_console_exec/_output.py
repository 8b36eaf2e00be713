"""A program's output: every byte goes out as a stream, and the payload holds what fits."""

import codecs
from typing import Any

from cheetah_core import Output, Payload

PAYLOAD_BYTES = 1024 * 1024  # For both streams together.


class Printed:
    """One of the two streams."""

    def __init__(self, name: str, stream: Output) -> None:
        self.name = name
        self.stream = stream
        self.size = 0
        self._head = bytearray()

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        if self.stream.is_recorded:
            self._head += chunk[: PAYLOAD_BYTES - len(self._head)]
        self.stream.send_nowait(chunk)

    def summary(self, room: int) -> dict[str, Any]:
        """The stream's part of the payload."""
        kept, whole = self._head[:room], self.size <= room
        try:
            text, lossy = codecs.utf_8_decode(kept, "strict", whole)[0], False
        except UnicodeDecodeError:
            text, lossy = codecs.utf_8_decode(kept, "replace", whole)[0], True
        truncated = len(kept) < self.size
        summary = {
            self.name: text.strip(),
            f"{self.name}_bytes": self.size,
            "truncated": truncated,
            "lossy": lossy,
        }
        if (truncated or lossy) and self.stream.is_recorded:
            summary[f"{self.name}_blob"] = self.stream.as_blob().to_json()
        return summary


def summarize(stdout: Printed, stderr: Printed) -> Payload:
    """A flood on one stream cannot crowd out the other's half of the payload."""
    room = max(PAYLOAD_BYTES // 2, PAYLOAD_BYTES - stderr.size)
    out, err = stdout.summary(room), stderr.summary(PAYLOAD_BYTES - min(room, stdout.size))
    return {**out, **err, **{key: out[key] or err[key] for key in ("truncated", "lossy")}}
