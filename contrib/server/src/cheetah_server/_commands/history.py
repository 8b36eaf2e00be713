"""Reading history."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from cheetah_core.protocol import CommandId, Status, Tag, decode, gist

from .._access import visibility
from .._access.caller import Caller
from .._protocol1 import traits_of
from .._store import Database, Row, commands
from . import records

_Time = Annotated[int, Field(ge=0, lt=2**53, description="Milliseconds since 1970.")]


class HistoryQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: Tag | None = None
    action: Tag | None = None
    status: Status | None = None
    caller: Tag | None = None
    tag: Tag | None = None
    job: CommandId | None = None
    dom: bool = Field(default=False, description="Only commands that asked for the DOM.")
    captured: bool = Field(default=False, description="Only commands that asked for any evidence.")
    since: _Time | None = None
    until: _Time | None = None
    limit: int = Field(default=50, ge=1, le=1000)
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,16}-[0-9]{1,16}$")] | None = None


def _listed(row: Row, caller: Caller) -> Row:
    shown = None if visibility.is_withheld(row, caller) else visibility.shown_part("params", row, caller)
    params = decode(shown) if shown else None
    return {**records.summary(row, caller), "params": params, "gist": gist(params, traits_of(row))}


async def page_of_history(database: Database, caller: Caller, query: HistoryQuery) -> dict[str, Any]:
    equal = [(name, getattr(query, name)) for name in ("agent", "action", "status", "caller")]
    equal += [("job_id", query.job), ("caller", caller.confined_to)]
    found = await database.read(
        commands.history,
        [(name, value) for name, value in equal if value is not None],
        tag=query.tag,
        wants_dom=query.dom,
        captured=query.captured,
        since=query.since,
        until=query.until,
        before=[int(part) for part in query.cursor.split("-")] if query.cursor else None,
        limit=query.limit + 1,
    )
    shown = found[: query.limit]
    return {
        "commands": [_listed(row, caller) for row in shown],
        "next_cursor": f"{shown[-1]['created_at']}-{shown[-1]['seq']}" if len(found) > len(shown) else None,
    }
