"""The page of events."""

from typing import Annotated

from pydantic import BeforeValidator, Field
from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import Tag, decode

from .._events.log import TypeGlob
from .._events.views import data_of, time_of
from .._store import Row
from .render import page
from .visit import PAGE_ROWS, Paged, query, visit_of


class _Events(Paged):
    type: Annotated[
        list[TypeGlob], Field(max_length=64), BeforeValidator(lambda text: text.replace(",", " ").split())
    ] = []
    agent: Tag | None = None


def _shown(row: Row) -> Row:
    """Only the server's own events get links and statuses, whatever a plugin's data may look like."""
    is_ours = row["data"] is None
    data = data_of(row) if is_ours else decode(row["data"])
    return {**row, "is_ours": is_ours, "data": data, "time": time_of(row)}


async def listing(request: Request) -> Response:
    visit, wanted = visit_of(request), query(request, _Events)
    found, next_cursor = await visit.node.events.latest(
        visit.caller, wanted.type, PAGE_ROWS, agent=wanted.agent, before=wanted.cursor
    )
    return await page(request, "events.html", events=[*map(_shown, found)], next_cursor=next_cursor)
