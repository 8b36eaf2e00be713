"""Finds commands. `transitions` and `delivery` change them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from .sql.database import in_batches, one, rows
from .sql.tables import Row, agents, commands, job_steps, jobs, tags, tokens
from .steps import with_content
from .transitions import WITH_AGENT

OPEN = ("pending_approval", "queued", "sent", "running")

_LISTED_PARAMS_BYTES = 4096
_BULKY = ("params", "sealed", "capture", "payload", "output_tail")

c = commands.c
_SUMMARY = [column for column in c if column.name not in _BULKY]
_BY_ID = sa.select(commands).where(c.id == sa.bindparam("id"))
_STANDING = sa.select(c.status, c.caller, c.options, c.progress_dropped, c.traits).where(
    c.id == sa.bindparam("id")
)


def load(connection: sa.Connection, command_id: str, *, lock: bool = False) -> Row | None:
    found = rows(connection.execute(_BY_ID.with_for_update() if lock else _BY_ID, {"id": command_id}))
    return next(iter(with_content(connection, found)), None)


def standing(connection: sa.Connection, command_id: str) -> Row | None:
    """Just enough to tell who may follow it, and whether it has ended."""
    return one(connection.execute(_STANDING, {"id": command_id}))


def summaries(connection: sa.Connection, ids: Collection[str]) -> list[Row]:
    return rows(connection.execute(sa.select(*_SUMMARY).where(c.id.in_(ids))))


def with_id_or_key(
    connection: sa.Connection, command_id: str | None, idempotency_mac: bytes | None
) -> list[Row]:
    same = c.id == command_id
    if idempotency_mac:
        same |= c.idempotency_mac == idempotency_mac
    return rows(connection.execute(sa.select(commands).where(same)))


def _if_short(params: sa.ColumnElement[bytes]) -> sa.ColumnElement[bytes]:
    return sa.case((sa.func.length(params) <= _LISTED_PARAMS_BYTES, params))


def history(
    connection: sa.Connection,
    equal: Sequence[tuple[str, Any]],
    *,
    tag: str | None,
    wants_dom: bool,
    captured: bool = False,
    since: int | None,
    until: int | None,
    before: Sequence[int] | None,
    limit: int,
) -> list[Row]:
    """Summaries with their params if those are short, newest first. ``before`` is a ``created_at`` and a ``seq``.

    Each filter but ``captured`` has an index in this order, so a page costs the same at any depth.
    """
    shared = sa.select(_if_short(job_steps.c.params)).where(job_steps.c.key == c.step_key).scalar_subquery()
    params = sa.case((c.step_key.is_(None), _if_short(c.params)), else_=shared).label("params")
    query = sa.select(*_SUMMARY, params).where(*(c[name] == value for name, value in equal))
    order = commands
    if tag is not None:
        order = tags
        query = query.select_from(tags.join(commands, c.seq == tags.c.seq)).where(tags.c.tag == tag)
    if wants_dom:
        query = query.where(c.wants_dom)
    if captured:
        query = query.where(c.capture.is_not(None))
    if since is not None:
        query = query.where(order.c.created_at >= since)
    if until is not None:
        query = query.where(order.c.created_at < until)
    if before:
        last = [sa.literal(part, sa.BigInteger) for part in before]
        query = query.where(sa.tuple_(order.c.created_at, order.c.seq) < sa.tuple_(*last))
    return rows(
        connection.execute(query.order_by(order.c.created_at.desc(), order.c.seq.desc()).limit(limit))
    )


def is_with_agent(connection: sa.Connection, command_id: str, agent_id: str) -> bool:
    query = sa.select(c.id).where(c.id == command_id, c.agent_id == agent_id, WITH_AGENT)
    return connection.scalar(query) is not None


def any_unsettled(connection: sa.Connection, agent_hash: str) -> bool:
    query = (
        sa.select(c.id)
        .join(agents, agents.c.id == c.agent_id)
        .where(c.unsettled, agents.c.hash == agent_hash)
    )
    return connection.scalar(query.limit(1)) is not None


def tokens_of_unstarted(connection: sa.Connection, agent_id: str) -> list[Row]:
    senders = sa.select(c.token_id).where(c.agent_id == agent_id, c.unsettled, c.started.is_not(True))
    return rows(connection.execute(sa.select(tokens).where(tokens.c.id.in_(senders))))


def agents_with_news(connection: sa.Connection) -> list[str]:
    """Those for which something is queued or cancelled."""
    query = sa.select(c.agent_id).distinct().where(c.unsettled, (c.status == "queued") | c.cancel_requested)
    return list(connection.scalars(query))


def overloaded(connection: sa.Connection, agent_ids: Collection[str], most: int) -> list[str]:
    query = sa.select(c.agent_id).where(c.agent_id.in_(agent_ids), c.unsettled).group_by(c.agent_id)
    return list(connection.scalars(query.having(sa.func.count() >= most)))


def ended_among(connection: sa.Connection, ids: Sequence[str]) -> list[str]:
    ended = sa.select(c.id).where(c.finished_at.is_not(None))
    return [each for batch in in_batches(ids) for each in connection.scalars(ended.where(c.id.in_(batch)))]


def count_open(connection: sa.Connection) -> Mapping[str, int]:
    query = sa.select(c.status, sa.func.count()).where(c.status.in_(OPEN)).group_by(c.status)
    return dict.fromkeys(OPEN, 0) | dict(connection.execute(query).all())


def count_held(connection: sa.Connection, caller: str | None) -> int:
    """The commands and jobs that await approval: all, or one caller's."""
    total = 0
    for table in (commands, jobs):
        held = (table.c.status == "pending_approval") & table.c.finished_at.is_(None)
        if caller is not None:
            held &= table.c.caller == caller
        total += connection.scalar(sa.select(sa.func.count()).where(held)) or 0
    return total


def delete_ended(connection: sa.Connection, command_id: str) -> None:
    connection.execute(commands.delete().where(c.id == command_id, ~c.unsettled))
