"""The connection to the server, with the patience to ride out its restart."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

import anyio
import sniffio

from cheetah_core.protocol import Unreachable, encode
from cheetah_core.support import Credential, ServerConnection, backoff, login_path

T = TypeVar("T")

CHUNK_BYTES = 1024 * 1024
DISK_FULL = "disk_full"  # The server has stored nothing, and will not until someone makes room.


def path_segment(text: str) -> str:
    """``text`` as one part of a path, whatever it holds."""
    return quote(text, safe="", errors="replace").replace(".", "%2E") or "%20"


class Server:
    """Library errors leave here as `Unreachable` or `Refused`."""

    def __init__(self, credential: Credential, retry_s: float) -> None:
        login = login_path()  # A machine that has none is left untouched.
        authorities = login.with_name("authorities") if os.path.exists(login) else None
        self.connection = ServerConnection(credential, authorities=authorities)
        self.retry_s = retry_s

    async def patiently(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Repeat something that is safe to repeat, until the server has been failing for ``retry_s``."""
        pauses, give_up_at = backoff(0.1, 2), None
        while True:
            try:
                return await attempt()
            except Unreachable as error:
                give_up_at = give_up_at or anyio.current_time() + self.retry_s
                if (
                    not self.connection.has_answered  # Then it is probably not restarting.
                    or error.code in ("internal_error", DISK_FULL)
                    or anyio.current_time() >= give_up_at
                ):
                    raise
            await anyio.sleep(next(pauses))

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        query: Mapping[str, Any] | None = None,
        *,
        repeatable: bool = False,
    ) -> Any:
        import httpx

        content = None if body is None else encode(body)
        params = {key: value for key, value in (query or {}).items() if value is not None}
        if params:  # Given apart, they would replace the path's own query.
            path = str(httpx.URL(path).copy_merge_params(params))

        attempt = partial(self.connection.request, method, path, content)
        return await (self.patiently(attempt) if repeatable or method == "GET" else attempt())

    @asynccontextmanager
    async def open_websocket(self, path: str, *, max_bytes: int) -> AsyncIterator[Any]:
        """`ServerConnection.open_websocket`, closed in good order even when cancelled."""
        async with self.connection.open_websocket(path, max_bytes=max_bytes) as socket:
            try:
                yield socket
            finally:
                with anyio.CancelScope(shield=True):  # Closing has a time limit of its own.
                    await (socket.aclose() if sniffio.current_async_library() == "trio" else socket.close())

    async def fetch(self, path: str, write: Callable[[bytes], object]) -> None:
        """Stream a large body in one thread, which also calls ``write``."""
        body = await self.connection.blocking_body(path, CHUNK_BYTES)

        def copy() -> None:
            with closing(body):
                for chunk in body:
                    anyio.from_thread.check_cancelled()
                    write(chunk)

        await anyio.to_thread.run_sync(copy, abandon_on_cancel=True)
