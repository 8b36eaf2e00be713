"""Hears a proxy that refuses an upload and hangs up while it is still being sent.

trio's TLS reads nothing once a write has failed. So the socket keeps that failure from it, the body ends early,
and httpx goes on to read the answer.
"""

from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

_hung_up = ContextVar("hung_up", default=False)  # A socket is written by the task whose request it carries.


async def outlast_hangup(event: str, info: dict[str, Any]) -> None:
    """httpx's ``trace`` extension, on trio."""
    if event == "connection.connect_tcp.complete":
        socket = info["return_value"].get_extra_info("socket")
        send = socket.send

        async def send_or_note(data: memoryview) -> int:
            try:
                return int(await send(data))
            except ConnectionError:
                _hung_up.set(True)
                return len(data)

        socket.send = send_or_note


class UntilHangup:
    """A body that ends when nobody takes it any more. No generator, since httpx would leave one unclosed."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        _hung_up.set(False)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if _hung_up.get():
            raise StopAsyncIteration
        return await anext(self._chunks)
