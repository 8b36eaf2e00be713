"""Wake-ups, within a node and between nodes.

Rows are the truth. A signal only says that it is worth reading one now, and the sweeper's polling
makes up for any that is lost.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import sqlalchemy as sa

from cheetah_core.protocol import Unreachable
from cheetah_core.support import backoff

from ._store.database import Database

Topic = Literal["command", "progress", "agent", "job", "access"]

_CHANNEL = "cheetah"
_KEYS_PER_NOTIFY = 150  # A payload must stay under 8,000 bytes.

log = logging.getLogger("cheetah.server")


class Signals:
    def __init__(self, database: Database, node_id: str) -> None:
        self.has_peers = False
        self.handlers: dict[str, Callable[[str], object]] = {}
        self._database = database
        self._node_id = node_id
        self._listeners: dict[tuple[str, str], set[asyncio.Future[Any]]] = {}
        self._outgoing: set[str] = set()
        self._outgoing_filled = asyncio.Event()

    @contextmanager
    def listen(self, topic: Topic, key: str) -> Iterator[asyncio.Future[Any]]:
        """A future for the next signal. Start listening before reading the row."""
        future = asyncio.get_running_loop().create_future()
        listeners = self._listeners.setdefault((topic, key), set())
        listeners.add(future)
        try:
            yield future
        finally:
            listeners.remove(future)
            if not listeners:
                del self._listeners[topic, key]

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

    async def serve_postgres(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._notify())
            tasks.create_task(self._listen())

    async def _notify(self) -> None:
        def send(connection: sa.Connection, keys: list[str]) -> None:
            for start in range(0, len(keys), _KEYS_PER_NOTIFY):
                payload = " ".join([self._node_id, *keys[start : start + _KEYS_PER_NOTIFY]])
                connection.execute(sa.select(sa.func.pg_notify(_CHANNEL, payload)))
            connection.commit()

        while True:
            await self._outgoing_filled.wait()
            self._outgoing_filled.clear()
            keys, self._outgoing = list(self._outgoing), set()
            with suppress(Unreachable):
                await self._database.read(send, keys)

    async def _listen(self) -> None:
        import psycopg

        from ._store.postgres import connect

        for pause_s in backoff(cap_s=5):
            try:
                async with await connect(self._database.engine) as link:
                    await link.execute(f"LISTEN {_CHANNEL}")
                    async for notice in link.notifies():
                        sender, *keys = notice.payload.split(" ")
                        for key in keys if sender != self._node_id else ():
                            self.has_peers = True
                            topic, _, key = key.partition(":")
                            self.fire_here(topic, key)
            except psycopg.Error as error:
                log.warning("not hearing from other nodes, so polling: %s", str(error).partition("\n")[0])
            await asyncio.sleep(pause_s)
