"""The dashboard's routes. The gate has checked the session, and a POST's CSRF token, before any runs."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from cheetah_core.protocol import CheetahError, Refused, Unreachable

from . import (
    agents,
    approvals,
    audit,
    commands,
    events,
    files,
    history,
    jobs,
    output,
    registers,
    render,
    sign_in,
)

_ROUTES = (
    Route("/", agents.listing),
    Route("/ui/agents/{name}", agents.detail),
    Route("/ui/history", history.listing),
    Route("/ui/commands/{id}", commands.detail),
    Route("/ui/commands/{id}/record", commands.record),
    Route("/ui/commands/{id}/screenshot", commands.screenshot),
    Route("/ui/commands/{id}/dom", commands.dom),
    Route("/ui/commands/{id}/blobs/{sha256}", files.blob),
    Route("/ui/commands/{id}/output", output.whole),
    Route("/ui/commands/{id}/streams/{name}", output.stream),
    Route("/ui/commands/{id}/cancel", commands.cancel, methods=["POST"]),
    Route("/ui/commands/{id}/approve", approvals.confirm),
    Route("/ui/commands/{id}/approve", approvals.decide, methods=["POST"]),
    Route("/ui/commands/{id}/reject", approvals.decide, methods=["POST"]),
    Route("/ui/commands/{id}/reveal", approvals.reveal, methods=["POST"]),
    Route("/ui/jobs", jobs.listing),
    Route("/ui/jobs/{id}", jobs.detail),
    Route("/ui/jobs/{id}/steps/{number}", jobs.step),
    Route("/ui/jobs/{id}/cancel", jobs.cancel, methods=["POST"]),
    Route("/ui/jobs/{id}/approve", approvals.confirm),
    Route("/ui/jobs/{id}/approve", approvals.decide, methods=["POST"]),
    Route("/ui/jobs/{id}/reject", approvals.decide, methods=["POST"]),
    Route("/ui/jobs/{id}/reveal", approvals.reveal, methods=["POST"]),
    Route("/ui/approvals", approvals.listing),
    Route("/ui/events", events.listing),
    Route("/ui/parsers", registers.parsers),
    Route("/ui/tokens", registers.tokens),
    Route("/ui/audit", audit.listing),
    Route(sign_in.LOGIN, sign_in.login, methods=["GET", "POST"]),
    Route("/ui/logout", sign_in.logout, methods=["POST"]),
    Route("/ui/static/{name}", render.static),
)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = "method_not_allowed" if error.status_code == 405 else "not_found"
        error = Refused(code, "there is no page at this address")
    elif not isinstance(error, CheetahError):
        error = Unreachable("the server failed; its log has the traceback", "internal_error")
    return render.refusal(request, error)


app = Starlette(
    routes=_ROUTES, exception_handlers=dict.fromkeys((CheetahError, HTTPException, Exception), _explain)
)
app.router.redirect_slashes = False
