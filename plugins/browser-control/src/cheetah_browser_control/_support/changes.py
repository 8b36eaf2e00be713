"""Waiting on shared state."""

from collections.abc import Callable

import trio


class Changes:
    """Lets tasks wait for a condition on state that event handlers update."""

    def __init__(self) -> None:
        self._waiters = trio.lowlevel.ParkingLot()

    def notify(self) -> None:
        self._waiters.unpark_all()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._waiters.park()
