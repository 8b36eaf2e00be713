"""Empties sensitive commands, and drops secrets, progress, output and files that are not to be kept."""

import hashlib

import sqlalchemy as sa

from .._protocol1 import traits_of
from . import progress, recordings
from .blobs import held_by, let_go
from .commands import load
from .sql.database import rows
from .sql.tables import Row, blob_holders, commands, condemned, jobs
from .steps import drop_unused

c, h = commands.c, blob_holders.c


def due(connection: sa.Connection, now: int) -> list[Row]:
    query = sa.select(c.id, c.finished_at).where(c.erase_at.is_not(None), c.erase_at <= now)
    return rows(connection.execute(query))


def postpone(connection: sa.Connection, command_id: str, until: int) -> None:
    connection.execute(commands.update().where(c.id == command_id).values(erase_at=until))


def due_to_mask(connection: sa.Connection, now: int) -> list[str]:
    return list(connection.scalars(sa.select(c.id).where(c.sealed_payload.is_not(None), c.mask_at <= now)))


def mask_by(connection: sa.Connection, command_id: str, when: int) -> None:
    connection.execute(commands.update().where(c.id == command_id, c.mask_at > when).values(mask_at=when))


def mask(connection: sa.Connection, command_id: str) -> None:
    connection.execute(commands.update().where(c.id == command_id).values(sealed_payload=None))


def erase_some(connection: sa.Connection, command_id: str, now: int) -> Row | None:
    """Do one batch. Returns None if there is more to do, and otherwise the columns that changed."""
    # The job's lock comes first, as it does for whoever adds commands to a step.
    job_id = sa.select(c.job_id).where(c.id == command_id).scalar_subquery()
    connection.execute(sa.select(jobs.c.id).where(jobs.c.id == job_id).with_for_update())
    row = load(connection, command_id, lock=True)
    if row is None or row["erase_at"] is None:
        return {}
    if progress.drop_some(connection, command_id):
        return None
    recordings.drop(connection, [command_id], erasing=command_id)
    values: Row = {"output_tail": None}
    if row["options"].get("sensitive"):
        values |= _erase(connection, row)
    elif "file" in traits_of(row):
        let_go(
            connection,
            (h.kind == "command") & (h.holder == command_id) & (h.sha256 != (row["payload_blob"] or "")),
        )
    values["erase_at"] = now if "incomplete" in values.get("erased", ()) else None
    connection.execute(commands.update().where(c.id == command_id).values(values))
    drop_unused(connection, [row["step_key"]])
    return values


def _erase(connection: sa.Connection, row: Row) -> Row:
    """Let go of the command's blobs, and return its columns with nothing in them. It may be done again."""
    digests = [blob["sha256"] for blob in rows(connection.execute(held_by(("command", row["id"]))))]
    uploads = (h.kind == "caller") & (h.holder == row["caller"]) & h.sha256.in_(digests)
    own = h.kind.in_(["command", "input"]) & (h.holder == row["id"])
    stored_input = (
        (h.kind == "upload") & (h.holder == row["caller"]) & (h.sha256 == str(row["options"].get("input")))
    )
    let_go(connection, own | uploads | stored_input, erasing=row["id"])
    before = row["erased"] or {}
    payload_hash = hashlib.sha256(row["payload"]).hexdigest() if row["payload"] else row["payload_blob"]
    hashes = {
        "params_sha256": before.get("params_sha256") or hashlib.sha256(row["params"]).hexdigest(),
        "payload_sha256": payload_hash or before.get("payload_sha256"),
        "blobs": [*before.get("blobs", ()), *(each for each in digests if each != row["payload_blob"])],
    }
    if connection.scalar(sa.select(sa.exists().where(condemned.c.command_id == row["id"]))):
        hashes["incomplete"] = "its files are not yet deleted from the blob store"
    error = row["error"] and {"code": row["error"]["code"], "message": "erased, as the command was sensitive"}
    emptied = {"params": b"{}", "step_key": None, "payload": None, "payload_blob": None, "streams": None}
    return {**emptied, "capture": row["capture"], "error": error, "erased": hashes}
