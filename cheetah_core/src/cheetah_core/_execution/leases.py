"""Exclusive, first-come-first-served leases on targets.

Joining a line never waits, so the order of joining is the order of service. A lease held across
commands keeps the front of its target's line, and has a line of its own for the commands under it.
"""

import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import trio

from ..protocol import ActionError, TargetId

TargetKey = tuple[str, TargetId]


class Place:
    """A place in a `Line`. Whoever has it must leave, whether or not their turn came."""

    def __init__(self, line: "Line", owner: str, on_lost: Callable[[str], None] | None) -> None:
        self.line = line
        self.owner = owner
        self.on_lost = on_lost
        self.turn = trio.Event()

    async def wait(self) -> None:
        if not self.turn.is_set():
            await self.turn.wait()

    def leave(self) -> None:
        self.line.remove(self)


class Line:
    """A queue in which only the first has its turn."""

    def __init__(self, on_empty: Callable[[], object] = lambda: None) -> None:
        self.places: dict[Place, None] = {}
        self._on_empty = on_empty

    @property
    def front(self) -> Place:
        return next(iter(self.places))

    def join(self, owner: str = "", on_lost: Callable[[str], None] | None = None) -> Place:
        place = Place(self, owner, on_lost)
        self.places[place] = None
        self.front.turn.set()
        return place

    def remove(self, place: Place) -> None:
        if place in self.places:
            del self.places[place]
            if self.places:
                self.front.turn.set()
            else:
                self._on_empty()


@dataclass
class HeldLease:
    """A lease that outlives the command that took it."""

    key: TargetKey
    fence: int
    token: str
    line: Line = field(default_factory=Line)
    lifetime: trio.CancelScope = field(default_factory=trio.CancelScope)


class Leases:
    """Every lease of one agent."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._lines: dict[TargetKey, Line] = {}
        self._held: dict[str, HeldLease] = {}
        self._fences = itertools.count(1)

    def join(self, key: TargetKey, owner: str, on_lost: Callable[[str], None]) -> Place:
        if key not in self._lines:
            self._lines[key] = Line(lambda: self._lines.pop(key))
        return self._lines[key].join(owner, on_lost)

    def held(self, token: str) -> HeldLease:
        if token not in self._held:
            raise ActionError("lease_lost", "the lease has expired or was released; acquire it again")
        return self._held[token]

    def hold(self, key: TargetKey, place: Place, ttl_s: float) -> HeldLease:
        """Take over ``place``, whose turn it is, until the lease is released or its time runs out."""
        fence = next(self._fences)
        lease = HeldLease(key, fence, f"{fence}-{os.urandom(12).hex()}")
        self._held[lease.token] = lease
        place.owner, place.on_lost = f"lease {fence}", lambda reason: self._lose(lease, reason)
        self.renew(lease.token, ttl_s)
        self._nursery.start_soon(self._keep, lease, place)
        return lease

    def renew(self, token: str, ttl_s: float) -> None:
        self.held(token).lifetime.deadline = trio.current_time() + ttl_s

    def release(self, token: str) -> None:
        """End a held lease. Commands already under it finish first."""
        self.held(token).lifetime.cancel()
        del self._held[token]

    def revoke(self, key: TargetKey, reason: str, spare: str | None) -> None:
        for lease in [lease for lease in self._held.values() if lease.key == key]:
            self._lose(lease, reason, spare)
            return
        if key in self._lines and (holder := self._lines[key].front).owner != spare and holder.on_lost:
            holder.on_lost(reason)

    def state(self) -> list[dict[str, Any]]:
        return [
            {"target": {kind: target_id}, "holder": line.front.owner, "waiting": len(line.places) - 1}
            for (kind, target_id), line in self._lines.items()
        ]

    def _lose(self, lease: HeldLease, reason: str, spare: str | None = None) -> None:
        self._held.pop(lease.token, None)
        lease.lifetime.cancel()
        for place in list(lease.line.places):
            if place.on_lost and place.owner != spare:
                place.on_lost(reason)

    async def _keep(self, lease: HeldLease, place: Place) -> None:
        with lease.lifetime:
            await trio.sleep_forever()
        if lease.token in self._held:
            self._lose(lease, "the lease was not renewed in time")
        # The target passes on only once every command under the lease has stopped.
        await lease.line.join().wait()
        place.leave()
