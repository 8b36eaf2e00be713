"""The audit trail's page."""

from starlette.requests import Request
from starlette.responses import Response

from .._store import audit
from .render import page
from .visit import PAGE_ROWS, Paged, query, visit_of


async def listing(request: Request) -> Response:
    visit = visit_of(request)
    visit.caller.require("admin", "reading the audit trail")
    found = await visit.node.database.read(
        audit.page, limit=PAGE_ROWS + 1, before=query(request, Paged).cursor
    )
    events = found[:PAGE_ROWS]
    next_cursor = events[-1]["seq"] if len(found) > PAGE_ROWS else None
    return await page(request, "audit.html", events=events, next_cursor=next_cursor)
