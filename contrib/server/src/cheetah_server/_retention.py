"""Removes what is no longer to be kept, a little at a time so that neither commands nor a full disk get in the way."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from cheetah_core.protocol import Unreachable

from . import _erasure
from ._node import Node
from ._store.blobs import let_go
from ._store.orphans import sweep_orphans
from ._store.steps import drop_unused
from ._store.tables import blob_holders, commands, job_agents, jobs, progress, tags, tokens

_EVERY_S = 60
_WHEN_LOW_S = 5
_ORPHANS_EVERY_S = 3600
_BATCH = 100
_UPLOAD_KEPT_MS = 86_400_000  # A caller's upload that no command has taken up by then is dropped.

c, h = commands.c, blob_holders.c
log = logging.getLogger("cheetah.server")

# Removes one batch older than a time. Returns whether it found any.
_Prune = Callable[[sa.Connection, int], bool]


@contextmanager
def _until_next_time(what: str) -> Iterator[None]:
    try:
        yield
    except (Unreachable, sa.exc.IntegrityError) as error:
        log.warning("%s is put off until the next round: %s", what, getattr(error, "orig", error))


async def serve_retention(node: Node) -> None:
    while True:
        with _until_next_time("clean-up"):
            await enforce(node)
        for _ in range(_EVERY_S // _WHEN_LOW_S):
            await asyncio.sleep(_WHEN_LOW_S)
            if node.space.is_low:
                break


async def serve_orphans(node: Node) -> None:
    # An embedded run is over too soon to get through a store.
    while not node.realm:
        with _until_next_time("the search for orphaned blobs"):
            await sweep_orphans(node.database, node.blobs.objects)
        await asyncio.sleep(_ORPHANS_EVERY_S)


async def enforce(node: Node) -> None:
    now, keep = node.database.now(), node.config.retention
    due = sa.select(c.id, c.finished_at).where(c.tidy_at.is_not(None), c.tidy_at <= now)
    for row in await node.database.select(due):
        with _until_next_time(f"erasing command {row['id']}"):
            if row["finished_at"]:
                await _erasure.tidy(node, row["id"])
            else:
                await _erasure.postpone(node, row["id"], keep.sensitive)
    plan: list[tuple[_Prune, int | None]] = [
        (_uploads, _UPLOAD_KEPT_MS),
        (_sessions, 0),
        (_blobs, keep.blobs),
        (_jobs, keep.history),
        (_commands, keep.history),
    ]
    undeleted = await node.blobs.purge()
    for prune, kept_ms in plan:
        while kept_ms is not None and await node.database.write(prune, now - kept_ms):
            undeleted = (
                undeleted or await node.blobs.purge()
            )  # A store that fails is not asked for each batch.
    node.metrics.undeleted.set(undeleted and await node.blobs.purge())


def _uploads(connection: sa.Connection, before: int) -> bool:
    open_jobs = sa.select(jobs.c.id).where(jobs.c.finished_at.is_(None))
    unused = ((h.kind == "caller") & (h.created_at < before)) | (
        (h.kind == "job") & h.holder.not_in(open_jobs)
    )
    digests = list(connection.scalars(sa.select(h.sha256).where(unused).limit(_BATCH)))
    let_go(connection, unused & h.sha256.in_(digests))
    return bool(digests)


def _sessions(connection: sa.Connection, before: int) -> bool:
    connection.execute(tokens.delete().where(tokens.c.kind == "session", tokens.c.expires_at < before))
    return False


def _blobs(connection: sa.Connection, before: int) -> bool:
    old = sa.select(c.id).join(blob_holders, (h.kind == "command") & (h.holder == c.id))
    ids = list(
        connection.scalars(
            old.where(h.created_at < before, c.finished_at < before, ~c.unsettled).limit(_BATCH)
        )
    )
    gone = commands.update().where(c.id.in_(ids), c.payload_blob.is_not(None))
    connection.execute(gone.values(payload_blob=None, payload_lost=True))
    let_go(connection, (h.kind == "command") & h.holder.in_(ids))
    return bool(ids)


def _jobs(connection: sa.Connection, before: int) -> bool:
    job_id = connection.scalar(sa.select(jobs.c.id).where(jobs.c.finished_at < before).limit(1))
    members = job_agents.c.job_id == job_id
    some = sa.select(job_agents.c.agent).where(members).limit(10 * _BATCH)
    if (
        job_id
        and not connection.execute(job_agents.delete().where(members, job_agents.c.agent.in_(some))).rowcount
    ):
        connection.execute(jobs.delete().where(jobs.c.id == job_id))
    return job_id is not None


def _commands(connection: sa.Connection, before: int) -> bool:
    def size(column: sa.ColumnElement[bytes]) -> sa.ColumnElement[int]:
        return sa.func.coalesce(sa.func.length(column), 0)

    # A seq is a byte offset, so the last one says how much progress there is.
    progress_bytes = sa.select(sa.func.max(progress.c.seq)).where(progress.c.command_id == c.id)
    weight = (
        size(c.params)
        + size(c.capture)
        + size(c.payload)
        + sa.func.coalesce(progress_bytes.scalar_subquery(), 0)
    )
    in_a_kept_job = sa.exists().where(jobs.c.id == c.job_id)
    old = sa.select(c.seq, c.id, c.step_key, weight.label("weight"))
    old = old.where(c.created_at < before, c.finished_at < before, ~in_a_kept_job)
    batch: list[Any] = []
    room = _erasure.BATCH_BYTES
    for row in connection.execute(old.limit(_BATCH)).all():
        if batch and row.weight > room:
            break
        if row.weight > room and _erasure.drop_some_progress(connection, row.id):
            return True
        batch.append(row)
        room -= row.weight
    ids, seqs = [row.id for row in batch], [row.seq for row in batch]
    connection.execute(progress.delete().where(progress.c.command_id.in_(ids)))
    connection.execute(tags.delete().where(tags.c.seq.in_(seqs)))
    connection.execute(commands.delete().where(c.seq.in_(seqs)))
    drop_unused(connection, {row.step_key for row in batch})
    let_go(connection, (h.kind == "command") & h.holder.in_(ids))
    return bool(batch)
