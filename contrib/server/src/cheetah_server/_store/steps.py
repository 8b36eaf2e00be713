"""The content that a job's commands share. Whoever adds or drops a step holds its job's lock."""

from collections.abc import Collection

import sqlalchemy as sa

from .sql.database import rows
from .sql.tables import Row, commands, job_steps

s = job_steps.c


def with_content(connection: sa.Connection, found: list[Row]) -> list[Row]:
    """Commands' rows, each with its ``params``, ``sealed`` and ``capture`` wherever those are stored."""
    keys = {row["step_key"] for row in found} - {None}
    if not keys:
        return found
    query = sa.select(s.key, s.params, s.sealed, s.capture).where(s.key.in_(keys))
    shared = {step.pop("key"): step for step in rows(connection.execute(query))}
    # A step is gone only if its command was erased or deleted since that row was read.
    return [row | shared.get(row["step_key"], {}) for row in found]


def exists(connection: sa.Connection, key: str) -> bool:
    return connection.scalar(sa.select(s.key).where(s.key == key)) is not None


def add(connection: sa.Connection, key: str, job_id: str, content: Row) -> None:
    connection.execute(job_steps.insert(), {"key": key, "job_id": job_id, **content})


def erase_secrets(connection: sa.Connection, job_id: str) -> None:
    connection.execute(
        job_steps.update().where(s.job_id == job_id, s.sealed.is_not(None)).values(sealed=None)
    )


def drop_unused(connection: sa.Connection, keys: Collection[str | None]) -> None:
    if wanted := [key for key in keys if key]:
        in_use = sa.exists().where(commands.c.step_key == s.key)
        connection.execute(job_steps.delete().where(s.key.in_(wanted), ~in_use))
