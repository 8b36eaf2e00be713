"""Waking whoever waits for a change."""

import trio


class Signal:
    """An event that can fire again. Waiters check their own condition when they wake."""

    def __init__(self) -> None:
        self._waiters = trio.lowlevel.ParkingLot()
        self._is_awaited = False

    def notify(self) -> None:
        if self._is_awaited:  # Usually not, and this is cheaper than asking the lot.
            self._is_awaited = False
            self._waiters.unpark_all()

    async def wait(self) -> None:
        self._is_awaited = True
        await self._waiters.park()
