"""Erases sensitive commands, and drops progress that is not to be kept."""

import hashlib

import sqlalchemy as sa

from cheetah_core.protocol import FINAL, Refused

from ._access import Caller
from ._node import Node
from ._store.blobs import held_by, let_go
from ._store.database import rows
from ._store.steps import drop_unused, with_content
from ._store.tables import Row, blob_holders, commands, condemned, jobs, progress

# What one transaction may delete. SQLite overwrites it in its log first, which takes as much room again.
BATCH_BYTES = 1024 * 1024

_BLOB_GRACE_MS = 300_000

c, h = commands.c, blob_holders.c


async def note_received(
    node: Node, caller: Caller, row: Row, *, with_blobs: bool, certain: bool = True
) -> None:
    """The caller has a sensitive record. Erase it now, or soon if that is not certain or it has blobs."""
    if not row["options"].get("sensitive") or row["caller"] != caller.name:
        raise Refused("forbidden", "only a sensitive command can be erased, and only by its caller")
    if row["status"] not in FINAL:
        raise Refused("conflict", "the command has not ended")
    held = await node.blobs.list_held(("command", row["id"]))
    if row["unsettled"] or row["tidy_at"] is None:
        return  # Its real result is still to come, or it is erased already.
    if with_blobs or (certain and all(blob["sha256"] == row["payload_blob"] for blob in held)):
        await tidy(node, row["id"])
    else:
        await postpone(node, row["id"], _BLOB_GRACE_MS)


async def postpone(node: Node, command_id: str, delay_ms: int) -> None:
    later = commands.update().where(c.id == command_id).values(tidy_at=node.database.now() + delay_ms)
    await node.database.write(lambda connection: connection.execute(later).rowcount)


def drop_some_progress(connection: sa.Connection, command_id: str) -> bool:
    """Delete one batch of a command's progress. Returns whether more is left."""
    mine, seq = progress.c.command_id == command_id, progress.c.seq
    first = sa.select(sa.func.min(seq)).where(mine)
    connection.execute(
        commands.update().where(c.id == command_id, ~c.progress_dropped).values(progress_dropped=True)
    )
    # A seq is a byte offset.
    connection.execute(progress.delete().where(mine, seq < (connection.scalar(first) or 0) + BATCH_BYTES))
    return connection.scalar(first) is not None


async def tidy(node: Node, command_id: str) -> None:
    """Drop a command's progress and, if it is sensitive, all its content but the hashes.

    While one of its files cannot be deleted, the record says ``incomplete`` and the command stays due.
    """

    def step(connection: sa.Connection) -> Row | None:
        # The job's lock comes first, as it does for whoever adds commands to a step.
        job_id = sa.select(c.job_id).where(c.id == command_id).scalar_subquery()
        connection.execute(sa.select(jobs.c.id).where(jobs.c.id == job_id).with_for_update())
        found = rows(connection.execute(sa.select(commands).where(c.id == command_id).with_for_update()))
        if not found or found[0]["tidy_at"] is None:
            return {}
        if drop_some_progress(connection, command_id):
            return None
        (row,) = with_content(connection, found)
        values = _erase(connection, row) if row["options"].get("sensitive") else {}
        values["tidy_at"] = node.database.now() if "incomplete" in values.get("erased", ()) else None
        connection.execute(commands.update().where(c.id == command_id).values(values))
        drop_unused(connection, [row["step_key"]])
        return values

    while (values := await node.database.write(step)) is None:
        pass
    if values.get("tidy_at") and not await node.blobs.purge(erasing=command_id):
        await node.database.write(step)
    if "erased" in values:
        await node.database.scrub()


def _erase(connection: sa.Connection, row: Row) -> Row:
    """Let go of the command's blobs, and return its columns with nothing in them. It may be done again."""
    digests = [blob["sha256"] for blob in rows(connection.execute(held_by(("command", row["id"]))))]
    uploads = (h.kind == "caller") & (h.holder == row["caller"]) & h.sha256.in_(digests)
    let_go(connection, ((h.kind == "command") & (h.holder == row["id"])) | uploads, erasing=row["id"])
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
    emptied = {"params": b"{}", "step_key": None, "payload": None, "payload_blob": None}
    return {**emptied, "capture": row["capture"], "error": error, "erased": hashes}
