"""Erases a sensitive command, or the secrets in a payload, once its caller has it."""

from dataclasses import dataclass

from cheetah_core.protocol import FINAL, Refused

from .._access.caller import Caller
from .._store import Database, Row, erasure
from .._store.blobs import BlobStore
from .records import recorded_blobs

_BLOB_GRACE_MS = 300_000


@dataclass(frozen=True)
class Erasure:
    database: Database
    blobs: BlobStore

    async def note_received(
        self, caller: Caller, row: Row, *, with_blobs: bool, certain: bool = True
    ) -> None:
        """The caller has the record. Erase now, or soon if that is not certain or it is sensitive and has blobs."""
        if not (row["options"].get("sensitive") or row["mask_at"]) or row["caller"] != caller.name:
            raise Refused(
                "forbidden", "only a sensitive command or a secret can be erased, and only by its caller"
            )
        if row["mask_at"]:
            if certain:
                await self.mask(row["id"])
            else:
                await self.database.write(erasure.mask_by, row["id"], self.database.now() + _BLOB_GRACE_MS)
            return
        if row["status"] not in FINAL:
            raise Refused("conflict", "the command has not ended")
        held = await self.blobs.list_held(("command", row["id"]))
        if row["unsettled"] or row["erase_at"] is None:
            return  # Its real result is still to come, or it is erased already.
        has_blobs = recorded_blobs(row) or any(blob["sha256"] != row["payload_blob"] for blob in held)
        if with_blobs or (certain and not has_blobs):
            await self.erase(row["id"])
        else:
            await self.postpone(row["id"], _BLOB_GRACE_MS)

    async def mask(self, command_id: str) -> None:
        """Drop the sealed payload, and any file in which it came. The masked one stays."""
        await self.database.write(erasure.mask, command_id)
        await self.blobs.purge(erasing=command_id)
        await self.database.scrub()

    async def postpone(self, command_id: str, delay_ms: int) -> None:
        await self.database.write(erasure.postpone, command_id, self.database.now() + delay_ms)

    async def erase(self, command_id: str) -> None:
        """Drop a command's progress and, if it is sensitive, all its content but the hashes.

        While one of its files cannot be deleted, the record says ``incomplete`` and the command stays due.
        """
        now = self.database.now()
        while (values := await self.database.write(erasure.erase_some, command_id, now)) is None:
            pass
        if values.get("erase_at") and not await self.blobs.purge(erasing=command_id):
            await self.database.write(erasure.erase_some, command_id, now)
        if "erased" in values:
            await self.database.scrub()
