"""Deletes files in the blob store that no row leads to, such as what a server killed in mid-upload left."""

import logging
import re

import sqlalchemy as sa

from .blobs import MARKER_PREFIX
from .objects import Objects
from .sql.database import Database, in_batches
from .sql.engine import insert_new
from .sql.tables import blobs, settings

_DAY_MS = 86_400_000  # Between sweeps, and how old a file must be: a newer one may be an upload under way.
_SETTING = "orphans_swept_at"
_OURS = re.compile(r"[0-9a-f]{2}/[0-9a-f]{32}")

log = logging.getLogger("cheetah.server")


def _take_turn(connection: sa.Connection, now: int) -> bool:
    """One node a day has it."""
    insert_new(connection, settings, {"name": _SETTING, "value": bytes(8)})
    due = (settings.c.name == _SETTING) & (settings.c.value < (now - _DAY_MS).to_bytes(8))
    return bool(connection.execute(settings.update().where(due).values(value=now.to_bytes(8))).rowcount)


def _unknown(connection: sa.Connection, locations: list[str]) -> set[str]:
    unknown = set(locations)
    for batch in in_batches(locations):
        among = blobs.c.location.in_(batch)
        unknown.difference_update(connection.scalars(sa.select(blobs.c.location).where(among)))
    return unknown


async def sweep_orphans(database: Database, objects: Objects) -> None:
    now = database.now()
    if not await database.write(_take_turn, now):
        return
    markers = sorted(name for name in await objects.listing("") if name.startswith(MARKER_PREFIX))
    if len(markers) > 1:
        log.warning(
            "not looking for orphaned blobs, since %d databases have used this store; "
            "if only this one does now, delete the other markers among %s",
            len(markers),
            ", ".join(markers),
        )
        return
    for shard in (f"{number:02x}" for number in range(256)):
        listed = (await objects.listing(shard)).items()
        old = [name for name, written in listed if _OURS.fullmatch(name) and written * 1000 < now - _DAY_MS]
        for location in await database.read(_unknown, old) if old else ():
            await objects.delete(location)
            log.info("deleted the orphaned blob %s", location)
