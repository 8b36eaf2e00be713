"""The web framework's errors, as our refusals."""

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response

from cheetah_core.protocol import CheetahError, Refused, Unreachable, shorten

from .._refusals import error_response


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
