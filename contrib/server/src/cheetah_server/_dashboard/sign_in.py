"""A token is exchanged for a session, which holds no authority of its own.

Every request looks the token up again, so a session ends the moment that its token does.
"""

import hmac
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from cheetah_core.protocol import Refused

from .._access.caller import Caller
from .._node import Node
from .render import NO_SESSION, redirect
from .visit import Visit, own_page, visit_of

LOGIN = "/ui/login"

_SESSION_MS = 12 * 3_600_000
_MAX_FORM_BYTES = 16 * 1024


def _cookie(node: Node, request: Request) -> dict[str, Any]:
    host, public = request.headers["host"], urlsplit(node.public_url)
    # Behind a proxy that ends TLS, only the public address says that the browser has it. One may drop the port.
    if is_public := public.scheme == "https" and host in (public.netloc, public.hostname):
        host = public.netloc
    secure = is_public or request.scope["scheme"] == "https"
    # Browsers share cookies among a host's ports, so two servers there need two names.
    port = host.rpartition(":")[2]
    name = f"{'__Host-' if secure else ''}cheetah{f'-{port}' if port.isdecimal() else ''}"
    secure |= request.headers.get("origin", "").startswith("https:")  # The proxy may give a Host of its own.
    return {"key": name, "secure": secure, "httponly": True, "samesite": "strict"}


async def _read_form(request: Request) -> dict[str, str]:
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > _MAX_FORM_BYTES:
                raise Refused("forbidden", f"the form is over the limit of {_MAX_FORM_BYTES:,} bytes")
    except ClientDisconnect:
        raise Refused("forbidden", "the request was cut short") from None
    return dict(parse_qsl(body.decode(errors="replace")))


async def identify(node: Node, request: Request) -> Visit:
    """Raises `Refused` without a live session, or for a change that did not come from that session's page."""
    if (request.method, request.scope["path"]) == ("POST", LOGIN):
        form = await _read_form(request)
        request.state.next = own_page(form.get("next", ""))
        if not (secret := form.get("token", "").strip()):
            raise Refused("unauthorized", "a token is needed")
        caller = Caller.of(await node.tokens.find(secret, "caller"))
        return Visit(node, caller.require_more_than_metrics(), form)
    if not (secret := request.cookies.get(_cookie(node, request)["key"], "")):
        raise Refused("unauthorized", NO_SESSION)
    session = await node.tokens.find(secret, "session")
    caller = await node.tokens.caller(session["parent_id"])
    reading = request.method in ("GET", "HEAD")
    visit = Visit(node, caller, {} if reading else await _read_form(request), session["id"])
    if not reading and not hmac.compare_digest(visit.form.get("csrf", "").encode(), visit.csrf.encode()):
        raise Refused("forbidden", "the form is not from this session; reload the page and try again")
    return visit


async def login(request: Request) -> Response:
    visit = visit_of(request)
    response = redirect(own_page(visit.form.get("next", "")))
    if not visit.session_id:
        node, name = visit.node, visit.caller.name
        _, secret = await node.tokens.issue(
            name, "session", name, {}, _SESSION_MS, parent_id=visit.caller.token_id
        )
        response.set_cookie(value=secret, max_age=_SESSION_MS // 1000, **_cookie(node, request))
    return response


async def logout(request: Request) -> Response:
    visit = visit_of(request)
    await visit.node.tokens.revoke(visit.caller.name, visit.session_id)
    response = redirect("/")
    response.delete_cookie(**_cookie(visit.node, request))
    return response
