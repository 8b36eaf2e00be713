"""Plugins' events, from when they are emitted until the server has them.

They go in order, one message at a time. A message is gone from the journal before the next is sent, so only the
last can ever be sent again, and the server knows that one by its origin and numbers.
"""

import itertools
import logging
import os
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple, dataclass

import trio

from .._execution.signal import Signal
from ..protocol import encode, frames, splice
from ..protocol.events import DROPPED, weight
from .journal import Journal, JournalError

_ROOM = 10_000  # For each source, by weight.
_MESSAGE_WEIGHT = 128
_TALLY_EVERY_S = 1

log = logging.getLogger("cheetah.agent")


@dataclass(slots=True)
class _Event:
    seq: int
    origin: str
    source: str
    kind: str
    at: int
    data: bytes


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


class EventSpool:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._origin = os.urandom(16).hex()
        self._waiting = deque(itertools.starmap(_Event, journal.events()))
        self._numbers = itertools.count(self._waiting[-1].seq + 1 if self._waiting else 1)
        self._used: Counter[str] = Counter()
        for event in self._waiting:
            self._used[event.source] += weight(event.data)
        self._sent = 0
        self._dropped: Counter[str] = Counter()
        self._tallies: dict[str, tuple[_Event, int]] = {}
        self._changed = Signal()

    def add(self, source: str, kind: str, data: bytes) -> None:
        if self._used[source] + weight(data) > _ROOM:
            self.count_dropped(source)
        else:
            self._append(source, kind, data)

    def count_dropped(self, source: str) -> None:
        self._dropped[source] += 1
        self._changed.notify()

    async def flush(self) -> None:
        """On a full disk, events are still kept in memory."""
        with suppress(JournalError):
            await self._journal.flush()

    def acknowledge(self, seq: int) -> None:
        while self._waiting and self._waiting[0].seq <= min(seq, self._sent):
            event = self._waiting.popleft()
            self._used[event.source] -= weight(event.data)
        self._journal.forget_events(min(seq, self._sent))
        self._changed.notify()

    async def until_delivered(self) -> None:
        self.tally()
        while self._waiting:
            await self._changed.wait()

    async def deliver(self, send: Callable[[bytes], None]) -> None:
        """Serve one connection, until cancelled."""
        while True:
            while not self._waiting:
                await self._changed.wait()
            await self.flush()
            if batch := self._next_batch():
                self._sent = max(self._sent, batch[-1].seq)
                lines = (splice({"seq": e.seq, "type": e.kind, "at": e.at}, data=e.data) for e in batch)
                head = {"type": frames.Events.type, "origin": batch[0].origin, "now": _now_ms()}
                send(splice(head, events=b"[%s]" % b",".join(lines)))
                while self._waiting and self._waiting[0].seq <= batch[-1].seq:
                    await self._changed.wait()

    async def serve(self) -> None:
        while True:
            while not self._dropped:
                await self._changed.wait()
            await trio.sleep(_TALLY_EVERY_S)
            self.tally()

    def tally(self) -> None:
        """Make events of the counts. One that has never been sent is added to, so that they too stay few."""
        for source, count in self._dropped.items():
            event, earlier = self._tallies.get(source, (None, 0))
            if event and event.seq > self._sent:
                event.data = encode({"source": source, "count": earlier + count})
                self._journal.keep_event(*astuple(event))
                self._tallies[source] = event, earlier + count
            else:
                if event is None:
                    log.warning("%s emits more events than can be taken; see the event %s", source, DROPPED)
                data = encode({"source": source, "count": count})
                self._tallies[source] = self._append(source, DROPPED, data), count
        self._dropped.clear()

    def _append(self, source: str, kind: str, data: bytes) -> _Event:
        event = _Event(next(self._numbers), self._origin, source, kind, _now_ms(), data)
        self._waiting.append(event)
        self._used[source] += weight(data)
        self._journal.keep_event(*astuple(event))
        self._changed.notify()
        return event

    def _next_batch(self) -> list[_Event]:
        batch: list[_Event] = []
        room = _MESSAGE_WEIGHT
        for event in self._waiting:
            if (room := room - weight(event.data)) < 0 or event.origin != self._waiting[0].origin:
                break
            batch.append(event)
        return batch
