"""Keeps a reserve on the disks of the SQLite file and the blob folder, so that a full one wedges nothing.

Below the reserve, new work is refused. Its last quarter is for results and clean-up alone: blobs and progress
wait on their agents. Deleting rows itself takes room, and other programs fill disks too, so a file of ballast is
given up when next to nothing is left.
"""

import asyncio
import logging
import os
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from cheetah_core.protocol import Unreachable

from .sql.database import Database

_MIB = 1024 * 1024
_RESERVE_BYTES = 512 * _MIB
_BALLAST_BYTES = 16 * _MIB
_GIB = 1024 * _MIB
_EVERY_S = 1
_AMPLE_S = 0.1  # How long a reading holds on a disk with far more room than could be filled meanwhile.

log = logging.getLogger("cheetah.server")


class DiskFull(Unreachable):
    """Nothing of the request was stored."""


@dataclass
class _Disk:
    folder: Path
    holds: str
    reserve: int
    free: int = 0
    reusable: int = 0  # SQLite's file does not shrink, but what is deleted in it is room for new rows.

    @property
    def ballast(self) -> int:
        return min(_BALLAST_BYTES, self.reserve // 2)

    def measure(self) -> None:
        with suppress(OSError):  # A folder that is out of reach fails its own reads and writes.
            self.free = shutil.disk_usage(self.folder).free

    def is_short(self, *, for_new_work: bool) -> bool:
        needed = self.reserve if for_new_work else self.reserve // 4
        return self.free + self.reusable < needed or self.free < self.ballast // 2

    def require(self, *, for_new_work: bool) -> None:
        if self.is_short(for_new_work=for_new_work):
            raise DiskFull(
                f"the disk with the server's {self.holds} has {self.free // _MIB:,} MiB free, and the server "
                f"keeps {self.reserve // _MIB:,} MiB in reserve; free some space, or set [retention]",
                "disk_full",
            )


class Space:
    """``reserve_mb`` of None means 512 MiB, or a tenth of a small disk."""

    def __init__(self, database_file: Path | None, blob_folder: Path | None, reserve_mb: int | None) -> None:
        def disk(folder: Path | None, holds: str) -> _Disk | None:
            if folder is None or reserve_mb == 0:
                return None
            usage = shutil.disk_usage(folder)
            reserve = reserve_mb * _MIB if reserve_mb else min(_RESERVE_BYTES, usage.total // 10)
            return _Disk(folder, holds, reserve, usage.free)

        self._database = disk(database_file and database_file.parent, "database")
        self._blobs = disk(blob_folder, "blobs")
        self._disks = [each for each in (self._database, self._blobs) if each]
        self._ballast = Path(f"{database_file}.ballast")
        self._due = 0.0
        self._look()  # On a full disk, starting needs the ballast's room too.

    @property
    def is_low(self) -> bool:
        return any(disk.is_short(for_new_work=True) for disk in self._disks)

    @property
    def takes_progress(self) -> bool:
        if self._database:
            self._database.measure()
        return not (self._database and self._database.is_short(for_new_work=False))

    def require_for_new_work(self) -> None:
        if self._database and time.monotonic() >= self._due:  # That one is local, and so answers at once.
            self._database.measure()
            is_ample = self._database.free > 2 * self._database.reserve + _GIB
            self._due = time.monotonic() + _AMPLE_S * is_ample
        for disk in self._disks:
            disk.require(for_new_work=True)

    def require_for_blob(self, *, for_new_work: bool) -> None:
        """Blocks."""
        if self._blobs:
            self._blobs.measure()
            self._blobs.require(for_new_work=for_new_work)

    async def serve(self, database: Database) -> None:
        was_low = False
        try:
            while self._disks:
                await asyncio.to_thread(self._look)
                if disk := self._database:
                    with suppress(Unreachable):
                        disk.reusable = await database.read(_reusable) if disk.free < disk.reserve else 0
                if self.is_low != was_low:
                    was_low = self.is_low
                    log.warning(
                        "disk space is low, so new work is refused" if was_low else "there is room again"
                    )
                await asyncio.sleep(_EVERY_S)
        finally:
            if self._database:
                self._ballast.unlink(missing_ok=True)

    def _look(self) -> None:
        for each in self._disks:
            each.measure()
        if (disk := self._database) is None:
            return
        with suppress(OSError):
            if disk.free < disk.ballast:
                self._ballast.unlink()
                disk.measure()
            elif disk.free > disk.reserve + disk.ballast and not self._ballast.exists():
                with open(os.open(self._ballast, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                    os.posix_fallocate(file.fileno(), 0, disk.ballast)


def _reusable(connection: sa.Connection) -> int:
    query = "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size"
    return int(connection.exec_driver_sql(query).scalar_one())
