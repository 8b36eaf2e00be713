"""How far the log may be read.

On PostgreSQL an event can commit after one with a higher number, so a reader must stop short of any transaction that
has drawn a number and is still open. Only transactions that write events count, and they take milliseconds: a long
one on other tables holds nobody up. Nothing here runs unless somebody is reading.
"""

import asyncio
from contextlib import suppress

from .._cluster.signals import Signals
from .._store import Database, events
from .._store.events import Mark

_PAUSE_S = 0.005  # Between looks, so that a busy node does not look after every commit.
_PEERS_S = (
    0.1  # Other nodes are polled, since to notify would cost them something whether or not anyone reads.
)
_WRITER_PAUSES_S = (0.001, 0.002, 0.004, 0.008, 0.016, 0.032, 0.064, 0.128, 0.256)


class Horizon:
    def __init__(self, database: Database, signals: Signals) -> None:
        self._database = database
        self._signals = signals
        self._settled = events.START
        self._looking = asyncio.Lock()
        self._next_look_at = 0.0

    async def look(self, known: Mark = events.START) -> Mark:
        """A mark below which nothing more can appear, as is ``known`` of another.

        It covers all that was committed before this call, unless a node has stalled in mid-transaction.
        """
        before = self._settled
        mark, writers = await self._database.read(events.newest)
        if mark < before:  # The database has lost commits, as a replica that takes over can.
            self._settled = events.START
        for pause_s in _WRITER_PAUSES_S:
            if not writers or mark <= self._settled:
                break
            await asyncio.sleep(pause_s)
            writers &= await self._database.read(events.writers)
        if writers and mark > self._settled:
            mark = await self._database.read(events.unbroken_from, max(self._settled, known))
        self._settled = max(self._settled, known, mark)
        return self._settled

    async def beyond(self, mark: Mark) -> Mark:
        """Wait until the log may be read past ``mark``. Of those who wait, one looks for all."""
        if self._settled <= mark:
            async with self._looking:
                while self._settled <= mark:
                    await self._look_again(mark)
        return self._settled

    async def _look_again(self, mark: Mark) -> None:
        clock, committed = asyncio.get_running_loop().time, self._database.committed
        await asyncio.sleep(self._next_look_at - clock())
        self._next_look_at = clock() + _PAUSE_S
        committed.clear()
        if await self.look() <= mark:
            with suppress(TimeoutError):
                await asyncio.wait_for(committed.wait(), _PEERS_S if self._signals.has_peers else None)
