"""How many commands an agent runs at once, and how many more may wait for their targets.

The server sends only ``max_commands`` at once. One that has to wait for its target is taken out of that
count, or a line of them would shut out the very holder that they wait for, and every other target too.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import trio

from ..protocol import ActionError
from .execution import Execution

MAX_WAITING = 10_000
MAX_WAITING_BYTES = 64 * 1024 * 1024


class Slots:
    def __init__(self, max_commands: int) -> None:
        self._free = trio.Semaphore(max_commands)
        self._waiting = self._waiting_bytes = 0

    @contextmanager
    def waiting(self, execution: Execution) -> Iterator[None]:
        """Raises ``agent_busy`` if there is no room to wait."""
        size = execution.size
        if self._waiting >= MAX_WAITING or self._waiting_bytes + size > MAX_WAITING_BYTES:
            raise ActionError(
                "agent_busy",
                f"at most {MAX_WAITING:,} commands, with {MAX_WAITING_BYTES >> 20} MiB of params, "
                "can wait for their targets",
            )
        self._waiting, self._waiting_bytes = self._waiting + 1, self._waiting_bytes + size
        execution.note_waiting()
        try:
            yield
        finally:
            self._waiting, self._waiting_bytes = self._waiting - 1, self._waiting_bytes - size

    async def take(self) -> None:
        try:
            self._free.acquire_nowait()
        except trio.WouldBlock:
            await self._free.acquire()

    def give_back(self) -> None:
        self._free.release()
