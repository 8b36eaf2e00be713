"""Either end of a forward: sockets on one side, and one two-way stream of frames on the other.

Taking a frame never waits for a socket. Each connection has credit of its own, which bounds what is kept for it,
so one that stalls holds up no other. A connection that is cut is reset, and never looks as if it had ended.
"""

import socket
import struct
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import trio

from ._frames import DATA_BYTES, WINDOW_BYTES, Frame, Kind, Parser, broken

_QUEUED_FRAMES = 8


class Tunnel:
    """``sent`` and ``received`` count the bytes written to its sockets and read from them."""

    def __init__(self) -> None:
        self.connections: dict[int, Connection] = {}
        self.sent = self.received = 0
        self._outbox, self._unsent = trio.open_memory_channel[Frame](_QUEUED_FRAMES)

    async def post(self, frame: Frame) -> None:
        """Connections take turns when the stream is slower than they are."""
        await self._outbox.send(frame)

    def close(self) -> None:
        """Nothing more will be posted."""
        self._outbox.close()

    async def write(self, send: Callable[[bytes], Awaitable[None]]) -> None:
        """Pass on what is posted, until `close`."""
        async for frame in self._unsent:
            waiting = self._unsent.statistics().current_buffer_used
            frames = [frame, *(self._unsent.receive_nowait() for _ in range(waiting))]
            await send(b"".join(each.pack() for each in frames))

    async def read(
        self, chunks: AsyncIterable[bytes | bytearray], notice: Callable[[Frame], Awaitable[None]]
    ) -> None:
        """Hand frames to their connections until the stream ends. ``notice`` hears of all but their traffic."""
        parser = Parser()
        async for chunk in chunks:
            for frame in parser.feed(chunk):
                if connection := self.connections.get(frame.number):
                    connection.take(frame)
                if frame.kind in (Kind.READY, Kind.OPEN, Kind.RESET):
                    await notice(frame)


class Connection:
    """It takes frames from the moment that it is made, until its ``with`` block ends."""

    def __init__(self, tunnel: Tunnel, number: int) -> None:
        self.number = number
        self._tunnel = tunnel
        self._inbox = bytearray()
        self._credit = self._granted = WINDOW_BYTES  # What this end may send, and what the other may.
        self._has_ended = self._is_reset = False  # As the other end has said.
        self._error: BaseException | None = None  # The socket's.
        self._is_read = False  # To its end.
        self._changed = trio.lowlevel.ParkingLot()
        tunnel.connections[number] = self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        del self._tunnel.connections[self.number]

    def take(self, frame: Frame) -> None:
        if frame.kind == Kind.DATA:
            self._granted -= len(frame.data)
            if self._granted < 0:
                raise broken("overstepped its credit")
            self._inbox += frame.data
        elif frame.kind == Kind.CREDIT:
            self._credit += int.from_bytes(frame.data[:4])
        elif frame.kind == Kind.END:
            self._has_ended = True
        elif frame.kind == Kind.RESET:
            self._is_reset = True
        else:
            raise broken("used a connection's number twice")
        self._changed.unpark_all()

    async def carry(self, stream: trio.SocketStream) -> None:
        """Join it to a socket until both ways have ended or either end is gone. It closes the socket."""
        with stream.socket:
            _reset_on_close(stream, True)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._from_socket, stream, nursery.cancel_scope)
                await self._to_socket(stream)
                await self._until(lambda: self._is_read or self._is_reset)
                nursery.cancel_scope.cancel()
            if self._error and not self._is_reset:
                await self._post(Kind.RESET)

    async def _from_socket(self, stream: trio.SocketStream, carrying: trio.CancelScope) -> None:
        try:
            while True:
                await self._until(lambda: self._credit or self._is_reset)
                most = DATA_BYTES if self._is_reset else min(self._credit, DATA_BYTES)
                if not (data := await stream.receive_some(most)):
                    break
                if not self._is_reset:  # Otherwise it is dropped, or a writer might never go on to read.
                    self._credit -= len(data)
                    self._tunnel.received += len(data)
                    await self._post(Kind.DATA, data)
        except trio.BrokenResourceError as error:
            self._error = error.__cause__
            carrying.cancel()
            return
        # The kernel reports a reset only once. If a write got it, this read found what looks like an end.
        if not isinstance(self._error, ConnectionResetError):
            await self._post(Kind.END)
        self._is_read = True
        self._changed.unpark_all()

    async def _to_socket(self, stream: trio.SocketStream) -> None:
        """After a failed write it drops what comes, while the socket's last words are still being read."""
        owed = 0
        while not (self._error and self._is_read):
            if self._inbox:
                data, self._inbox = self._inbox, bytearray()
                with self._noting_errors():
                    await stream.send_all(data)
                    self._tunnel.sent += len(data)
                if (owed := owed + len(data)) >= WINDOW_BYTES // 4:
                    self._granted += owed
                    await self._post(Kind.CREDIT, owed.to_bytes(4))
                    owed = 0
            elif self._has_ended:
                with self._noting_errors():
                    await stream.send_eof()
                    _reset_on_close(stream, False)
                return
            elif self._is_reset:
                return
            else:
                await self._changed.park()

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except trio.BrokenResourceError as error:
            self._error = self._error or error.__cause__

    async def _post(self, kind: Kind, data: bytes = b"") -> None:
        await self._tunnel.post(Frame(kind, self.number, data))

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.park()


def _reset_on_close(stream: trio.SocketStream, resets: bool) -> None:
    """The kernel then does so even if this process is killed."""
    with suppress(OSError):  # macOS refuses for a socket that has been reset already.
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
