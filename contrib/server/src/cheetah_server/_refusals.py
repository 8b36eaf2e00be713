"""Every refusal is ``{"error": {"code", "message"}}`` with a status that follows from its code."""

from starlette.responses import Response

from cheetah_core.protocol import CheetahError, Unreachable, encode

STATUSES = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "agent_not_found": 404,
    "method_not_allowed": 405,
    "conflict": 409,
    "name_taken": 409,
    "agent_too_old": 409,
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
