"""Following a command's progress, which for a program is its output."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass

from cheetah_core.protocol import FINAL, Refused, encode
from cheetah_core.protocol.streams import Piece, as_events

from .._access import visibility
from .._access.caller import Caller
from .._cluster.signals import Signals
from .._store import Connection, Database, Row, commands, progress
from .._streams.following import Following
from .commands import visible

_POLL_S = 2
_OUTPUT_BYTES = 384 * 1024  # As JSON it may take six times that.

# The events after a cursor, the new cursor, and whether they are the last.
Page = tuple[list[bytes], int, bool]


def progress_fields(events: list[bytes], cursor: int, done: bool) -> bytes:
    return b'"events":[%s],"after":%d,"done":%s' % (b",".join(events), cursor, b"true" if done else b"false")


@dataclass(frozen=True)
class Progress:
    database: Database
    signals: Signals
    following: Following

    async def page(self, caller: Caller, command_id: str, after: int, timeout_s: float) -> Page:
        def read(connection: Connection) -> tuple[Row, Page]:
            # The status first: events are committed before the result, so a final one means that all are in.
            row = visible(commands.standing(connection, command_id), caller, command_id)
            visibility.require_content(row, caller, "its progress")
            if row["progress_dropped"]:
                raise Refused("progress_dropped", "the command's progress is no longer kept; see its record")
            events, cursor, are_newest = progress.page(connection, command_id, after)
            shown = [visibility.shown(event, row, caller) for event in events]
            return {**row, "id": command_id}, (shown, cursor, are_newest and row["status"] in FINAL)

        clock = asyncio.get_running_loop().time
        deadline = clock() + timeout_s
        while True:
            with (
                self.signals.listen("progress", command_id) as more,
                self.signals.listen("command", command_id) as ended,
            ):
                row, (events, cursor, done) = await self.database.read(read)
                if (row["traits"] or {}).get("output_as_progress") and not row["options"].get("pass_output"):
                    return await self._output(row, caller, after, deadline - clock())
                if events or done or clock() >= deadline:
                    return events, cursor, done
                pause_s = min(_POLL_S, deadline - clock())
                await asyncio.wait([more, ended], timeout=pause_s, return_when=asyncio.FIRST_COMPLETED)

    async def _output(self, row: Row, caller: Caller, after: int, timeout_s: float) -> Page:
        offset, pieces = max(after, 0), list[Piece]()
        with suppress(TimeoutError):
            async with (
                aclosing(self.following.shown(row, caller, offset, wait=timeout_s > 0)) as batches,
                asyncio.timeout(timeout_s if timeout_s > 0 else None),
            ):
                async for batch in batches:
                    limit = offset + _OUTPUT_BYTES
                    pieces += [
                        p._replace(data=p.data[: limit - p.offset]) for p in batch.pieces if p.offset < limit
                    ]
                    done = batch.is_last and not (batch.pieces and batch.pieces[-1].end > limit)
                    events, waiting = as_events(pieces, are_last=done)
                    if events or done:
                        return [*map(encode, events)], pieces[-1].end - waiting if pieces else after, done
        return [], after, False
