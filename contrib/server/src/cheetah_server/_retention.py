"""Removes what is no longer to be kept, a little at a time so that commands are not held up."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import sqlalchemy as sa

from cheetah_core import Unreachable

from . import _history
from ._node import Node
from ._store.blobs import let_go
from ._store.tables import blob_holders, commands, job_agents, jobs, progress, tags, tokens

_EVERY_S = 60
_BATCH = 200
_UPLOAD_KEPT_MS = 86_400_000  # A caller's upload that no command has taken up by then is dropped.

c, h = commands.c, blob_holders.c

# Removes one batch older than a time. Returns whether it found any, and the blobs' locations to delete.
_Prune = Callable[[sa.Connection, int], tuple[bool, list[str]]]


async def serve_retention(node: Node) -> None:
    while True:
        with suppress(Unreachable, sa.exc.IntegrityError):  # Whatever is left is found next time.
            await enforce(node)
        await asyncio.sleep(_EVERY_S)


async def enforce(node: Node) -> None:
    now, keep = node.database.now(), node.config.retention
    for due in await node.database.select(sa.select(c.id).where(c.tidy_at.is_not(None), c.tidy_at <= now)):
        await _history.tidy(node, due["id"])
    plan: list[tuple[_Prune, int | None]] = [
        (_uploads, _UPLOAD_KEPT_MS),
        (_sessions, 0),
        (_blobs, keep.blobs),
        (_jobs, keep.history),
        (_commands, keep.history),
    ]
    for prune, kept_ms in plan:
        more = True
        while more and kept_ms is not None:
            more, locations = await node.database.write(prune, now - kept_ms)
            await node.blobs.delete(locations)


def _uploads(connection: sa.Connection, before: int) -> tuple[bool, list[str]]:
    open_jobs = sa.select(jobs.c.id).where(jobs.c.finished_at.is_(None))
    unused = ((h.kind == "caller") & (h.created_at < before)) | (
        (h.kind == "job") & h.holder.not_in(open_jobs)
    )
    return False, let_go(connection, unused)


def _sessions(connection: sa.Connection, before: int) -> tuple[bool, list[str]]:
    connection.execute(tokens.delete().where(tokens.c.kind == "session", tokens.c.expires_at < before))
    return False, []


def _blobs(connection: sa.Connection, before: int) -> tuple[bool, list[str]]:
    old = sa.select(c.id).join(blob_holders, (h.kind == "command") & (h.holder == c.id))
    ids = list(
        connection.scalars(
            old.where(h.created_at < before, c.finished_at < before, ~c.unsettled).limit(_BATCH)
        )
    )
    gone = commands.update().where(c.id.in_(ids), c.payload_blob.is_not(None))
    connection.execute(gone.values(payload_blob=None, payload_lost=True))
    return bool(ids), let_go(connection, (h.kind == "command") & h.holder.in_(ids))


def _jobs(connection: sa.Connection, before: int) -> tuple[bool, list[str]]:
    ids = list(connection.scalars(sa.select(jobs.c.id).where(jobs.c.finished_at < before).limit(10)))
    connection.execute(job_agents.delete().where(job_agents.c.job_id.in_(ids)))
    connection.execute(jobs.delete().where(jobs.c.id.in_(ids)))
    return bool(ids), []


def _commands(connection: sa.Connection, before: int) -> tuple[bool, list[str]]:
    in_a_kept_job = sa.exists().where(jobs.c.id == c.job_id)
    old = sa.select(c.seq, c.id).where(c.created_at < before, c.finished_at < before, ~in_a_kept_job)
    found = dict(connection.execute(old.limit(_BATCH)).all())
    ids = list(found.values())
    connection.execute(progress.delete().where(progress.c.command_id.in_(ids)))
    connection.execute(tags.delete().where(tags.c.seq.in_(found)))
    connection.execute(commands.delete().where(c.seq.in_(found)))
    return bool(found), let_go(connection, (h.kind == "command") & h.holder.in_(ids))
