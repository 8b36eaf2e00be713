"""How many connections share a command's input and output. Nothing here does I/O."""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from cheetah_core import ActionError

WINDOW_BYTES = 1024 * 1024  # Of one connection, each way.
DATA_BYTES = 256 * 1024

_HEAD = struct.Struct("!BQI")  # The kind, the connection's number, and the size of the data.


class Kind(IntEnum):
    READY = 1  # From the agent: the command has begun.
    OPEN = 2  # From the caller: a connection with a new number.
    DATA = 3
    CREDIT = 4  # So many more bytes may follow, as a big-endian number.
    END = 5  # The sender writes no more, and still reads.
    RESET = 6  # The connection is gone. The data, if any, says why it could not be made.


class Frame(NamedTuple):
    kind: int
    number: int = 0
    data: bytes = b""

    def pack(self) -> bytes:
        return _HEAD.pack(self.kind, self.number, len(self.data)) + self.data


def broken(what: str) -> ActionError:
    return ActionError("forward_error", f"the other end of the forward {what}")


class Parser:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes | bytearray) -> Iterator[Frame]:
        """The frames that ``chunk`` completes. Raises ``forward_error``."""
        buffer = self._buffer
        buffer += chunk
        while len(buffer) >= _HEAD.size:
            kind, number, size = _HEAD.unpack_from(buffer)
            if size > DATA_BYTES or not Kind.READY <= kind <= Kind.RESET:
                raise broken("sent a malformed frame")
            if len(buffer) < (end := _HEAD.size + size):
                return
            data = bytes(buffer[_HEAD.size : end])
            del buffer[:end]
            yield Frame(kind, number, data)
