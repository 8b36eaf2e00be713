"""Keeps commands for one target in the order that they came, while their checks take unequal times.

A command waits only for earlier ones that may mean the same target. So nothing waits in a circle, and a
slow guard holds up no other target.
"""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field

import trio

from ..protocol import TargetId
from .leases import Line, Place


@dataclass(eq=False)
class Arrival:
    """A command that has yet to join the line for its lease. ``target_id`` is None for the default target."""

    kind: str
    target_id: TargetId | None
    lease: str | None
    number: int
    place: Place
    left: trio.Event = field(default_factory=trio.Event)


class Arrivals:
    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._lines: dict[Hashable, Line] = {}
        self._by_place: dict[Place, Arrival] = {}
        self._defaults: dict[str, TargetId] = {}  # What each kind's default target last turned out to be.

    def join(self, kind: str, target_id: TargetId | None, lease: str | None) -> Arrival:
        key = kind, target_id, lease
        if key not in self._lines:
            self._lines[key] = Line(lambda: self._lines.pop(key))
        arrival = Arrival(kind, target_id, lease, next(self._numbers), self._lines[key].join())
        self._by_place[arrival.place] = arrival
        return arrival

    def leave(self, arrival: Arrival) -> None:
        self._by_place.pop(arrival.place, None)
        arrival.place.leave()
        arrival.left.set()

    async def after_aliases(self, arrival: Arrival, target_id: TargetId) -> None:
        """Wait for earlier commands that name the target the other way: by its id, or as the default."""
        kind, is_default = arrival.kind, arrival.target_id is None
        if is_default:
            self._defaults[kind] = target_id
        while is_default or self._defaults.get(kind, target_id) == target_id:
            line = self._lines.get((kind, target_id if is_default else None, arrival.lease))
            if line is None or (ahead := self._by_place[line.front]).number > arrival.number:
                return
            await ahead.left.wait()
