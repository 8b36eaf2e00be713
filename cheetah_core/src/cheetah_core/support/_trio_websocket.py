"""websockets on trio, reading as much as has arrived.

Left alone, it goes round the event loop for each 64 KiB, and once more for a lock at each read and write.
"""

from contextlib import suppress
from typing import Any

import trio
from websockets.trio.client import ClientConnection

from .waiting import QuickLock

_LEAST_BYTES = 64 * 1024
_MOST_BYTES = 1024 * 1024


class _Eager(trio.abc.Stream):
    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._is_busy = False

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        data = await self._stream.receive_some(max_bytes or (_MOST_BYTES if self._is_busy else _LEAST_BYTES))
        self._is_busy = len(data) >= _LEAST_BYTES // 2
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


class _Connection(ClientConnection):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.send_lock = QuickLock()  # type: ignore[assignment]

    def process_event(self, event: Any) -> None:
        # A send that fails closes the connection under the reading task, which would log that as a bug of its own.
        with suppress(EOFError):
            super().process_event(event)


def create_connection(
    nursery: trio.Nursery, stream: trio.abc.Stream, *args: Any, **options: Any
) -> ClientConnection:
    if isinstance(stream, trio.SSLStream):
        stream.transport_stream = _Eager(stream.transport_stream)
    return _Connection(nursery, _Eager(stream), *args, **options)
