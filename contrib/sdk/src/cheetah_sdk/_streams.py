"""The caller's end of one command's streams, on a WebSocket that is dialled again whenever it breaks."""

from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from typing import Any

import anyio

from cheetah_core.protocol import CheetahError, Refused, ungrouped
from cheetah_core.protocol.streams import (
    BATCH_BYTES,
    FROM_READER,
    FROM_SENDER,
    PIECE_BYTES,
    STDIN,
    Kind,
    Piece,
    Receiver,
    Sender,
    frame,
    read_frame,
    read_refusal,
)
from cheetah_core.support import backoff

from ._http import Server, path_segment

Spawn = Callable[[Callable[[], Coroutine[Any, Any, None]]], object]


class Streams:
    """One that ``drives`` writes the input, and takes output that is passed through. Any other only follows.

    One that ``takes_over`` goes on from whatever input the agent has had.
    """

    def __init__(
        self,
        server: Server,
        spawn: Spawn,
        command_id: str,
        *,
        drives: bool,
        is_passed: bool = False,
        takes_over: bool = False,
    ) -> None:
        self.is_read = False
        self._server = server
        self._spawn = spawn
        self._path = f"/v1/commands/{path_segment(command_id)}/streams{'?drive=true' if drives else ''}"
        self._drives, self._is_passed, self._takes_over = drives, is_passed, takes_over
        self._sender = Sender()
        self._receiver: Receiver | None = None  # While someone reads.
        self._size: bytes | None = None
        self._owes_size = self._is_over = self._is_running = False
        self._output_size: int | None = None
        self._failure: CheetahError | None = None
        self._input_failure: CheetahError | None = None
        self._changed = anyio.Event()

    async def write(self, data: bytes) -> None:
        if self._sender.has_ended:
            raise Refused("invalid_request", "the command's input has been closed")
        for at in range(0, len(data), BATCH_BYTES):
            await self._until(lambda: not self._sender.is_full or self._is_over or self._input_failure)
            if self._input_failure:
                raise self._input_failure
            if self._is_over:
                raise Refused("command_ended", "the command has ended, and takes no more input")
            self._sender.write(STDIN, bytes(data[at : at + BATCH_BYTES]))
            self.wake()

    def close_input(self) -> None:
        self._sender.end()
        self.wake()

    def resize(self, rows: int, columns: int) -> None:
        self._size, self._owes_size = frame(Kind.RESIZE, min(rows, 0xFFFF) << 16 | min(columns, 0xFFFF)), True
        self.wake()

    async def until_taken(self, size: int) -> int:
        await self._until(lambda: self._sender.acknowledged >= size or self._is_over or self._input_failure)
        if self._input_failure:
            raise self._input_failure
        return self._sender.acknowledged

    async def read(self, offset: int, *, skips_lost: bool) -> AsyncGenerator[Piece, None]:
        self.is_read = True
        receiver = self._receiver = Receiver(offset)
        receiver.ask()

        def has_news() -> object:
            is_over = self._is_over and self._is_passed
            return receiver.pieces or receiver.has_ended or receiver.gone_until or is_over

        try:
            while True:
                receiver.confirm()
                self.wake()
                await self._until(has_news)
                if piece := receiver.take():
                    yield piece
                elif skips_lost and receiver.gone_until:
                    receiver = self._receiver = Receiver(receiver.gone_until)
                    receiver.ask()
                elif receiver.has_ended or receiver.received == self._output_size:
                    return
                else:
                    raise Refused("output_lost", f"the output was cut off after {receiver.received:,} bytes")
        finally:
            if not (
                receiver.has_ended and self._is_passed
            ):  # The agent waits to hear that the last was read.
                self._receiver = None
            self._notify()

    @property
    def _is_needed(self) -> bool:
        is_reading = self._receiver and not self._receiver.has_ended and not self._is_passed
        return not self._failure and bool(is_reading or (self._drives and not self._is_over))

    def wake(self) -> None:
        if self._is_needed and not self._is_running:
            self._is_running = True
            self._spawn(self._serve)
        self._notify()

    def _notify(self) -> None:
        self._changed, waiting = anyio.Event(), self._changed
        waiting.set()

    async def _until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self._failure:
                raise self._failure
            await self._changed.wait()

    async def _serve(self) -> None:
        from websockets.exceptions import ConnectionClosed

        try:
            for pause_s in backoff(0.05, 1):
                async with AsyncExitStack() as stack:
                    socket = await self._server.patiently(
                        lambda: stack.enter_async_context(
                            self._server.open_websocket(self._path, max_bytes=2 * PIECE_BYTES)
                        )
                    )
                    with suppress(ConnectionClosed):
                        await self._converse(socket)
                if not self._is_needed:
                    return
                await anyio.sleep(pause_s)
        except CheetahError as error:
            self._failure = error
        except anyio.get_cancelled_exc_class():
            self._failure = Refused("closed", "the client has been closed")
            raise
        finally:
            self._is_running = False
            self._notify()

    async def _converse(self, socket: Any) -> None:
        from websockets.exceptions import ConnectionClosed

        async def write() -> None:
            with suppress(ConnectionClosed):  # Reading goes on, since the last frames may say why.
                while self._is_needed:
                    if data := self._next_frame():
                        await socket.send(data)
                    else:
                        await self._changed.wait()
                tasks.cancel_scope.cancel()

        self._sender.pause()
        if self._receiver:
            self._receiver.ask()
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(write)
                while True:
                    self._handle(*read_frame(await socket.recv(decode=False)))
                    self._notify()

    def _next_frame(self) -> bytes | None:
        if self._owes_size and self._size:
            self._owes_size = False
            return self._size
        return (self._receiver.next_frame() if self._receiver else None) or self._sender.next_frame()

    def _handle(self, kind: int, piece: Piece) -> None:
        if kind in FROM_SENDER and self._receiver:
            self._receiver.handle(kind, piece)
        elif kind in FROM_READER:
            if kind == Kind.WANT and self._takes_over:
                self._takes_over = False
                self._sender.shift(piece.offset)
            if not self._takes_over:
                self._sender.handle(kind, piece.offset)
        elif kind == Kind.JOINED:
            self._owes_size = True
            if self._receiver and self._is_passed:
                self._receiver.ask()
        elif kind == Kind.LEFT:
            self._sender.pause()
        elif kind == Kind.OVER:
            self._is_over, self._output_size = True, piece.offset
        elif kind == Kind.REFUSED and piece.offset:
            self._input_failure = read_refusal(piece)
        elif kind == Kind.REFUSED:
            raise read_refusal(piece)
