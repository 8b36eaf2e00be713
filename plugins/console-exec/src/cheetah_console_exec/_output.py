"""A program's output: every byte goes out as progress, and the payload holds what fits."""

import base64
import codecs
import logging
from typing import Any

from cheetah_core import Blobs, BlobWriter, Payload

PAYLOAD_BYTES = 1024 * 1024  # For both streams together.

log = logging.getLogger("cheetah.exec")


class Output:
    """One of the two streams."""

    def __init__(self, name: str, blobs: Blobs) -> None:
        self.name = name
        self.size = 0
        self._blobs = blobs
        self._head = bytearray()
        self._unsent = b""
        self._writer: BlobWriter | None = None
        self._lost: str | None = None  # Why the blob could not be kept.

    def add(self, chunk: bytes, *, last: bool = False) -> dict[str, str] | None:
        """Take bytes, and return the progress event for them."""
        self.size += len(chunk)
        if self.size > PAYLOAD_BYTES:
            self._spool(chunk)
        self._head += chunk[: PAYLOAD_BYTES - len(self._head)]

        data, self._unsent = self._unsent + chunk, b""
        try:
            # A character split between reads waits for its other half, so that text stays text.
            text, used = codecs.utf_8_decode(data, "strict", last)
        except UnicodeDecodeError:
            pass
        else:
            if "\0" not in text:  # JSON would make each NUL six bytes.
                self._unsent = data[used:]
                return {"stream": self.name, "text": text} if text else None
        return {"stream": self.name, "base64": base64.b64encode(data).decode()}

    def needs_disk(self, room: int) -> bool:
        return self.size > room or self._text(room)[1]

    def summary(self, room: int) -> dict[str, Any]:
        """The stream's part of the payload. Blocks if it `needs_disk`."""
        text, lossy = self._text(room)
        summary = {self.name: text.strip(), f"{self.name}_bytes": self.size, "lossy": lossy}
        if self.size > room or lossy:
            self._spool(b"")
            try:
                if self._writer and not self._lost:
                    return {**summary, f"{self.name}_blob": self._writer.commit().model_dump()}
            except OSError as error:
                self._lose(error)
            summary["output_lost"] = True
            summary[f"{self.name}_lost"] = f"the agent could not store its {self.size:,} bytes: {self._lost}"
        return summary

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _text(self, room: int) -> tuple[str, bool]:
        kept, whole = self._head[:room], self.size <= room
        try:
            return codecs.utf_8_decode(kept, "strict", whole)[0], False
        except UnicodeDecodeError:
            return codecs.utf_8_decode(kept, "replace", whole)[0], True

    def _spool(self, chunk: bytes) -> None:
        if self._lost:
            return
        try:
            if self._writer is None:
                self._writer = self._blobs.create()
                self._writer.write(bytes(self._head))
            self._writer.write(chunk)
        except OSError as error:
            self._lose(error)

    def _lose(self, error: OSError) -> None:
        log.error("cannot keep the whole of a program's %s: %s", self.name, error)
        self._lost = error.strerror or str(error)
        self.close()


def share(stdout: Output, stderr: Output) -> tuple[int, int]:
    """How much of the payload each gets. A flood on one cannot crowd out the other's half."""
    room = max(PAYLOAD_BYTES // 2, PAYLOAD_BYTES - stderr.size)
    return room, PAYLOAD_BYTES - min(room, stdout.size)


def summarize(stdout: Output, stderr: Output) -> Payload:
    rooms = share(stdout, stderr)
    out, err = stdout.summary(rooms[0]), stderr.summary(rooms[1])
    truncated = stdout.size > rooms[0] or stderr.size > rooms[1]
    return {**out, **err, "truncated": truncated, "lossy": out["lossy"] or err["lossy"]}
