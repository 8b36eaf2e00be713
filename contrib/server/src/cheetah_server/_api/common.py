"""What the routes share: who is asking, bounded JSON bodies, and streamed answers."""

from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request, WebSocket, WebSocketDisconnect
from fastapi.routing import APIRoute
from starlette.background import BackgroundTask
from starlette.requests import HTTPConnection
from starlette.responses import Response, StreamingResponse

from cheetah_core.protocol import MAX_MESSAGE_BYTES, Refused, decode, encode

from .. import _visibility
from .._access import Caller, caller_by_id
from .._node import Node
from .._store.tables import Row
from .._wire import Closed


async def _node(connection: HTTPConnection) -> Node:
    node: Node = connection.app.state.node
    return node


async def _identity(connection: HTTPConnection) -> Any:
    return connection.state.identity


ThisNode = Annotated[Node, Depends(_node)]
TheCaller = Annotated[Caller, Depends(_identity)]
TheHolder = Annotated[Row, Depends(_identity)]  # An agent or a join string, by the route's path.
Name = Annotated[str, Path(pattern=r"^[^\x00-\x1f]{1,256}$")]
WaitMs = Annotated[int, Query(ge=0, le=3_600_000, description="How long to wait for news.")]
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[int | None, Query(ge=0, lt=2**53)]


class _Parsed(Request):
    """A request whose body has been read within the limits, and is JSON whatever its Content-Type says."""

    def __init__(self, request: Request, body: bytes) -> None:
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        super().__init__({**request.scope, "headers": [*headers, (b"content-type", b"application/json")]})
        self._raw = body
        self._value = decode(body.removeprefix(b"\xef\xbb\xbf")) if body else None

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


def json_response(value: Any, status: int = 200) -> Response:
    return Response(
        value if isinstance(value, bytes) else encode(value), status, media_type="application/json"
    )


async def after_waiting(node: Node, caller: Caller, wait_ms: int, value: Any) -> Response:
    """Answer a long poll, unless its token was revoked meanwhile."""
    if wait_ms:
        await node.database.read(caller_by_id, caller.token_id, node.database.now())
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
    source = _visibility.shown_stream(source) if masked else source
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


class StarletteSocket:
    """Answers in the kind of frame, text or binary, that it was last spoken to in."""

    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket
        self._text = False

    async def receive(self) -> bytes:
        message = await self._websocket.receive()
        if message["type"] != "websocket.receive":
            raise Closed
        self._text = message.get("bytes") is None
        return bytes(message["text"].encode() if self._text else message["bytes"])

    async def send(self, frame: bytes) -> None:
        try:
            await (
                self._websocket.send_text(frame.decode()) if self._text else self._websocket.send_bytes(frame)
            )
        except (WebSocketDisconnect, RuntimeError):
            raise Closed from None
