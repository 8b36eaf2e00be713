"""The page of history."""

from typing import get_args

from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import Status, validate

from .._commands.history import HistoryQuery, page_of_history
from .period import Period
from .render import page
from .visit import PAGE_ROWS, fields_of, query, visit_of

_STATUSES = [status for part in get_args(Status) for status in get_args(part)]


async def listing(request: Request) -> Response:
    visit, period = visit_of(request), query(request, Period)
    asked = fields_of(request, HistoryQuery) | period.bounds(visit.node.database.now())
    wanted = validate(HistoryQuery, asked | {"limit": PAGE_ROWS})
    found = await page_of_history(visit.node.database, visit.caller, wanted)
    ran_out = found["next_cursor"] and len(found["commands"]) < PAGE_ROWS
    return await page(
        request,
        "history.html",
        **found,
        searched_to=min(int(found["next_cursor"].partition("-")[0]), 2**45) if ran_out else None,
        wanted=wanted,
        statuses=_STATUSES,
        period=period.fields(),
    )
