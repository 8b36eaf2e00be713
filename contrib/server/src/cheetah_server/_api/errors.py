"""Every refusal is ``{"error": {"code", "message"}}`` with a status that follows from its code."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from cheetah_core.protocol import CheetahError, Refused, Unreachable, encode, shorten

STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "agent_not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "name_taken": 409,
    "progress_dropped": 410,
    "cursor_expired": 410,
    "too_large": 413,
    "queue_full": 429,
}


def error_response(error: CheetahError) -> Response:
    status = 503 if isinstance(error, Unreachable) else STATUSES.get(error.code, 400)
    message = error.message.encode(errors="backslashreplace").decode()
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return Response(
        encode({"error": {"code": error.code, "message": message}}), status, headers, "application/json"
    )


def _translate(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        faults = [
            f"{shorten('.'.join(map(str, fault['loc'][1:])), 100) or 'the body'}: "
            + shorten(fault["msg"].removeprefix("Value error, "), 300)
            for fault in error.errors()[:3]
        ]
        error = Refused("invalid_request", "; ".join(faults))
    elif isinstance(error, HTTPException):
        code = {404: "not_found", 405: "method_not_allowed"}.get(error.status_code, "invalid_request")
        error = Refused(code, f"{request.method} {shorten(request.scope['path'], 100)}: {error.detail}")
    elif isinstance(error, ClientDisconnect):
        error = Refused("invalid_request", "the request was cut short")
    elif not isinstance(error, CheetahError):
        error = Unreachable("the server failed; its log has the traceback", "internal_error")
    return error_response(error)


def install(app: FastAPI) -> None:
    for kind in (CheetahError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _translate)
