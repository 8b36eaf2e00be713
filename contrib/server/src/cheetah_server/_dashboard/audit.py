"""The audit trail's page."""

from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import validate

from .._access.trail import AuditQuery, page_of_audit
from .._store import commands
from .period import Period
from .render import page
from .visit import PAGE_ROWS, fields_of, query, visit_of


async def listing(request: Request) -> Response:
    visit, period = visit_of(request), query(request, Period)
    database = visit.node.database
    asked = fields_of(request, AuditQuery) | period.bounds(database.now()) | {"limit": PAGE_ROWS}
    found = await page_of_audit(database, visit.caller, validate(AuditQuery, asked))
    ids = [entry["subject"] for entry in found["events"] if entry["event"].startswith("command.")]
    about = {row["id"]: row for row in await database.read(commands.summaries, ids)}
    return await page(request, "audit.html", **found, commands=about, period=period.fields())
