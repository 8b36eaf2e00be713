"""A lock and a hop to a thread that, unlike trio's, take no turn of the event loop when nothing is in the way."""

from collections.abc import Callable
from typing import TypeVar

import trio
from trio.lowlevel import Abort, ParkingLot

T = TypeVar("T")


class QuickLock:
    """Fair, and no checkpoint if it is free."""

    def __init__(self) -> None:
        self._is_held = False
        self._waiters = ParkingLot()

    async def __aenter__(self) -> None:
        if self._is_held:
            await self._waiters.park()  # The holder hands it over.
        self._is_held = True

    async def __aexit__(self, *_: object) -> None:
        self._is_held = bool(self._waiters)
        if self._is_held:
            self._waiters.unpark()


async def in_thread(function: Callable[[], T]) -> T:
    """It cannot be cancelled, and waits for no limiter, so stuck handlers cannot starve it."""
    task, token = trio.lowlevel.current_task(), trio.lowlevel.current_trio_token()
    trio.lowlevel.start_thread_soon(
        function, lambda outcome: token.run_sync_soon(trio.lowlevel.reschedule, task, outcome)
    )
    result: T = await trio.lowlevel.wait_task_rescheduled(lambda _: Abort.FAILED)
    return result
