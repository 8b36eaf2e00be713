"""The pages of tokens and of parsers."""

from starlette.requests import Request
from starlette.responses import Response

from .render import page
from .visit import one_page, visit_of


async def tokens(request: Request) -> Response:
    visit = visit_of(request)
    visit.caller.require("admin", "listing tokens")
    live = sorted(await visit.node.tokens.listing(), key=lambda token: (token["created_at"], token["id"]))
    shown, next_cursor = one_page(request, live[::-1])
    return await page(request, "tokens.html", tokens=shown, next_cursor=next_cursor)


async def parsers(request: Request) -> Response:
    shown, next_cursor = one_page(request, await visit_of(request).node.parsers.listing())
    return await page(request, "parsers.html", parsers=shown, next_cursor=next_cursor)
