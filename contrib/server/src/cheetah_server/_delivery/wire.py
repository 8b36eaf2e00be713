"""A WebSocket as the protocol sees it, and the bounded queue in front of its sending side."""

import asyncio
from typing import Protocol

from cheetah_core.protocol import take_frame
from cheetah_core.protocol.frames import Frame

_FULL_BYTES = 8 * 1024 * 1024
_LAZY_S = 0.005


class Closed(Exception):
    """The other end has gone."""


class Socket(Protocol):
    async def receive(self) -> bytes:
        """Raises `Closed`."""

    async def send(self, frame: bytes) -> None:
        """Raises `Closed`."""


class Budget:
    """Counts bytes that are waiting for something slow. Whoever adds to them waits while it is full."""

    def __init__(self) -> None:
        self.used = 0
        self._room = asyncio.Event()

    @property
    def full(self) -> bool:
        return self.used > _FULL_BYTES

    def give_back(self, size: int) -> None:
        self.used -= size
        if self.used <= _FULL_BYTES < self.used + size:
            self._room.set()

    async def until_room(self) -> None:
        while self.full:
            self._room.clear()
            await self._room.wait()


class Outbox:
    """Messages that are put while a frame is being sent share the next one."""

    def __init__(self, socket: Socket) -> None:
        self.budget = Budget()
        self._socket = socket
        self._messages: list[bytes] = []
        self._filled = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    def put(self, message: Frame | bytes, *, lazy: bool = False) -> None:
        """A ``lazy`` message waits a moment for another to travel with."""
        data = message if isinstance(message, bytes) else message.line()
        self._messages.append(data)
        self.budget.used += len(data) + 1
        if not lazy:
            self._filled.set()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_LAZY_S, self._filled.set)

    async def serve(self) -> None:
        while True:
            await self._filled.wait()
            if self._timer:
                self._timer.cancel()
                self._timer = None
            self._filled.clear()
            while self._messages:
                frame = take_frame(self._messages)
                await self._socket.send(frame)
                self.budget.give_back(len(frame) + 1)
