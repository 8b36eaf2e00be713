"""``client.history``."""

import hashlib
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio

from cheetah_core import Refused, Write, ungrouped

from ._command import Session
from ._http import path_segment
from ._types import Record

CHUNK_BYTES = 1024 * 1024
_PAGE = 500


class AsyncHistory:
    def __init__(self, session: Callable[[], Session]) -> None:
        self._session = session

    async def get(self, command_id: str) -> Record:
        """The whole record, as it stands now."""
        return await self._session().history(command_id)

    async def list(self, /, *, limit: int | None = None, **filters: Any) -> AsyncIterator[dict[str, Any]]:
        """Commands without their payloads, newest first.

        The filters are ``agent``, ``action``, ``status``, ``caller``, ``tag``, ``job``, ``dom``, and
        ``since`` and ``until`` in milliseconds since 1970.
        """
        cursor, left = None, limit
        while left is None or left > 0:
            query = {**filters, "cursor": cursor, "limit": min(left or _PAGE, _PAGE)}
            page = await self._session().server.request("GET", "/v1/history", query=query)
            for command in page["commands"]:
                yield command
            if (cursor := page["next_cursor"]) is None:
                return
            left = None if left is None else left - len(page["commands"])

    async def read_blob(self, command_id: str, sha256: str) -> bytes:
        """One of a command's blobs, in memory."""
        chunks: list[bytes] = []

        async def collect(chunk: bytes) -> None:
            chunks.append(chunk)

        await self.stream_blob(command_id, sha256, collect)
        return b"".join(chunks)

    async def stream_blob(self, command_id: str, sha256: str, write: Write) -> None:
        """Pass a blob to ``write`` piece by piece. Raises ``checksum_mismatch`` at the end if it is damaged."""
        digest = hashlib.sha256()

        async def check_and_write(chunk: bytes) -> None:
            await anyio.to_thread.run_sync(digest.update, chunk)
            await write(chunk)

        await fetch_blob(self._session(), command_id, sha256, check_and_write)
        require_digest(digest.hexdigest(), sha256)


def require_digest(found: str, sha256: str) -> None:
    if found != sha256:
        raise Refused("checksum_mismatch", f"the bytes of blob {sha256} do not have that digest")


async def fetch_blob(session: Session, command_id: str, sha256: str, write: Write) -> None:
    """Unchecked. Each piece is written while the next arrives."""
    pieces, to_write = anyio.create_memory_object_stream[bytes](1)

    async def write_all() -> None:
        async for chunk in to_write:
            await write(chunk)

    path = f"/v1/commands/{path_segment(command_id)}/blobs/{path_segment(sha256)}"
    with ungrouped(), to_write:
        async with anyio.create_task_group() as tasks, pieces, session.server.stream("GET", path) as response:
            tasks.start_soon(write_all)
            pending: list[bytes] = []
            size = 0
            async for piece in response.aiter_bytes():
                pending.append(piece)
                if (size := size + len(piece)) >= CHUNK_BYTES:
                    await pieces.send(b"".join(pending))
                    pending, size = [], 0
            await pieces.send(b"".join(pending))
