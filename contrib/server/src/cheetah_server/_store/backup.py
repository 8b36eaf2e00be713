"""Backup and restore. A backup is a folder: a SQLite file and the blobs, whatever the server itself uses."""

import shutil
import tempfile
from contextlib import ExitStack, aclosing
from pathlib import Path

import sqlalchemy as sa

from cheetah_core.protocol import ConfigError, Refused
from cheetah_core.support import private_dir, write_private

from . import audit
from .blobs import STORE_SETTING, let_go
from .events import LOG_SETTING
from .jobs import abandon
from .objects import Objects, open_objects
from .sql.engine import clock_ms, database_errors, is_sqlite, open_engine, snapshot, sqlite_url, transaction
from .sql.tables import (
    agents,
    blob_holders,
    blobs,
    commands,
    condemned,
    events,
    job_steps,
    jobs,
    metadata,
    nodes,
    settings,
    tokens,
)
from .transitions import ending

_DATABASE = "cheetah.db"
_COMPLETE = "COMPLETE"
_BATCH = 200


def _copy_rows(source: sa.Connection, target: sa.Connection) -> None:
    def copy(table: sa.Table) -> None:
        found = source.execute(sa.select(table).execution_options(yield_per=_BATCH))
        for batch in found.mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in batch])

    for table in metadata.sorted_tables:
        if table not in (nodes, condemned, events):
            copy(table)
    target.execute(events.delete())  # The triggers took the copies for news.
    copy(events)
    if not is_sqlite(target):
        for table in metadata.sorted_tables:
            if table.autoincrement_column is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, "seq")
                target.execute(
                    sa.select(sa.func.setval(sequence, sa.func.coalesce(sa.func.max(table.c.seq), 1)))
                )


async def _copy_blobs(engine: sa.Engine, source: Objects, target: Objects) -> list[str]:
    """Returns the digests of those that the source no longer has."""
    missing = []
    with engine.connect() as connection:
        for digest, location in connection.execute(sa.select(blobs.c.sha256, blobs.c.location)):
            try:
                async with aclosing(source.get(location)) as chunks:
                    await target.put(location, chunks)
            except Refused:
                missing.append(digest)
    return missing


async def back_up(database: str, blob_store: str, folder: Path) -> list[str]:
    """Safe while servers run. Returns the blobs that were removed before they could be copied."""
    if folder.exists() and any(folder.iterdir()):
        raise ConfigError(f"{folder} is not empty; each backup needs a folder of its own")
    with ExitStack() as stack, database_errors():
        live = stack.enter_context(open_engine(database))
        with snapshot(live) as source:
            if source.scalar(sa.select(settings.c.name).limit(1)) is None:
                raise ConfigError("no server has used this database, so there is nothing to back up")
            copy = stack.enter_context(open_engine(sqlite_url(private_dir(folder) / _DATABASE)))
            with copy.connect() as target, transaction(target):
                _copy_rows(source, target)
                # Nothing unfinished is delivered after a restore, so a backup needs no secret params or input.
                target.execute(commands.update().where(commands.c.unsettled).values(sealed=None))
                for table in (jobs, job_steps):
                    target.execute(table.update().values(sealed=None))
                let_go(target, blob_holders.c.kind.in_(["upload", "input"]))
        missing = await _copy_blobs(
            copy, open_objects(blob_store), open_objects(str(folder.absolute() / "blobs"))
        )
    write_private(folder / _COMPLETE, b"")
    return missing


async def restore(database: str, blob_store: str, folder: Path, *, scratch_in: Path) -> list[str]:
    """Fill an unused database and its blob store. Returns the blobs that the backup lacks."""
    if not (folder / _COMPLETE).exists():
        raise ConfigError(f"{folder} is not a complete backup")
    with ExitStack() as stack, database_errors():
        live = stack.enter_context(open_engine(database))
        with live.connect() as connection:
            if connection.scalar(sa.select(settings.c.name).limit(1)) is not None:
                raise ConfigError("the database is in use; restore into a new one, or a new CHEETAH_HOME")
        # An older format is migrated, which must not touch the backup itself.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch_in)))
        copy = stack.enter_context(
            open_engine(sqlite_url(Path(shutil.copyfile(folder / _DATABASE, scratch / _DATABASE))))
        )
        missing = await _copy_blobs(
            copy, open_objects(str(folder.absolute() / "blobs")), open_objects(blob_store)
        )
        with copy.connect() as source, live.connect() as target, transaction(target):
            _copy_rows(source, target)
            _settle(target)
    return missing


def _settle(connection: sa.Connection) -> None:
    """Anything unfinished at the backup may have run since. Its agent may still bring the real result."""
    now, c = clock_ms(connection), commands.c
    message = "the server was restored from a backup made before the command ended"
    unknown = {
        **ending("unknown", "restored", message, now),
        "unsettled": True,
        "started": None,
        "journal_id": None,
    }
    connection.execute(commands.update().where(c.unsettled).values(unknown))
    halted = {"status": "cancelled", "code": "restored", "message": "the server was restored from a backup"}
    for job_id in connection.scalars(sa.select(jobs.c.id).where(jobs.c.finished_at.is_(None))).all():
        abandon(connection, job_id, halted, now)
    connection.execute(agents.update().where(agents.c.node.is_not(None)).values(node=None, seen_at=now))
    # Any of them may have been revoked or used up since.
    connection.execute(agents.update().values(restored_at=now))
    connection.execute(tokens.delete().where(tokens.c.kind == "session"))
    connection.execute(tokens.update().where(tokens.c.revoked_at.is_(None)).values(suspended_at=now))
    connection.execute(settings.delete().where(settings.c.name.in_([STORE_SETTING, LOG_SETTING])))
    audit.note(connection, now, "server", "server.restore", "backup")
