"""The server's and the caller's ends of one command's streams, for the harness."""

from collections.abc import Callable
from contextlib import suppress

from ..protocol import Unreachable
from ..protocol.streams import STDIN, Kind, Piece, Receiver, Sender, frame, read_frame
from ._memory import MemoryConnection


class StreamEnds:
    """It takes output as soon as it comes, and keeps it all."""

    def __init__(self, on_output: Callable[[Piece], None]) -> None:
        self._on_output = on_output
        self._sender, self._receiver = Sender(), Receiver()
        self._connection: MemoryConnection | None = None
        self._notices: list[bytes] = []

    def write(self, data: bytes) -> None:
        self._sender.write(STDIN, data)
        self._flush()

    def close_input(self) -> None:
        self._sender.end()
        self._flush()

    def tell(self, kind: Kind, offset: int = 0) -> None:
        self._notices.append(frame(kind, offset))
        self._flush()

    def handle(self, kind: int, piece: Piece) -> None:
        self._sender.handle(kind, piece.offset)
        self._receiver.handle(kind, piece)
        while taken := self._receiver.take():
            self._on_output(taken)
        self._receiver.confirm()
        self._flush()

    async def serve(self, connection: MemoryConnection) -> None:
        self._connection = connection
        self._notices.insert(0, frame(Kind.JOINED))
        self._receiver.ask()
        self._flush()
        with suppress(Unreachable):
            while True:
                self.handle(*read_frame(await connection.receive()))

    def _flush(self) -> None:
        with suppress(Unreachable):
            while self._connection and (
                data := self._notices.pop(0)
                if self._notices
                else self._receiver.next_frame() or self._sender.next_frame()
            ):
                self._connection.send_nowait(data)
