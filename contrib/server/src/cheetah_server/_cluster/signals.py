"""Wake-ups, within a node and between nodes.

Rows are the truth. A signal only says that it is worth reading one now, and the sweeper's polling
makes up for any that is lost.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from typing import Any, Literal

from cheetah_core.protocol import Unreachable
from cheetah_core.support import backoff

from .._store import Database, Row, nodes
from .metrics import Metrics

Topic = Literal["command", "progress", "output", "agent", "job", "access", "rotation"]

_Listeners = dict[tuple[str, str], set[asyncio.Future[Any]]]

_KEYS_PER_NOTIFY = 150

log = logging.getLogger("cheetah.server")


class _Listening:
    def __init__(self, listeners: _Listeners, key: tuple[str, str]) -> None:
        self._listeners, self._key = listeners, key

    def __enter__(self) -> asyncio.Future[Any]:
        self._future: asyncio.Future[Any] = asyncio.Future()
        self._listeners.setdefault(self._key, set()).add(self._future)
        return self._future

    def __exit__(self, *_: object) -> None:
        (futures := self._listeners[self._key]).remove(self._future)
        if not futures:
            del self._listeners[self._key]


class Signals:
    def __init__(self, database: Database, node_id: str, metrics: Metrics) -> None:
        self.has_peers = False
        self.handlers: dict[str, Callable[[str], object]] = {}
        self._database = database
        self._node_id = node_id
        self._metrics = metrics
        self._listeners: _Listeners = {}
        self._outgoing: set[str] = set()
        self._outgoing_filled = asyncio.Event()

    def listen(self, topic: Topic, key: str) -> AbstractContextManager[asyncio.Future[Any]]:
        """A future for the next signal. Start listening before reading the row."""
        return _Listening(self._listeners, (topic, key))

    def awaited(self, topic: Topic) -> list[str]:
        return [key for each, key in self._listeners if each == topic]

    def fire(self, topic: Topic, key: str, value: Any = None) -> None:
        """Wake listeners on every node. Only this node's get ``value``."""
        self.fire_here(topic, key, value)
        if self.has_peers:
            self._outgoing.add(f"{topic}:{key}")
            self._outgoing_filled.set()

    def fire_here(self, topic: str, key: str, value: Any = None) -> None:
        for future in self._listeners.get((topic, key), ()):
            if not future.done():
                future.set_result(value)
        if handler := self.handlers.get(topic):
            handler(key)

    def announce(self, ended: Iterable[Row], agents_with_news: Iterable[str] = ()) -> None:
        for row in ended:
            self.announce_end(row)
        for agent_id in agents_with_news:
            self.fire("agent", agent_id)

    def announce_end(self, row: Row, *, whole: bool = False) -> None:
        """A command's final status is committed. A ``whole`` row spares this node's waiters a read."""
        self._metrics.count_end(row["status"], (row["finished_at"] - row["created_at"]) / 1000)
        self.fire("command", row["id"], row if whole else None)
        if row["job_id"]:
            self.fire_here("job_due", row["job_id"])

    async def serve_peers(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._notify())
            tasks.create_task(self._listen())

    async def _notify(self) -> None:
        while True:
            await self._outgoing_filled.wait()
            self._outgoing_filled.clear()
            keys, self._outgoing = list(self._outgoing), set()
            starts = range(0, len(keys), _KEYS_PER_NOTIFY)
            notices = [" ".join([self._node_id, *keys[at : at + _KEYS_PER_NOTIFY]]) for at in starts]
            with suppress(Unreachable):
                await self._database.read(nodes.notify, notices)

    async def _listen(self) -> None:
        for pause_s in backoff(cap_s=5):
            try:
                async for notice in nodes.notices(self._database):
                    sender, *keys = notice.split(" ")
                    for key in keys if sender != self._node_id else ():
                        self.has_peers = True
                        topic, _, key = key.partition(":")
                        self.fire_here(topic, key)
            except Unreachable as error:
                log.warning("not hearing from other nodes, so polling: %s", error)
            await asyncio.sleep(pause_s)
