"""Waking whoever waits for a change."""

import trio


class Signal:
    """An event that can fire again. Waiters check their own condition when they wake."""

    def __init__(self) -> None:
        self._waiters = trio.lowlevel.ParkingLot()

    def notify(self) -> None:
        self._waiters.unpark_all()

    async def wait(self) -> None:
        await self._waiters.park()
