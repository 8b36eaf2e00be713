"""Answers in JSON, and streamed ones."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any, TypeVar

from starlette.background import BackgroundTask
from starlette.responses import Response, StreamingResponse

from .._access import visibility
from .._access.caller import Caller
from .._json import quick_json
from .._node import Node
from .._store import Row

F = TypeVar("F")


def answers(shape: str | None, *, takes_bytes: bool = False) -> Callable[[F], F]:
    """Tell OpenAPI what a route answers with: the name of a type in `shapes`, ``bytes``, ``text`` or None.

    Unlike FastAPI's ``response_model``, it costs nothing at start-up or for each answer.
    """

    def mark(route: F) -> F:
        vars(route).update(answer=shape, takes_bytes=takes_bytes)
        return route

    return mark


def json_response(value: Any, status: int = 200) -> Response:
    return Response(
        value if isinstance(value, bytes) else quick_json(value), status, media_type="application/json"
    )


async def after_waiting(node: Node, caller: Caller, wait_ms: int, value: Any) -> Response:
    """Answer a long poll, unless its token was revoked meanwhile."""
    if wait_ms:
        await node.tokens.caller(caller.token_id)
    return json_response(value)


async def blob_response(
    node: Node,
    blob: Row,
    *,
    around: tuple[bytes, bytes] = (b"", b""),
    media_type: str = "application/octet-stream",
    then: BackgroundTask | None = None,
    masked: bool = False,
) -> Response:
    source = node.blobs.objects.get(blob["location"])
    source = visibility.shown_stream(source) if masked else source
    first = await anext(source, b"")  # While a failure can still be an error response.

    async def chunks() -> AsyncIterator[bytes]:
        async with aclosing(source):
            yield around[0] + first
            async for chunk in source:
                yield chunk
            yield around[1]

    headers = {"X-Content-Type-Options": "nosniff"}
    if not masked:
        headers["Content-Length"] = str(blob["size"] + sum(map(len, around)))
    return StreamingResponse(chunks(), headers=headers, media_type=media_type, background=then)
