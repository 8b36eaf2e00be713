"""The commands and jobs that await approval, as one list, oldest first."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from .sql.database import rows
from .sql.tables import Row, commands, job_agents, jobs
from .steps import with_content

_SHORT_BYTES = 8192

c, j, m = commands.c, jobs.c, job_agents.c
_ASKED = (c.agent, c.action, c.caller, c.status, c.options, c.traits, c.capture, c.deadline, c.step_key)


class Place(NamedTuple):
    created_at: int
    is_job: int
    seq: int


def page(connection: sa.Connection, caller: str | None, after: Place, limit: int) -> list[tuple[Place, Row]]:
    """Of a job there is only its ``id``. A command's ``params`` are None if they are long."""
    params = sa.case((sa.func.length(c.params) <= _SHORT_BYTES, c.params)).label("params")
    queries = (
        (c, sa.select(c.id, c.created_at, c.seq, *_ASKED, params)),
        (j, sa.select(j.id, j.created_at, j.seq).where(j.finished_at.is_(None), j.halted.is_(None))),
    )
    found: list[tuple[Place, Row]] = []
    for is_job, (each, query) in enumerate(queries):
        last_seq = after.seq if is_job == after.is_job else 0 if is_job else 2**53
        last = sa.tuple_(*(sa.literal(part, sa.BigInteger) for part in (after.created_at, last_seq)))
        query = query.where(each.status == "pending_approval", sa.tuple_(each.created_at, each.seq) > last)
        if caller is not None:
            query = query.where(
                each.caller.concat("") == caller
            )  # So that the status's index is the one used.
        listed = rows(connection.execute(query.order_by(each.created_at, each.seq).limit(limit)))
        listed = listed if is_job else with_content(connection, listed)
        found += [(Place(row["created_at"], is_job, row["seq"]), row) for row in listed]
    return sorted(found, key=lambda each: each[0])[:limit]


def member_names(connection: sa.Connection, job_id: str) -> list[str]:
    return sorted(connection.scalars(sa.select(m.agent).where(m.job_id == job_id)))


def member_values(connection: sa.Connection, job_id: str, names: Collection[str]) -> list[Row]:
    """Some of a job's agents, each with the ``values`` that are to be filled into its steps."""
    query = sa.select(m.agent.label("name"), m.fillings.label("values"))
    return rows(connection.execute(query.where(m.job_id == job_id, m.agent.in_(names)).order_by(m.agent)))
