"""Input that a caller has stored, to stand in for it. It is encrypted, and in no backup."""

import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass

from cheetah_core.protocol import Refused
from cheetah_core.protocol.streams import STDIN, cut

from .._access.caller import Caller
from .._access.vault import Vault
from .._store.blobs import BlobStore
from .ends import Batch

_NONCE_BYTES = 16


@dataclass(frozen=True)
class Inputs:
    blobs: BlobStore
    vault: Vault

    async def put(self, caller: Caller, body: AsyncIterator[bytes]) -> tuple[str, int]:
        """Returns its id and its size."""

        async def encrypted() -> AsyncIterator[bytes]:
            yield (nonce := os.urandom(_NONCE_BYTES))
            cipher = self.vault.stream_cipher(nonce)
            async for chunk in body:
                yield cipher.update(chunk)

        blob = await self.blobs.put(("upload", caller.name), encrypted())
        return blob.sha256, blob.size - _NONCE_BYTES

    async def require(self, caller: Caller, given: bool | str) -> None:
        """Raises unless a request's ``input`` is live, absent or the caller's own."""
        try:
            if isinstance(given, str):
                await self.blobs.find(("upload", caller.name), given)
        except Refused:
            raise Refused(
                "not_found", "that stored input is gone, or is someone else's; store it again"
            ) from None

    async def read(self, command_id: str, input_id: str, offset: int) -> AsyncGenerator[Batch, None]:
        blob = await self.blobs.find(("input", command_id), input_id)
        head, cipher, at = b"", None, 0
        async with aclosing(self.blobs.objects.get(blob["location"])) as chunks:
            async for chunk in chunks:
                if cipher is None:
                    if len(head := head + chunk) < _NONCE_BYTES:
                        continue
                    cipher, chunk = self.vault.stream_cipher(head[:_NONCE_BYTES]), head[_NONCE_BYTES:]
                pieces, at = cut(STDIN, at, cipher.update(chunk)), at + len(chunk)
                yield Batch([piece.since(offset) for piece in pieces if piece.end > offset])
        if at + _NONCE_BYTES != blob["size"]:
            raise Refused("not_found", "the stored input is cut short")
