"""Jobs, and where each of their agents stands. Whoever changes one holds its lock."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from .agents import SUMMARY
from .sql.database import in_batches, one, rows
from .sql.prepared import Prepared
from .sql.tables import Row, agents, commands, job_agents, jobs
from .steps import erase_secrets

STATES = ("waiting", "running", "recovering", "succeeded", "failed", "cancelled", "skipped")
UNDER_WAY = ("running", "recovering")

_SMALL_PAYLOAD_BYTES = 8192
_PAYLOADS_AT_ONCE = 100

c, j, m = commands.c, jobs.c, job_agents.c
_UPDATE_MEMBER = Prepared(
    job_agents.update().where(m.job_id == sa.bindparam("job"), m.agent == sa.bindparam("member"))
)
_STANDING = [column for column in j if column.name not in ("plan", "sealed")]
_VERDICT = (
    c.action,
    c.traits,
    c.status,
    c.exit_code,
    c.partial,
    c.payload_lost,
    c.cancel_requested,
    c.unsettled,
)
_OUTPUT = (c.error, c.lost, c.streams, c.payload_blob)
_ALIKE = (c.caller, c.options, c.started, c.lease_lost, *_VERDICT, *_OUTPUT)
_RESULT = (c.id, c.agent, *_ALIKE, c.created_at, c.finished_at)
_AMONG = c.id.in_(sa.bindparam("ids", expanding=True))
_SETTLED_LATE = sa.select(m.job_id).join(commands, c.id == m.current).where(m.in_doubt, ~c.unsettled)


def add(connection: sa.Connection, job: Row, members: Sequence[Row]) -> None:
    """Each member is an agent, with its ``fillings`` if the steps need any."""
    waiting: Row = {"job_id": job["id"], "state": "waiting", "commands": [], "version": 1}
    connection.execute(jobs.insert(), job)
    connection.execute(
        job_agents.insert(),
        [
            {**waiting, "agent": a["name"], "agent_id": a["id"], "fillings": a.get("fillings")}
            for a in members
        ],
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
    """The open jobs, but for those that can only wait for approval, and any that has had a late outcome."""
    can_move = (j.status != "pending_approval") | (j.deadline < now) | j.halted.is_not(None)
    return list(
        connection.scalars(sa.select(j.id).where(j.finished_at.is_(None), can_move).union(_SETTLED_LATE))
    )


def deny_held(connection: sa.Connection, token_ids: Collection[str]) -> None:
    halted = {"status": "denied", "code": "token_revoked", "message": "the job's token was revoked"}
    held = j.finished_at.is_(None) & (j.status == "pending_approval") & j.halted.is_(None)
    connection.execute(jobs.update().where(held, j.token_id.in_(token_ids)).values(halted=halted))


def abandon(connection: sa.Connection, job_id: str, halted: Row, now: int) -> None:
    """End a job that cannot be taken to its own end. Agents that were under way count as failed."""
    job = load(connection, job_id, lock=True) or {}
    plan, version = job["plan"], job["version"] + 1
    for was, state in (("running", "failed"), ("recovering", "failed"), ("waiting", "skipped")):
        change = job_agents.update().where(m.job_id == job_id, m.state == was)
        connection.execute(change.values(state=state, version=version, due_at=None))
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
    emptied = {key: [{**step, "params": {}} for step in plan.get(key, ())] for key in ("steps", "on_failure")}
    return plan | emptied if plan["sensitive"] else plan


def count_states(connection: sa.Connection, job_id: str) -> dict[str, int]:
    query = sa.select(m.state, sa.func.count()).where(m.job_id == job_id).group_by(m.state)
    return dict.fromkeys(STATES, 0) | dict(connection.execute(query).all())


def count_starting(connection: sa.Connection, job_id: str, since: int) -> int:
    """Its commands made after ``since`` that a connected agent has yet to begin."""
    query = sa.select(sa.func.count()).join_from(commands, agents, agents.c.id == c.agent_id)
    query = query.where(c.job_id == job_id, c.created_at > since, agents.c.node.is_not(None))
    return connection.scalars(query.where(c.started.is_not(True), c.finished_at.is_(None))).one()


def names_now(connection: sa.Connection, job_id: str, members: Collection[str]) -> set[str]:
    """Of some of a job's agents, which may have been renamed since."""
    query = sa.select(m.agent, agents.c.name).outerjoin_from(job_agents, agents, agents.c.id == m.agent_id)
    return {
        now or then for then, now in connection.execute(query.where(m.job_id == job_id)) if then in members
    }


def renamed_members(connection: sa.Connection, job_id: str, members: Collection[str]) -> dict[str, str]:
    """The present name of each of these that has another than the job knows it by."""
    query = sa.select(m.agent, agents.c.name).join_from(job_agents, agents, agents.c.id == m.agent_id)
    query = query.where(m.job_id == job_id, m.agent.in_(members), m.agent != agents.c.name)
    return dict(connection.execute(query).all())


def _with_steps(members: list[Row]) -> list[Row]:
    for member in members:
        member["steps"] = member["steps"] or list(range(len(member["commands"])))
    return members


def changed_members(connection: sa.Connection, job_id: str, version: int) -> list[Row]:
    query = sa.select(m.agent.label("name"), m.state, m.commands, m.steps, m.reason, m.fillings)
    return _with_steps(rows(connection.execute(query.where(m.job_id == job_id, m.version > version))))


def page_of_members(
    connection: sa.Connection,
    job_id: str,
    *,
    state: str | None,
    after: str | None,
    limit: int,
) -> list[Row]:
    query = sa.select(m.agent.label("name"), m.state, m.commands, m.steps, m.reason, m.due_at)
    query = query.where(m.job_id == job_id, m.agent > (after or ""), *([m.state == state] if state else []))
    return _with_steps(rows(connection.execute(query.order_by(m.agent).limit(limit))))


