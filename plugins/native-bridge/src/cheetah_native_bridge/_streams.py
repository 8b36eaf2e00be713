"""One command's input and outputs, as notifications between the agent and a bridge.

All of a bridge's commands share its two pipes, so no notification ever waits. Input goes only when it is asked
for, and output is bounded by a window.
"""

import base64
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import trio

from cheetah_core import ActionContext, Payload
from cheetah_core.protocol import ungrouped

from ._protocol import BridgeFault, OutputChunk

WINDOW_BYTES = 1024 * 1024
_INPUT_BYTES = 256 * 1024

Tell = Callable[[str, Payload], None]


class Streams:
    """Without a ``ctx`` the input is empty, and the output goes nowhere."""

    def __init__(self, ctx: ActionContext | None = None) -> None:
        self._ctx = ctx
        self._wants_input = False
        self._received = self._written = 0
        self._changed = trio.lowlevel.ParkingLot()

    def describe(self) -> Payload:
        ctx = self._ctx
        return {
            "has_input": bool(ctx and ctx.input.is_given),
            "is_recorded": not ctx or ctx.output().is_recorded,
        }

    def want_input(self, *, is_last_unread: bool) -> None:
        if self._wants_input or is_last_unread:
            raise BridgeFault("asked for more input before it had read the last")
        self._wants_input = True
        self._changed.unpark_all()

    def take_output(self, chunk: OutputChunk) -> None:
        try:
            data = base64.b64decode(chunk.data, validate=True)
        except ValueError:
            raise BridgeFault("sent output that is not base64") from None
        self._received += len(data)
        if self._received - self._written > WINDOW_BYTES:
            raise BridgeFault(f"sent over {WINDOW_BYTES:,} bytes of output without waiting for `written`")
        if self._ctx:
            self._ctx.output(chunk.stream).send_nowait(data)
        self._changed.unpark_all()

    @asynccontextmanager
    async def open(self, tell: Tell) -> AsyncIterator[None]:
        """Serve them during the block. A lost caller cancels the block, and raises.

        They go on while a cancelled block waits for the bridge to stop, and leave its outcome as it is.
        """
        shield = trio.CancelScope(shield=True)

        async def serve() -> None:
            with shield:
                async with trio.open_nursery() as both:
                    both.start_soon(self._give_input, tell)
                    both.start_soon(self._give_room, tell)

        with ungrouped():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(serve)
                try:
                    yield
                finally:
                    shield.cancel()

    async def _give_input(self, tell: Tell) -> None:
        while True:
            while not self._wants_input:
                await self._changed.park()
            data = await self._ctx.input.receive_some(_INPUT_BYTES) if self._ctx else b""
            self._wants_input = False
            tell("input", {"data": base64.b64encode(data).decode()})

    async def _give_room(self, tell: Tell) -> None:
        while True:
            while self._written == self._received:
                await self._changed.park()
            if self._ctx:
                await self._ctx.output().wait_send_all_might_not_block()
            self._written = self._received
            tell("written", {"total": self._written})
