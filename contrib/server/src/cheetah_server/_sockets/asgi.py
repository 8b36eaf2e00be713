"""A WebSocket of the web server, as the protocol needs it."""

from contextlib import suppress

from starlette.types import Receive, Send

from .._delivery.wire import Closed

_GONE = (OSError, RuntimeError)  # How sending fails once either side has closed.


class AsgiSocket:
    """Answers in the kind of frame, text or binary, that it was last spoken to in."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._text = self._has_left = False

    async def accept(self) -> None:
        await self._receive()
        await self._send({"type": "websocket.accept"})

    async def receive(self) -> bytes:
        if self._has_left or (message := await self._receive())["type"] != "websocket.receive":
            self._has_left = True
            raise Closed
        self._text = message.get("bytes") is None
        return bytes(message["text"].encode() if self._text else message["bytes"])

    async def send(self, frame: bytes) -> None:
        content = {"text": frame.decode()} if self._text else {"bytes": frame}
        try:
            await self._send({"type": "websocket.send", **content})
        except _GONE:
            raise Closed from None

    async def close(self, code: int = 1000, reason: str = "") -> None:
        with suppress(*_GONE):
            await self._send({"type": "websocket.close", "code": code, "reason": reason})
