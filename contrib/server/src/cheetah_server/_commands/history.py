"""Reading history."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from cheetah_core.protocol import CommandId, Status, Tag, decode, gist

from .._access import visibility
from .._access.caller import Caller
from .._protocol1 import traits_of
from .._store import Database, Row, commands
from . import records

_Time = Annotated[int, Field(ge=0, lt=2**53)]


class HistoryQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: Tag | None = Field(default=None, description="Only commands for this agent.")
    action: Tag | None = Field(default=None, description="Only commands for this action.")
    status: Status | None = Field(default=None, description="Only commands that have it.")
    caller: Tag | None = Field(default=None, description="Only commands from tokens of this name.")
    tag: Tag | None = Field(default=None, description="Only commands that have it.")
    job: CommandId | None = Field(default=None, description="Only the commands of this job.")
    dom: bool = Field(default=False, description="Only commands that asked for the DOM.")
    captured: bool = Field(default=False, description="Only commands that asked for any evidence.")
    since: _Time | None = Field(default=None, description="Only commands accepted at this time or later.")
    until: _Time | None = Field(default=None, description="Only commands accepted before this time.")
    limit: int = Field(default=50, ge=1, le=1000, description="The most to return.")
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,16}-[0-9]{1,16}$")] | None = Field(
        default=None, description="The last page's `next_cursor`."
    )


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
