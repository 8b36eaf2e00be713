"""Each operation deletes one batch of what is older than a time, and returns whether it found any."""

from typing import Any

import sqlalchemy as sa

from . import recordings
from .blobs import let_go
from .progress import BATCH_BYTES, drop_some
from .sql.tables import blob_holders, commands, job_agents, jobs, progress, tags, tokens
from .steps import drop_unused

_BATCH = 100

c, h = commands.c, blob_holders.c


def unused_uploads(connection: sa.Connection, before: int) -> bool:
    open_jobs = sa.select(jobs.c.id).where(jobs.c.finished_at.is_(None))
    unused = ((h.kind == "caller") & (h.created_at < before)) | (
        (h.kind == "job") & h.holder.not_in(open_jobs)
    )
    digests = list(connection.scalars(sa.select(h.sha256).where(unused).limit(_BATCH)))
    let_go(connection, unused & h.sha256.in_(digests))
    return bool(digests)


def spent_inputs(connection: sa.Connection, before: int) -> bool:
    """Stored input that no unfinished command or job needs, and that its caller has had time to use."""
    needed = sa.exists().where(c.id == h.holder, c.unsettled) | sa.exists().where(
        jobs.c.id == h.holder, jobs.c.finished_at.is_(None)
    )
    spent = ((h.kind == "upload") & (h.created_at < before)) | ((h.kind == "input") & ~needed)
    holders = list(connection.scalars(sa.select(h.holder).where(spent).limit(_BATCH)))
    let_go(connection, spent & h.holder.in_(holders))
    return bool(holders)


def expired_sign_ins(connection: sa.Connection, before: int) -> bool:
    connection.execute(tokens.delete().where(tokens.c.kind == "session", tokens.c.expires_at < before))
    return False


def old_blobs(connection: sa.Connection, before: int) -> bool:
    old = sa.select(c.id).join(blob_holders, h.kind.in_(["command", "output"]) & (h.holder == c.id))
    ids = list(
        connection.scalars(
            old.where(h.created_at < before, c.finished_at < before, ~c.unsettled).limit(_BATCH)
        )
    )
    gone = commands.update().where(c.id.in_(ids), c.payload_blob.is_not(None))
    connection.execute(gone.values(payload_blob=None, payload_lost=True))
    recorded = sa.exists().where(h.kind == "output", h.holder == c.id)
    connection.execute(
        commands.update().where(c.id.in_(ids), recorded).values(progress_dropped=True, output_tail=None)
    )
    recordings.drop(connection, ids)
    let_go(connection, (h.kind == "command") & h.holder.in_(ids))
    return bool(ids)


def old_jobs(connection: sa.Connection, before: int) -> bool:
    job_id = connection.scalar(sa.select(jobs.c.id).where(jobs.c.finished_at < before).limit(1))
    members = job_agents.c.job_id == job_id
    some = sa.select(job_agents.c.agent).where(members).limit(10 * _BATCH)
    if (
        job_id
        and not connection.execute(job_agents.delete().where(members, job_agents.c.agent.in_(some))).rowcount
    ):
        connection.execute(jobs.delete().where(jobs.c.id == job_id))
    return job_id is not None


def old_commands(connection: sa.Connection, before: int) -> bool:
    def size(column: sa.ColumnElement[bytes]) -> sa.ColumnElement[int]:
        return sa.func.coalesce(sa.func.length(column), 0)

    # A seq is a byte offset, so the last one says how much progress there is.
    progress_bytes = sa.select(sa.func.max(progress.c.seq)).where(progress.c.command_id == c.id)
    weight = (
        size(c.params)
        + size(c.capture)
        + size(c.payload)
        + size(c.sealed_payload)
        + size(c.output_tail)
        + sa.func.coalesce(progress_bytes.scalar_subquery(), 0)
    )
    in_a_kept_job = sa.exists().where(jobs.c.id == c.job_id)
    old = sa.select(c.seq, c.id, c.step_key, weight.label("weight"))
    old = old.where(c.created_at < before, c.finished_at < before, ~in_a_kept_job)
    batch: list[Any] = []
    room = BATCH_BYTES
    for row in connection.execute(old.limit(_BATCH)).all():
        if batch and row.weight > room:
            break
        if row.weight > room and drop_some(connection, row.id):
            return True
        batch.append(row)
        room -= row.weight
    ids, seqs = [row.id for row in batch], [row.seq for row in batch]
    connection.execute(progress.delete().where(progress.c.command_id.in_(ids)))
    connection.execute(tags.delete().where(tags.c.seq.in_(seqs)))
    connection.execute(commands.delete().where(c.seq.in_(seqs)))
    recordings.drop(connection, ids)
    drop_unused(connection, {row.step_key for row in batch})
    let_go(connection, (h.kind == "command") & h.holder.in_(ids))
    return bool(batch)
