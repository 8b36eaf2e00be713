"""What a route is given: who is asking, checked arguments, and a bounded JSON body."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.routing import APIRoute
from starlette.requests import HTTPConnection
from starlette.responses import Response

from cheetah_core.protocol import MAX_MESSAGE_BYTES, Refused, decode

from .._access.caller import Caller
from .._node import Node
from .._store import Row


async def _node(connection: HTTPConnection) -> Node:
    node: Node = connection.state.node
    return node


async def _identity(connection: HTTPConnection) -> Any:
    return connection.state.identity


ThisNode = Annotated[Node, Depends(_node)]
TheCaller = Annotated[Caller, Depends(_identity)]
TheHolder = Annotated[Row, Depends(_identity)]  # An agent or a join string, by the route's path.
Name = Annotated[str, Path(pattern=r"^[^\x00-\x1f]{1,256}$", description="Which one.")]
WaitMs = Annotated[int, Query(ge=0, le=3_600_000, description="How long to wait for news.")]
Limit = Annotated[int, Query(ge=1, le=1000, description="The most to return.")]
Cursor = Annotated[int | None, Query(ge=0, lt=2**53, description="The last page's `next_cursor`.")]


class _Parsed(Request):
    """A request whose body has been read within the limits, and is JSON whatever its Content-Type says."""

    def __init__(self, request: Request, body: bytes) -> None:
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        super().__init__({**request.scope, "headers": [*headers, (b"content-type", b"application/json")]})
        self._raw = body
        self._value = decode(body.decode("utf-8-sig", "surrogateescape"), unique=True) if body else None

    async def body(self) -> bytes:
        return self._raw

    async def json(self) -> Any:
        return self._value


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            body = bytearray()
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_MESSAGE_BYTES:
                    raise Refused(
                        "too_large", f"the request is over the limit of {MAX_MESSAGE_BYTES:,} bytes"
                    )
            return await handle(_Parsed(request, bytes(body)))

        return handle if self.body_field is None else bounded


def new_router(tag: str) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_Route)
