"""Which agents are there, and what may still be running on those that are not."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from .sql.database import rows
from .sql.tables import Row, agents, commands, job_agents

a, c, m = agents.c, commands.c, job_agents.c


def _absent(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[Row]:
    query = sa.select(a.name, a.node, a.seen_at).where(which, a.node.is_(None) | a.restored_at.is_not(None))
    return rows(connection.execute(query.order_by(a.name)))


def absent_for_command(connection: sa.Connection, agent_id: str) -> list[Row]:
    """Its agent if that is offline or suspended, and so would not be sent it."""
    return _absent(connection, a.id == agent_id)


def absent_for_job(connection: sa.Connection, job_id: str) -> list[Row]:
    return _absent(connection, a.id.in_(sa.select(m.agent_id).where(m.job_id == job_id)))


def targets(connection: sa.Connection, agent_ids: Collection[str]) -> dict[str, Any]:
    return dict(connection.execute(sa.select(a.id, a.targets).where(a.id.in_(agent_ids))).all())


def left_by_job(connection: sa.Connection, job_id: str) -> Row:
    """Of a job that has ended: whether it ``may_change`` yet, and how many of its commands are ``cancellable``."""
    unsettled = sa.select(c.cancel_requested).where(c.job_id == job_id, c.status == "unknown", c.unsettled)
    cancelled = list(connection.scalars(unsettled))
    in_doubt = connection.scalar(sa.select(m.agent).where(m.job_id == job_id, m.in_doubt).limit(1))
    return {"may_change": bool(cancelled or in_doubt), "cancellable": cancelled.count(False)}
