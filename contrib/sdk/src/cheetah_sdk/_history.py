"""``client.history``."""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import anyio

from cheetah_core.protocol import Refused

from ._command import Gateway
from ._http import path_segment
from ._types import Record

_PAGE = 500


class AsyncHistory:
    """``client.history``: the commands that this token may see."""

    def __init__(self, gateway: Callable[[], Gateway]) -> None:
        self._gateway = gateway

    async def get(self, command_id: str) -> Record:
        """The whole record, as it stands now."""
        return await self._gateway().history(command_id)

    async def list(self, /, *, limit: int | None = None, **filters: Any) -> AsyncIterator[dict[str, Any]]:
        """Commands without their payloads, newest first.

        The filters are ``agent``, ``action``, ``status``, ``failed``, ``search``, ``caller``, ``tag``, ``job``,
        ``dom``, ``captured``, and ``since`` and ``until`` in milliseconds since 1970.
        """
        cursor, left = None, limit
        while left is None or left > 0:
            query = {**filters, "cursor": cursor, "limit": min(left or _PAGE, _PAGE)}
            page = await self._gateway().server.request("GET", "/v1/history", query=query)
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

    async def stream_blob(
        self, command_id: str, sha256: str, write: Callable[[bytes], Awaitable[object]]
    ) -> None:
        """Pass a blob to ``write`` piece by piece. Raises ``checksum_mismatch`` at the end if it is damaged."""
        digest = hashlib.sha256()

        async def pass_on(chunk: bytes) -> None:
            await write(chunk)

        def check_and_write(chunk: bytes) -> None:
            digest.update(chunk)
            anyio.from_thread.run(pass_on, chunk)

        await fetch_blob(self._gateway(), command_id, sha256, check_and_write)
        require_digest(digest.hexdigest(), sha256)


def require_digest(found: str, sha256: str) -> None:
    if found != sha256:
        raise Refused("checksum_mismatch", f"the bytes of blob {sha256} do not have that digest")


async def fetch_blob(
    gateway: Gateway, command_id: str, sha256: str, write: Callable[[bytes], object]
) -> None:
    """Unchecked. ``write`` is called in a thread."""
    await gateway.server.fetch(f"/v1/commands/{path_segment(command_id)}/blobs/{path_segment(sha256)}", write)
