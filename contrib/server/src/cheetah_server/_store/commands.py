"""Finds commands. `transitions` and `delivery` change them."""

from collections.abc import Collection, Mapping, Sequence

import sqlalchemy as sa

from .sql.database import in_batches, one, rows
from .sql.tables import Row, agents, commands, jobs, tokens
from .steps import with_content
from .transitions import WITH_AGENT

OPEN = ("pending_approval", "queued", "sent", "running")

c = commands.c
# History follows a rename.
_NAME_NOW = sa.select(agents.c.name).where(agents.c.id == c.agent_id).scalar_subquery()
_AGENT = sa.func.coalesce(_NAME_NOW, c.agent).label("agent")
_SHOWN = [_AGENT if column is c.agent else column for column in c]
# What a line of history shows, and what decides who may see it.
SUMMARY = [
    *(c.seq, c.id, _AGENT, c.action, c.caller, c.job_id, c.approved_by, c.options, c.traits),
    *(c.created_at, c.sent_at, c.started_at, c.finished_at, c.status, c.started, c.error, c.exit_code),
    *(c.partial, c.lost, c.payload_lost, c.payload_blob, c.lease_lost, c.cancel_requested),
]
_BY_ID = sa.select(*_SHOWN).where(c.id == sa.bindparam("id"))
_BY_IDS = sa.select(*_SHOWN).where(c.id.in_(sa.bindparam("ids", expanding=True)))
_STANDING = sa.select(c.status, c.caller, c.options, c.progress_dropped, c.traits).where(
    c.id == sa.bindparam("id")
)


def load(connection: sa.Connection, command_id: str, *, lock: bool = False) -> Row | None:
    found = rows(connection.execute(_BY_ID.with_for_update() if lock else _BY_ID, {"id": command_id}))
    return next(iter(with_content(connection, found)), None)


def load_each(connection: sa.Connection, ids: list[str]) -> list[Row | None]:
    """An id that the driver would refuse must not fail the others."""
    found = rows(connection.execute(_BY_IDS, {"ids": [each for each in ids if each.isalnum()]}))
    by_id = {row["id"]: row for row in with_content(connection, found)}
    return [by_id[each].copy() if each in by_id else None for each in ids]


def standing(connection: sa.Connection, command_id: str) -> Row | None:
    """Just enough to tell who may follow it, and whether it has ended."""
    return one(connection.execute(_STANDING, {"id": command_id}))


def summaries(connection: sa.Connection, ids: Collection[str]) -> list[Row]:
    return rows(connection.execute(sa.select(*SUMMARY).where(c.id.in_(ids))))


def with_id_or_key(
    connection: sa.Connection, command_id: str | None, idempotency_mac: bytes | None
) -> list[Row]:
    same = c.id == command_id
    if idempotency_mac:
        same |= c.idempotency_mac == idempotency_mac
    return rows(connection.execute(sa.select(commands).where(same)))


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


def any_waiting_since(connection: sa.Connection, since: int) -> bool:
    # "+ 0" keeps the planner from walking all of history by time.
    return (
        connection.scalar(sa.select(c.seq).where(c.unsettled, c.created_at + 0 <= since).limit(1)) is not None
    )
