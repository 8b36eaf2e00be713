"""A WebSocket of the web framework, as the protocol needs it."""

from contextlib import suppress

from fastapi import WebSocket, WebSocketDisconnect

from .._delivery.wire import Closed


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

    async def close(self, code: int = 1000, reason: str = "") -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._websocket.close(code, reason)