def last_attempts(connection: sa.Connection, job_id: str, step: int) -> dict[str, str]:
    """By the id of its last command for a step, the name of each agent that was not skipped."""
    query = sa.select(m.agent, m.commands, m.steps).where(m.job_id == job_id, m.state != "skipped")
    return {
        attempt: name
        for name, ids, steps in connection.execute(query).all()
        if (attempt := dict(zip(steps or range(len(ids)), ids, strict=True)).get(step))
    }


def _members(job_id: str) -> sa.Select[Any]:
    """Each with its agent's columns. ``member`` is its key in the job."""
    own = (m.agent.label("member"), m.state, m.commands, m.steps, m.reason, m.due_at, m.fillings)
    query = sa.select(*own, *SUMMARY).join_from(job_agents, agents, agents.c.id == m.agent_id)
    return query.where(m.job_id == job_id)


def _with_last_command(job_id: str) -> sa.Select[Any]:
    return (
        _members(job_id).join(commands, c.id == m.current).add_columns(*_VERDICT, c.boot_id.label("sent_to"))
    )


def waiting_members(connection: sa.Connection, job_id: str, count: int) -> list[Row]:
    query = _members(job_id).where(m.state == "waiting").order_by(m.agent).limit(count)
    return _with_steps(rows(connection.execute(query)))


def members_between_steps(
    connection: sa.Connection, job_id: str, due_by: int | None, limit: int
) -> list[Row]:
    """The agents whose command has ended. With ``due_by``, not those that are to pause for longer.

    One ``is_untouched`` if none of its commands ever reached it.
    """
    query = _with_last_command(job_id).where(m.state.in_(UNDER_WAY), c.finished_at.is_not(None))
    if due_by is not None:
        has_succeeded = (
            (c.status == "applied") & (sa.func.coalesce(c.exit_code, 0) == 0) & c.partial.is_not(True)
        )
        is_back = has_succeeded & agents.c.node.is_not(None) & (agents.c.boot_id != c.boot_id)
        query = query.where(m.due_at.is_(None) | (m.due_at <= due_by) | is_back)
    members = _with_steps(rows(connection.execute(query.limit(limit))))
    for member in members:
        member["is_untouched"] = _has_all_expired(connection, member)
    return members


def _has_all_expired(connection: sa.Connection, member: Row) -> bool:
    if member["status"] != "expired" or member["steps"][-1]:
        return False
    earlier = member["commands"][:-1]
    return not earlier or set(connection.scalars(sa.select(c.status).where(c.id.in_(earlier)))) == {"expired"}


def has_late_outcomes(connection: sa.Connection, job_id: str) -> bool:
    return connection.scalar(_SETTLED_LATE.where(m.job_id == job_id).limit(1)) is not None


def members_settled_late(connection: sa.Connection, job_id: str) -> list[Row]:
    """The agents that were given up on while a command was unknown, which has its real outcome now."""
    query = _with_last_command(job_id).add_columns(c.finished_at).where(m.in_doubt, ~c.unsettled)
    return _with_steps(rows(connection.execute(query)))


def update_members(connection: sa.Connection, job_id: str, changes: Sequence[Row]) -> None:
    """Each change has the same keys, with ``member`` among them."""
    _UPDATE_MEMBER.run(connection, [{"job": job_id, **change} for change in changes])


def results(connection: sa.Connection, ids: Sequence[str]) -> Iterator[Row]:
    """How commands stand, without their payloads."""
    for batch in in_batches(ids):
        yield from rows(connection.execute(sa.select(*_RESULT).where(_AMONG), {"ids": batch}))


def distinct_results(connection: sa.Connection, ids: Sequence[str]) -> Iterator[tuple[Row, list[str]]]:
    """Results without their times, each with the ids of some commands that have it. Most of a fleet's are alike.

    A program has no payload here if its streams' digests tell its output.
    """
    is_needed = c.exit_code.is_(None) | c.streams.is_(None)
    is_large = is_needed & (sa.func.length(c.payload) > _SMALL_PAYLOAD_BYTES)
    payload = sa.case((is_needed & ~is_large, c.payload)).label("payload")
    each = sa.select(c.id, c.agent, *_ALIKE, payload, is_large.label("is_large")).where(_AMONG).subquery()
    alike = [column for column in each.c if column.name not in ("id", "agent")]
    any_one = [sa.func.min(each.c[name]).label(name) for name in ("id", "agent")]
    query = sa.select(*any_one, *alike, sa.func.aggregate_strings(each.c.id, " ").label("ids")).group_by(
        *alike
    )
    large: list[str] = []
    for batch in in_batches(ids):
        for row in rows(connection.execute(query, {"ids": batch})):
            if row["is_large"]:
                large += row["ids"].split()
            else:
                yield row, row["ids"].split()
    whole = sa.select(*_RESULT, c.payload).where(_AMONG)
    for at in range(0, len(large), _PAYLOADS_AT_ONCE):
        for row in rows(connection.execute(whole, {"ids": large[at : at + _PAYLOADS_AT_ONCE]})):
            yield row, [row["id"]]


def had_input(connection: sa.Connection, ids: Sequence[str]) -> bool:
    """Whether any of these commands was given a byte."""
    streams = (row["streams"] or {} for row in results(connection, ids))
    return any(each.get("stdin", {}).get("size") for each in streams)


def result(connection: sa.Connection, command_id: str) -> Row | None:
    return one(connection.execute(sa.select(*_RESULT, c.payload).where(c.id == command_id)))
