"""A command's input and outputs. Each is a trio stream, and in a thread a binary file."""

import io
from typing import Any, Protocol

import trio

from ..protocol import Blob


class Lanes(Protocol):
    """What carries one command's streams."""

    has_input: bool
    is_passed: bool

    async def read(self, most: int | None) -> bytes: ...

    def confirm(self) -> None: ...

    def skip_digests(self) -> None: ...

    async def resized(self) -> tuple[int, int]: ...

    def queue(self, stream: str, data: bytes) -> None: ...

    async def until_room(self) -> None: ...

    def as_blob(self, stream: str) -> Blob: ...


class Input(trio.abc.ReceiveStream, io.BufferedIOBase):
    """``ctx.input``. It ends at once if the command has none.

    Input that is cut never looks ended: reading raises ``input_lost`` once the caller has been away for 60 s.
    """

    def __init__(self, lanes: Lanes) -> None:
        self._lanes = lanes
        self._unread = io.BytesIO()

    @property
    def is_given(self) -> bool:
        """Whether the caller has any input to give, live or stored."""
        return self._lanes.has_input

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        """Asking for more tells the caller that all before it has been read."""
        return await self._lanes.read(max_bytes)

    def confirm(self) -> None:
        """Tell the caller so without asking for more."""
        self._lanes.confirm()

    async def resized(self) -> tuple[int, int]:
        """Wait until the caller's terminal changes size, and return its rows and columns."""
        return await self._lanes.resized()

    async def aclose(self) -> None:
        """Does nothing, since the input ends with its command."""
        await trio.lowlevel.checkpoint()

    def readable(self) -> bool:
        """Always true."""
        return True

    def read1(self, size: int = -1, /) -> bytes:
        """In a thread: what has come, up to ``size`` bytes. It is empty at the end."""
        if not (data := self._unread.read(size)) and size:
            self._unread = io.BytesIO(trio.from_thread.run(self._lanes.read, None))
            data = self._unread.read(size)
        return data

    def read(self, size: int | None = -1, /) -> bytes:
        """In a thread: ``size`` bytes, or all that is left."""
        parts, left = [], -1 if size is None else size
        while left and (part := self.read1(left)):
            parts.append(part)
            left = left if left < 0 else left - len(part)
        return b"".join(parts)

    def peek(self, size: int = 0, /) -> bytes:
        """It is what makes reading by lines quick."""
        data = self.read1(256)
        self._unread.seek(-len(data), io.SEEK_CUR)
        return data


class Output(trio.abc.SendStream, io.BufferedIOBase):
    """What ``ctx.output`` gives. It ends with the command, so closing it does nothing.

    Writing waits while the link is slower than the handler. Output that is passed through also waits for its
    reader, and raises ``output_lost`` once that has been away for 60 s.
    """

    def __init__(self, lanes: Lanes, name: str) -> None:
        self._lanes = lanes
        self._name = name

    @property
    def is_recorded(self) -> bool:
        """False if the caller asked for it to be passed through. The payload should then hold none of it."""
        return not self._lanes.is_passed

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        """The bytes are queued first, so cancellation does not lose them."""
        self.send_nowait(data)
        await self._lanes.until_room()

    def send_nowait(self, data: bytes | bytearray | memoryview) -> None:
        """For a little more, from a handler that is being stopped and cannot wait."""
        self._lanes.queue(self._name, bytes(data))

    def as_blob(self) -> Blob:
        """List a recorded stream among the command's blobs, after its last write. It is still stored only once."""
        return self._lanes.as_blob(self._name)

    async def wait_send_all_might_not_block(self) -> None:
        """Wait until there is room for more."""
        await self._lanes.until_room()

    async def aclose(self) -> None:
        """Does nothing, since an output ends with its command."""
        await trio.lowlevel.checkpoint()

    def writable(self) -> bool:
        """Always true."""
        return True

    def write(self, data: Any, /) -> int:
        """`send_all`, for a thread."""
        trio.from_thread.run(self.send_all, data := bytes(data))
        return len(data)
