"""The database as the event loop uses it.

One thread writes. All that is asked of it while a commit is under way goes into the next
transaction, so one fsync serves many commands. A write's future resolves once it is durable, and
the write happens whether or not anyone still waits for it.

A write is a function of a connection. It may be run twice, so it must change nothing but the database.
"""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa

from cheetah_core.protocol import Unreachable

from .engine import clock_ms, database_errors, is_sqlite, transaction, was_deadlock
from .sqlite import Log
from .tables import Row

P = ParamSpec("P")
T = TypeVar("T")
Item = TypeVar("Item")

_Bulk = Callable[[sa.Connection, list[Any]], Sequence[Any]]

_LAZY_S = 0.02
_KEYS_PER_QUERY = 500
_ITEMS_PER_READ = 32  # Each may be of a row that takes a megabyte or two.
_CLOCK_SLACK_MS = 250


@dataclass(slots=True)
class _Write:
    run: _Bulk
    item: Any
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


def rows(result: sa.Result[Any]) -> list[Row]:
    keys = list(result.keys())
    return [dict(zip(keys, row, strict=True)) for row in result.all()]


def in_batches(keys: Sequence[T]) -> Iterator[Sequence[T]]:
    """As many at a time as one statement can take."""
    return (keys[at : at + _KEYS_PER_QUERY] for at in range(0, len(keys), _KEYS_PER_QUERY))


def one(result: sa.Result[Any]) -> Row | None:
    return next(iter(rows(result)), None)


class Database:
    """Failures come out as `Unreachable`, except for `Conflict` and what a function raises itself."""

    def __init__(self, engine: sa.Engine) -> None:
        self.engine = engine
        self.file = Path(engine.url.database or "") if is_sqlite(engine) else None
        self.committed = asyncio.Event()  # Set after each transaction, for one listener to clear.
        self._loop = asyncio.get_running_loop()
        self._readers = ThreadPoolExecutor(4, "cheetah-read")
        self._batches: queue.SimpleQueue[list[_Write] | None] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write_batches, name="cheetah-write", daemon=True)
        self._connection: sa.Connection | None = None
        self._waiting: list[_Write] = []
        self._gathering: dict[_Bulk, tuple[list[Any], asyncio.Task[Sequence[Any]]]] = {}
        self._log = Log(engine) if is_sqlite(engine) else None
        self._urgent = False
        self._busy = False
        self._clock_offset_ms = 0.0
        self._writer.start()

    def now(self) -> int:
        """The database's clock, which all nodes share, as of the last `read_clock`."""
        return int(time.monotonic() * 1000 + self._clock_offset_ms)

    def read_clock(self, connection: sa.Connection) -> int:
        offset_ms = clock_ms(connection) - time.monotonic() * 1000
        # Following the jitter of each reading would make time run backwards, and shuffle history.
        if abs(offset_ms - self._clock_offset_ms) > _CLOCK_SLACK_MS:
            self._clock_offset_ms = offset_ms
        return self.now()

    def read(
        self, query: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        def attempt() -> T:
            with database_errors(), self.engine.connect() as connection:
                return query(connection, *args, **kwargs)

        return self._loop.run_in_executor(self._readers, attempt)

    async def read_bulk(self, query: Callable[[sa.Connection, list[Item]], Sequence[T]], item: Item) -> T:
        """Share one ``query`` with all who ask in this turn of the loop. It returns a result for each item."""

        async def read(items: list[Item]) -> Sequence[T]:
            self._gathering.pop(query, None)  # Whoever asks from now on may know of a later commit.
            return await self.read(query, items)

        if query not in self._gathering:
            first: list[Item] = []
            self._gathering[query] = (first, self._loop.create_task(read(first)))
            self._gathering[query][1].add_done_callback(lambda task: task.cancelled() or task.exception())
        items, reading = self._gathering[query]
        at = len(items)
        items.append(item)
        if len(items) == _ITEMS_PER_READ:
            del self._gathering[query]
        result: T = (await asyncio.shield(reading))[at]
        return result

    def write(
        self, change: Callable[Concatenate[sa.Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        return self.write_bulk(lambda connection, _: [change(connection, *args, **kwargs)], None)

    def write_bulk(
        self, change: Callable[[sa.Connection, list[Item]], Sequence[T]], item: Item, *, lazy: bool = False
    ) -> asyncio.Future[T]:
        """Have ``change`` called once with all of a transaction's items, to return a result for each.

        A ``lazy`` write waits a moment for a commit to share.
        """
        write = _Write(change, item, self._loop.create_future())
        if lazy and not self._waiting:
            self._loop.call_later(_LAZY_S, self._hurry)
        self._waiting.append(write)
        if not lazy:
            self._hurry()
        return write.future

    @property
    def scrub_due(self) -> bool:
        """Whether the last `scrub` had to give up, for a long reader or a full disk."""
        return bool(self._log and (self._log.scrub_asked or self._log.holds_erased))

    async def scrub(self) -> None:
        """Empty SQLite's write-ahead log, where what was just erased would otherwise linger."""
        if self._log:
            self._log.scrub_asked = True
            await self.write(lambda _: None)

    async def aclose(self) -> None:
        await asyncio.gather(self.write(lambda _: None), return_exceptions=True)
        self._readers.shutdown()
        self._batches.put(None)
        self._writer.join()
        if self._connection:
            self._connection.close()
        self.engine.dispose()

    def _hurry(self) -> None:
        self._urgent = True
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._next)

    def _next(self) -> None:
        self._busy = self._urgent and bool(self._waiting)
        self._urgent = False
        if self._busy:
            batch, self._waiting = self._waiting, []
            self._batches.put(batch)

    def _write_batches(self) -> None:
        while batch := self._batches.get():
            self._commit(batch)

    def _commit(self, batch: list[_Write]) -> None:
        error = self._attempt(batch)
        for write in batch if error else ():
            # One write's fault must not fail the others. The database's own fails them all, since
            # after a lost connection nobody knows whether the commit happened.
            shared = isinstance(error, Unreachable) and not was_deadlock(error)
            alone = len(batch) == 1 and not isinstance(error, Unreachable)
            write.error = error if shared or alone else self._attempt([write])
        self._loop.call_soon_threadsafe(self._resolve, batch)

    def _attempt(self, batch: list[_Write]) -> Exception | None:
        groups: dict[_Bulk, list[_Write]] = {}
        for write in batch:
            groups.setdefault(write.run, []).append(write)
        try:
            with database_errors():
                self._connection = connection = self._connection or self.engine.connect()
                if self._log:
                    self._log.tend(connection)
                with transaction(connection):
                    for run, group in groups.items():
                        results = run(connection, [write.item for write in group])
                        for write, result in zip(group, results, strict=True):
                            write.result = result
        except Exception as error:
            if isinstance(error, Unreachable) and self._log:
                # The connection stays: closing the last one gives away room that reading needs.
                self._log.write_failed = True
            elif isinstance(error, Unreachable) and self._connection:
                self._connection.invalidate()  # It may be broken in a way that only the driver has seen.
                self._connection.close()
                self._connection = None
            return error
        return None

    def _resolve(self, batch: list[_Write]) -> None:
        for write in batch:
            if write.future.cancelled():
                continue
            if write.error is None:
                write.future.set_result(write.result)
            else:
                write.future.set_exception(write.error)
        self.committed.set()
        self._loop.call_soon(self._next)  # After the waiters, whose next writes can then join.
