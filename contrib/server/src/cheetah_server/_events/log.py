"""Reading events. Whoever resumes by cursor misses none and sees none twice, or is told that the cursor has expired."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import Field

from cheetah_core.protocol import Refused

from .._access.caller import Caller
from .._store import Database, Row, events
from .._store.events import Mark
from .horizon import Horizon
from .views import is_visible

NOW = "now"

TypeGlob = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:*?\[\]!-]{1,128}$")]

_CURSOR = re.compile(r"([0-9a-f]{8})-([0-9a-f]{1,13})-([0-9a-f]{1,13})")
_LEAST_READ = 200
_STRETCH = 20_000
_PATIENCE_S = 0.12


def _expired() -> Refused:
    return Refused(
        "cursor_expired",
        "events after that cursor are no longer kept, or the server was restored from a backup; "
        "start again without one, from the oldest that is kept",
    )


@dataclass(frozen=True)
class EventLog:
    id: str
    realm: str
    database: Database
    horizon: Horizon

    def cursor(self, seq: int, at: int) -> str:
        """The time tells a number from the same one in a database that was rolled back by other means."""
        return f"{self.id}-{seq:x}-{at:x}"

    async def page(
        self, caller: Caller, after: str | None, types: Sequence[str], limit: int, timeout_s: float
    ) -> tuple[list[Row], str]:
        """The next events, and the cursor to go on from. There are fewer than ``limit`` only at the log's end."""
        deadline = asyncio.get_running_loop().time() + timeout_s
        mark = await self._locate(after)
        last = mark if after == NOW else await self.horizon.look(mark)
        shown: list[Row] = []
        while True:
            while mark < last:
                found, has_more = await self._read(caller, mark.seq, last.seq, types, limit)
                for row in found:
                    if row["type"] == events.STUMP and (after or shown):
                        raise _expired()
                    mark = Mark(row["seq"], row["at"])
                    if self._is_wanted(row, caller, types):
                        shown.append(row)
                        if len(shown) == limit:
                            return shown, self.cursor(*mark)
                mark = mark if has_more else last
            if shown or not timeout_s:
                return shown, self.cursor(*mark)
            try:
                async with asyncio.timeout_at(deadline):
                    last = await self.horizon.beyond(mark)
            except TimeoutError:
                timeout_s = 0

    async def latest(
        self,
        caller: Caller,
        types: Sequence[str],
        limit: int,
        *,
        agent: str | None,
        before: int | None = None,
    ) -> tuple[list[Row], int | None]:
        """Newest first, for a person to look through, and the next ``before``. It stops short if that takes long."""
        clock = asyncio.get_running_loop().time
        deadline, oldest = clock() + _PATIENCE_S, (await self.database.read(events.oldest)).seq
        last = (await self.horizon.look()).seq if before is None else before - 1
        shown: list[Row] = []
        while last > oldest:
            after = max(last - _STRETCH, oldest)
            found, has_more = await self._read(
                caller, after, last, types, limit, agent=agent, newest_first=True
            )
            shown += (row for row in found if self._is_wanted(row, caller, types))
            if len(shown) > limit:
                return shown[:limit], shown[limit - 1]["seq"]
            last = found[-1]["seq"] - 1 if has_more else after
            if last > oldest and clock() > deadline:
                return shown, last + 1
        return shown, None

    async def _locate(self, cursor: str | None) -> Mark:
        if cursor is None:
            return await self.database.read(events.oldest)
        if cursor == NOW:
            return await self.horizon.look()
        if not (parts := _CURSOR.fullmatch(cursor)):
            raise Refused("invalid_request", f"after: {cursor[:100]!r} is not an event's cursor, or {NOW!r}")
        mark = Mark(int(parts[2], 16), int(parts[3], 16))
        if parts[1] != self.id or not (mark == events.START or await self.database.read(events.has, *mark)):
            raise _expired()
        return mark

    async def _read(
        self, caller: Caller, after: int, last: int, types: Sequence[str], limit: int, **options: Any
    ) -> tuple[list[Row], bool]:
        """Rows that may be wanted, and whether more lie between those numbers."""
        limit = max(limit, _LEAST_READ)
        found = await self.database.read(
            events.between,
            after,
            last,
            caller=caller.confined_to,
            prefixes=[re.split(r"[*?\[]", glob)[0] for glob in types],
            limit=limit,
            **options,
        )
        return found, len(found) == limit

    def _is_wanted(self, row: Row, caller: Caller, types: Sequence[str]) -> bool:
        is_asked_for = not types or any(fnmatchcase(row["type"], glob) for glob in types)
        return row["type"] != events.STUMP and is_asked_for and is_visible(row, caller, self.realm)
