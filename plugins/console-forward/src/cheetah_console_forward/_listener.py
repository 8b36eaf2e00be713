"""The caller's end: a listening socket, whose connections go through one ``forward`` command."""

import itertools
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress

import trio

from cheetah_sdk import AsyncCommand, Refused

from ._frames import Frame, Kind
from ._tunnel import Connection, Tunnel


class Listener:
    """``on_ready`` is called once the agent has begun, and ``on_failure`` with why it could not connect."""

    def __init__(
        self,
        socket: trio.SocketListener,
        command: AsyncCommand,
        *,
        on_ready: Callable[[], None],
        on_failure: Callable[[str], None],
    ) -> None:
        self._socket = socket
        self._command = command
        self._on_ready, self._on_failure = on_ready, on_failure
        self._tunnel = Tunnel()
        self._numbers = itertools.count(1)
        self._ready = trio.Event()
        self._accepting = trio.CancelScope()

    async def serve(self) -> None:
        """Run until the command ends. Its record says how."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._accept)
            nursery.start_soon(self._write)
            async with aclosing(self._chunks()) as chunks:
                await self._tunnel.read(chunks, self._notice)
            nursery.cancel_scope.cancel()

    async def stop(self) -> None:
        """Reset what is open, and have the command end: as applied, if it has begun."""
        self._accepting.cancel()
        if not self._ready.is_set():
            await self._command.cancel()

    async def _chunks(self) -> AsyncGenerator[bytes, None]:
        try:
            async for chunk in self._command.output():
                yield chunk.data
        except Refused as error:
            if error.code != "output_lost":
                raise
            await self._command.cancel()  # Most likely it has ended, and that is what cut its output.

    async def _write(self) -> None:
        with suppress(Refused):  # Reading meets the same end.
            await self._tunnel.write(self._command.write)
            await self._command.close_input()

    async def _notice(self, frame: Frame) -> None:
        if frame.kind == Kind.READY and not self._ready.is_set():
            self._ready.set()
            self._on_ready()
        elif frame.kind == Kind.RESET and frame.data:
            self._on_failure(frame.data[:300].decode(errors="replace"))

    async def _accept(self) -> None:
        with self._accepting:
            await self._ready.wait()
            await trio.serve_listeners(self._carry, [self._socket])
        self._tunnel.close()

    async def _carry(self, stream: trio.SocketStream) -> None:
        connection = Connection(self._tunnel, next(self._numbers))
        with connection:
            await self._tunnel.post(Frame(Kind.OPEN, connection.number))
            await connection.carry(stream)
