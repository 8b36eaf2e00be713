"""Reading history."""

from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from cheetah_core.protocol import CommandId, Status, Tag, decode

from . import _records, _visibility
from ._access import Caller
from ._node import Node
from ._store.tables import Row, commands, job_steps, tags

_LISTED_PARAMS_BYTES = 4096

c = commands.c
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
    since: _Time | None = None
    until: _Time | None = None
    limit: int = Field(default=50, ge=1, le=1000)
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,16}-[0-9]{1,16}$")] | None = None


def _if_short(params: sa.ColumnElement[bytes]) -> sa.ColumnElement[bytes]:
    return sa.case((sa.func.length(params) <= _LISTED_PARAMS_BYTES, params))


def _listed_params(row: Row, caller: Caller) -> Any:
    shown = None if _visibility.is_withheld(row, caller) else _visibility.shown_part("params", row, caller)
    return shown and decode(shown)


async def page(node: Node, caller: Caller, query: HistoryQuery) -> dict[str, Any]:
    """Newest first. Each filter has an index in this order, so a page costs the same at any depth."""
    shared = sa.select(_if_short(job_steps.c.params)).where(job_steps.c.key == c.step_key).scalar_subquery()
    params = sa.case((c.step_key.is_(None), _if_short(c.params)), else_=shared).label("params")
    select = sa.select(*_records.SUMMARY_COLUMNS, params)
    order = commands
    if query.tag is not None:
        order = tags
        select = select.select_from(tags.join(commands, c.seq == tags.c.seq)).where(tags.c.tag == query.tag)
    equal = {
        "agent": query.agent,
        "action": query.action,
        "status": query.status,
        "caller": query.caller,
        "job_id": query.job,
    }
    select = select.where(*(c[name] == value for name, value in equal.items() if value is not None))
    if caller.scoped:
        select = select.where(c.caller == caller.name)
    if query.dom:
        select = select.where(c.wants_dom)
    if query.since is not None:
        select = select.where(order.c.created_at >= query.since)
    if query.until is not None:
        select = select.where(order.c.created_at < query.until)
    if query.cursor:
        last = [sa.literal(int(part), sa.BigInteger) for part in query.cursor.split("-")]
        select = select.where(sa.tuple_(order.c.created_at, order.c.seq) < sa.tuple_(*last))
    select = select.order_by(order.c.created_at.desc(), order.c.seq.desc()).limit(query.limit + 1)
    found = await node.database.select(select)
    shown = found[: query.limit]
    return {
        "commands": [
            {**_records.summary(row, caller), "params": _listed_params(row, caller)} for row in shown
        ],
        "next_cursor": f"{shown[-1]['created_at']}-{shown[-1]['seq']}" if len(found) > len(shown) else None,
    }
