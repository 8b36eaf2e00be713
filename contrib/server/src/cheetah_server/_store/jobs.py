"""Jobs, and where each of their agents stands. Whoever changes one holds its lock."""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from .agents import SUMMARY
from .sql.database import one, rows
from .sql.tables import Row, agents, commands, job_agents, jobs
from .steps import erase_secrets

STATES = ("waiting", "running", "succeeded", "failed", "skipped")

c, j, m = commands.c, jobs.c, job_agents.c
_UPDATE_MEMBER = job_agents.update().where(m.job_id == sa.bindparam("job"), m.agent == sa.bindparam("name"))
_STANDING = [column for column in j if column.name not in ("plan", "sealed")]
_VERDICT = (c.action, c.traits, c.status, c.exit_code, c.partial)


def add(connection: sa.Connection, job: Row, members: Sequence[Row]) -> None:
    waiting: Row = {"job_id": job["id"], "state": "waiting", "commands": [], "version": 1}
    connection.execute(jobs.insert(), job)
    connection.execute(
        job_agents.insert(), [{**waiting, "agent": a["name"], "agent_id": a["id"]} for a in members]
    )


def load(
    connection: sa.Connection, job_id: str | None, *, lock: bool = False, whole: bool = True
) -> Row | None:
    """Unless ``whole``, without its plan, which may be large."""
    query = (sa.select(jobs) if whole else sa.select(*_STANDING)).where(j.id == job_id)
    return one(connection.execute(query.with_for_update() if lock else query))


def update(connection: sa.Connection, job_id: str, values: Row) -> None:
    connection.execute(jobs.update().where(j.id == job_id).values(values))


def listing(
    connection: sa.Connection, *, caller: str | None, status: str | None, before: int | None, limit: int
) -> list[Row]:
    query = sa.select(jobs).order_by(j.seq.desc()).limit(limit)
    if caller is not None:
        query = query.where(j.caller == caller)
    if status:
        query = query.where(j.status == status)
    if status in ("pending_approval", "running"):
        query = query.where(j.finished_at.is_(None))  # Which has an index.
    return rows(connection.execute(query if before is None else query.where(j.seq < before)))


def movable(connection: sa.Connection, now: int) -> list[str]:
    """The open jobs, but for those that can only wait for approval."""
    can_move = (j.status != "pending_approval") | (j.deadline < now) | j.halted.is_not(None)
    return list(connection.scalars(sa.select(j.id).where(j.finished_at.is_(None), can_move)))


def deny_held(connection: sa.Connection, token_ids: Collection[str]) -> None:
    halted = {"status": "denied", "code": "token_revoked", "message": "the job's token was revoked"}
    held = j.finished_at.is_(None) & (j.status == "pending_approval") & j.halted.is_(None)
    connection.execute(jobs.update().where(held, j.token_id.in_(token_ids)).values(halted=halted))


def abandon(connection: sa.Connection, job_id: str, halted: Row, now: int) -> None:
    """End a job that cannot be taken to its own end. Agents that were under way count as failed."""
    job = load(connection, job_id, lock=True) or {}
    plan, version = job["plan"], job["version"] + 1
    for was, state in (("running", "failed"), ("waiting", "skipped")):
        change = job_agents.update().where(m.job_id == job_id, m.state == was)
        connection.execute(change.values(state=state, version=version))
    ended = {
        "status": halted["status"],
        "halted": halted,
        "sealed": None,
        "finished_at": now,
        "version": version,
    }
    update(connection, job_id, {**ended, "plan": ended_plan(plan)})
    erase_secrets(connection, job_id)


def ended_plan(plan: Row) -> Row:
    """A sensitive job's params go when it ends."""
    return (
        {**plan, "steps": [{**step, "params": {}} for step in plan["steps"]]} if plan["sensitive"] else plan
    )


def count_states(connection: sa.Connection, job_id: str) -> dict[str, int]:
    query = sa.select(m.state, sa.func.count()).where(m.job_id == job_id).group_by(m.state)
    return dict.fromkeys(STATES, 0) | dict(connection.execute(query).all())


def count_starting(connection: sa.Connection, job_id: str, since: int) -> int:
    """Its commands made after ``since`` that a connected agent has yet to begin."""
    query = sa.select(sa.func.count()).join_from(commands, agents, agents.c.id == c.agent_id)
    query = query.where(c.job_id == job_id, c.created_at > since, agents.c.node.is_not(None))
    return connection.scalars(query.where(c.started.is_not(True), c.finished_at.is_(None))).one()


def changed_members(connection: sa.Connection, job_id: str, version: int) -> list[Row]:
    query = sa.select(m.agent.label("name"), m.state, m.commands).where(
        m.job_id == job_id, m.version > version
    )
    return rows(connection.execute(query))


def _members(job_id: str, state: str) -> sa.Select[Any]:
    query = sa.select(m.commands, *SUMMARY).join_from(job_agents, agents, agents.c.id == m.agent_id)
    return query.where(m.job_id == job_id, m.state == state)


def waiting_members(connection: sa.Connection, job_id: str, count: int) -> list[Row]:
    return rows(connection.execute(_members(job_id, "waiting").order_by(m.agent).limit(count)))


def members_between_steps(connection: sa.Connection, job_id: str) -> list[Row]:
    """The agents whose current step has ended, each with how it did."""
    query = _members(job_id, "running").join(commands, c.id == m.current).add_columns(*_VERDICT)
    return rows(connection.execute(query.where(c.finished_at.is_not(None))))


def update_members(connection: sa.Connection, job_id: str, changes: Sequence[Row]) -> None:
    """Each change has its agent's ``name``."""
    connection.execute(_UPDATE_MEMBER, [{"job": job_id, **change} for change in changes])


def applied_commands(connection: sa.Connection, job_id: str) -> list[Row]:
    return rows(
        connection.execute(sa.select(c.id, *_VERDICT).where(c.job_id == job_id, c.status == "applied"))
    )
