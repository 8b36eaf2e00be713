"""Removes what is no longer to be kept, a little at a time so that neither commands nor a full disk get in the way."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from cheetah_core.protocol import Unreachable

from .._cluster.metrics import Metrics
from .._commands.erasure import Erasure
from .._config import Retention
from .._store import Conflict, Connection, Database, erasure, events, retention
from .._store.blobs import BlobStore
from .._store.orphans import sweep_orphans
from .._store.space import Space

_EVERY_S = 60
_WHEN_LOW_S = 5
_ORPHANS_EVERY_S = 3600
_UPLOAD_KEPT_MS = 86_400_000  # A caller's upload that no command has taken up by then is dropped.
_INPUT_KEPT_MS = 600_000

log = logging.getLogger("cheetah.server")


@contextmanager
def _until_next_time(what: str) -> Iterator[None]:
    try:
        yield
    except (Unreachable, Conflict) as error:
        log.warning("%s is put off until the next round: %s", what, error)


@dataclass(frozen=True)
class Cleaner:
    keep: Retention
    database: Database
    blobs: BlobStore
    space: Space
    erasure: Erasure
    metrics: Metrics

    async def serve(self) -> None:
        while True:
            with _until_next_time("clean-up"):
                await self._clean()
            for _ in range(_EVERY_S // _WHEN_LOW_S):
                await asyncio.sleep(_WHEN_LOW_S)
                if self.space.is_low:
                    break

    async def serve_orphans(self) -> None:
        while True:
            with _until_next_time("the search for orphaned blobs"):
                await sweep_orphans(self.database, self.blobs.objects)
            await asyncio.sleep(_ORPHANS_EVERY_S)

    async def _clean(self) -> None:
        now, keep = self.database.now(), self.keep
        for row in await self.database.read(erasure.due, now):
            with _until_next_time(f"erasing command {row['id']}"):
                if row["finished_at"]:
                    await self.erasure.erase(row["id"])
                else:
                    await self.erasure.postpone(row["id"], keep.sensitive)
        for command_id in await self.database.read(erasure.due_to_mask, now):
            with _until_next_time(f"erasing the secrets of command {command_id}"):
                await self.erasure.mask(command_id)
        plan: list[tuple[Callable[[Connection, int], bool], int | None]] = [
            (retention.unused_uploads, _UPLOAD_KEPT_MS),
            (retention.spent_inputs, _INPUT_KEPT_MS),
            (retention.expired_sign_ins, 0),
            (events.cut, keep.events if keep.history is None else min(keep.events, keep.history)),
            (retention.old_blobs, keep.blobs),
            (retention.old_jobs, keep.history),
            (retention.old_commands, keep.history),
        ]
        undeleted = await self.blobs.purge()
        for delete_batch, kept_ms in plan:
            while kept_ms is not None and await self.database.write(delete_batch, now - kept_ms):
                # A store that fails is not asked again for each batch.
                undeleted = undeleted or await self.blobs.purge()
        self.metrics.undeleted = undeleted and await self.blobs.purge()
