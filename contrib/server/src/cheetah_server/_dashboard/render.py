"""Every response of the dashboard, with the headers that confine it."""

import base64
import hashlib
from functools import partial
from importlib.resources import files
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from cheetah_core.protocol import CheetahError, Refused
from cheetah_core.support import printable

from .._refusals import error_response
from .._store import commands
from . import text
from .visit import filters, link, own_page, visit_of

NO_SESSION = "there is no session"

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_STATIC = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
_STATIC_VERSION = hashlib.sha256(b"".join(_STATIC[name] for name in sorted(_STATIC))).hexdigest()[:12]

# Without a session no file can be fetched, so the pages that refuse carry their own style.
_DOOR_STYLE = (files(__package__) / "static" / "base.css").read_text("utf-8")
_DOOR_STYLE_HASH = base64.b64encode(hashlib.sha256(_DOOR_STYLE.encode()).digest()).decode()

_CLOSED = "default-src 'none'; base-uri 'none'; frame-ancestors 'none'"
_DOOR_POLICY = f"{_CLOSED}; form-action 'self'; style-src 'sha256-{_DOOR_STYLE_HASH}'; img-src data:"
_PAGE_POLICY = (
    f"{_CLOSED}; form-action 'self'; style-src 'self'; img-src 'self'; script-src 'self'; "
    "connect-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_INERT_POLICY = f"{_CLOSED}; form-action 'none'; sandbox"
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With no-referrer, a form's Origin would be null.
    "X-Content-Type-Options": "nosniff",
}
_TITLES = {400: "That request has a fault", 403: "Not allowed", 404: "Not found", 409: "Too late for that"}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=text.visible,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= text.FILTERS
_templates.globals["static"] = lambda name: f"/ui/static/{name}?v={_STATIC_VERSION}"


def _confined(response: Response, policy: str = _INERT_POLICY) -> Response:
    response.headers.update({**_HEADERS, "Content-Security-Policy": policy})
    return response


def redirect(address: str) -> Response:
    return _confined(RedirectResponse(address, 303))


def image(data: bytes) -> Response:
    return _confined(Response(data, media_type="image/png"))


def download(response: Response, filename: str) -> Response:
    """The name may be an agent's."""
    spelt = quote(printable(filename)[-200:], safe="")
    response.headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{spelt}"
    return _confined(response)


async def static(request: Request) -> Response:
    if (name := request.path_params["name"]) not in _STATIC:
        raise Refused("not_found", "there is no such file")
    response = _confined(Response(_STATIC[name], media_type=_MEDIA_TYPES[name.rpartition(".")[2]]))
    response.headers["Cache-Control"] = "private, max-age=86400"
    return response


def _html(request: Request, template: str, status: int, context: dict[str, Any]) -> Response:
    shared = {"visit": visit_of(request), "filters": filters(request), "link": partial(link, request)}
    body = _templates.get_template(template).render(shared | context)
    return _confined(HTMLResponse(body, status), _PAGE_POLICY)


async def page(request: Request, template: str, /, **context: Any) -> Response:
    visit = visit_of(request)
    held = await visit.node.database.read(commands.count_held, visit.caller.confined_to)
    return _html(request, template, 200, {"held": held, "now": visit.node.database.now(), **context})


def refusal(request: Request, error: CheetahError) -> Response:
    """The page for an error. For a missing or dead credential it is the sign-in form."""
    status = error_response(error).status_code
    context = {"title": _TITLES.get(status, "Something went wrong"), "message": error.message}
    if hasattr(request.state, "identity") and status != 401:
        return _html(request, "error.html", status, {"held": 0, **context})
    asked = own_page(link(request)) if request.method == "GET" else "/"
    body = _templates.get_template("door.html").render(
        context,
        message="" if error.message == NO_SESSION else error.message,
        signing_in=status == 401,
        style=Markup(_DOOR_STYLE),
        icon=base64.b64encode(_STATIC["icon.svg"]).decode(),
        next=getattr(request.state, "next", asked),
        # A strict cookie is left out when a link on another site is followed.
        followed_link=request.headers.get("sec-fetch-site") == "cross-site",
    )
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return _confined(HTMLResponse(body, status, headers), _DOOR_POLICY)
