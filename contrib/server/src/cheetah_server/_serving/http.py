"""HTTP, with limits on what a connection may cost before it has made a whole request."""

import asyncio
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cheetah_core.protocol import encode

HEAD_S = 30
_HEAD_BYTES = 64 * 1024
_BODY_S = 120
_BODY_BYTES = 1024  # The least that must come in that time.
_LINGER_S = 1


class Limited(HttpToolsProtocol):
    """uvicorn's only limit is on silence between requests, and a single byte ends that one."""

    _timer: asyncio.TimerHandle | None = None
    _in_body = False
    _held_bytes = 0  # What the parser has taken of a head, or of a body's trailers.
    _body_bytes = 0  # Since the timer was set.

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(HEAD_S, self._head_overdue)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and self._speaks_http():
            room = len(data) if self._in_body else _HEAD_BYTES - self._held_bytes
            part, data = data[:room], data[room:]
            self._held_bytes += len(part)
            super().data_received(part)
            if self._held_bytes >= _HEAD_BYTES:
                message = f"a request's line and headers may take up to {_HEAD_BYTES // 1024} KiB"
                self._hang_up(431, "too_large", message)
        if self._timer is None and self._speaks_http():
            if not self._serving():  # That includes the rest of a body that was answered unread.
                self._timer = self.loop.call_later(HEAD_S, self._head_overdue)
            elif self._in_body:
                self._timer = self.loop.call_later(_BODY_S, self._body_overdue)

    def on_headers_complete(self) -> None:
        self._in_body, self._held_bytes = True, 0
        self._stop_timer()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        self._body_bytes += len(body)
        if self._body_bytes >= _BODY_BYTES and self._serving():
            self._stop_timer()
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._in_body, self._held_bytes = False, 0
        if self._serving():
            self._stop_timer()
        super().on_message_complete()

    def _speaks_http(self) -> bool:
        return self in self.connections and not self.transport.is_closing()  # A WebSocket has left them.

    def _serving(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._body_bytes = None, 0

    def _head_overdue(self) -> None:
        self._hang_up(408, "request_timeout", f"a request's line and headers must arrive within {HEAD_S:g} s")

    def _body_overdue(self) -> None:
        if self.flow.read_paused:  # The delay is the server's own.
            self._timer = self.loop.call_later(_BODY_S, self._body_overdue)
        else:
            message = f"a request's body must bring {_BODY_BYTES // 1024} KiB in each {_BODY_S:g} s"
            self._hang_up(408, "request_timeout", message)

    def _hang_up(self, status: int, code: str, message: str) -> None:
        if self.transport.is_closing():
            return
        # An answer needs a request, and one that has had none.
        if not self.cycle.response_started if self._in_body else self._held_bytes and not self._serving():
            body = encode({"error": {"code": code, "message": message}})
            head = (
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: application/json\r\n"
                f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.close()
        self.loop.call_later(_LINGER_S, self.transport.abort)  # Closing waits for the other side.
