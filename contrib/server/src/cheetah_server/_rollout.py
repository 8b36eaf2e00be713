"""Moves jobs forward. Any node may do it for any job: each move is one transaction under the job's lock.

A move stores only so many commands, and only while few bytes are on their way to agents that have yet to
start. So a job for thousands holds up no other caller, and fills no memory.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from cheetah_core.protocol import FINAL, CommandRequest, Refused, Unreachable, decode, encode, validate

from . import _agents, _moves, _parsers, _policy, _records
from ._access import Caller, caller_by_id
from ._jobs import JobRequest, count_states
from ._node import Node
from ._store import steps
from ._store.database import one, rows
from ._store.tables import Row, agents, commands, descriptions, job_agents, job_steps, jobs

_COMMANDS_PER_MOVE = 200
_STARTING_BYTES = 8 * 1024 * 1024
_STARTING_MS = 2000  # An agent that takes longer to start holds no others back.
_CACHED_PLANS = 32

c, m = commands.c, job_agents.c
_UPDATE_MEMBER = job_agents.update().where(m.job_id == sa.bindparam("job"), m.agent == sa.bindparam("name"))
_STANDING = [column for column in jobs.c if column.name not in ("plan", "sealed")]

log = logging.getLogger("cheetah.server")


class _Plan:
    """A job's request, which never changes, and so is unsealed once and not at each move."""

    def __init__(self, request: bytes) -> None:
        self.request = validate(JobRequest, decode(request))
        self.commands = [self.request.command(number, "-") for number in range(len(self.request.steps))]
        self.largest = max(len(encode(step.model_dump())) for step in self.request.steps)


async def serve_jobs(node: Node) -> None:
    due: set[str] = set()
    filled = asyncio.Event()
    plans: dict[str, _Plan] = {}

    def on_due(job_id: str) -> None:
        due.add(job_id)
        filled.set()

    node.signals.handlers["job_due"] = on_due
    while True:
        await filled.wait()
        filled.clear()
        batch = sorted(due)  # Every node locks them in the same order.
        due.clear()
        await asyncio.gather(*(_advance(node, job_id, plans) for job_id in batch))
        for job_id in list(plans)[:-_CACHED_PLANS]:
            del plans[job_id]


async def _advance(node: Node, job_id: str, plans: dict[str, _Plan]) -> None:
    try:
        move = await node.database.write(lambda connection: _Move(node, connection, job_id, plans).make())
    except Unreachable:
        return  # The sweeper brings every open job round again.
    except Exception:
        log.exception("job %s cannot go on", job_id)
        with suppress(Unreachable):
            node.announce(*await node.database.write(_give_up, job_id, node.database.now()))
        node.signals.fire("job", job_id)
        return
    if move is not None:
        ended = [row for row in move.stored if row["status"] in FINAL]
        node.announce(ended, {row["agent_id"] for row in move.stored if row["status"] == "queued"})
        node.signals.fire("job", job_id)
        if len(move.stored) == _COMMANDS_PER_MOVE:
            node.signals.fire_here("job_due", job_id)


def _give_up(connection: sa.Connection, job_id: str, now: int) -> tuple[list[Row], set[str]]:
    halted = {"status": "failed", "code": "internal_error", "message": "the server's log has the traceback"}
    end = jobs.update().where(jobs.c.id == job_id)
    connection.execute(end.values(status="failed", halted=halted, sealed=None, finished_at=now))
    steps.erase_secrets(connection, job_id)
    # Without their secrets, those that have not started must never be sent.
    return _moves.cancel(connection, (c.job_id == job_id) & (c.status != "running"), "the server", now)


@dataclass
class _Move:
    node: Node
    connection: sa.Connection
    job_id: str
    plans: dict[str, _Plan]
    job: Row = field(init=False)
    plan: _Plan = field(init=False)
    caller: Caller = field(init=False)
    counts: dict[str, int] = field(init=False)
    allowance: int = field(init=False)  # How many commands this move may store.
    arrivals: list[_moves.Arrival] = field(default_factory=list)
    members: list[Row] = field(default_factory=list)
    stored: list[Row] = field(default_factory=list)
    _actions: dict[str | None, Mapping[str, Any]] = field(default_factory=dict)
    _steps: dict[str, Mapping[str, str]] = field(
        default_factory=dict
    )  # The definitions of those known stored.

    def make(self) -> "_Move | None":
        """Returns None if nothing changed."""
        this = jobs.c.id == self.job_id
        job = one(self.connection.execute(sa.select(*_STANDING).where(this).with_for_update()))
        if job is None or job["finished_at"]:
            self.plans.pop(self.job_id, None)
            return None
        self.job, now = dict(job), self.node.database.now()
        if job["status"] == "pending_approval" and not job["halted"]:
            if job["deadline"] >= now:
                return None
            self._halt("expired", "approval_expired", "nobody approved the job in time")
        if self.job_id not in self.plans:
            sealed = self.connection.scalars(sa.select(jobs.c.sealed).where(this)).one()
            self.plans[self.job_id] = _Plan(self.node.vault.unseal(sealed))
        self.plan = self.plans[self.job_id]
        try:
            self.caller = caller_by_id(self.connection, job["token_id"], now)
        except Refused as error:
            self.caller = Caller(job["token_id"], job["caller"], "viewer")
            self._halt("cancelled", "token_revoked", f"the job lost its authority: {error}")

        self.counts, limit = count_states(self.connection, self.job_id), self.plan.request.max_failures
        self.allowance = self._allowance(now)
        self._follow_up()
        if limit and self.counts["failed"] >= limit:
            self._halt("failed", "job_stopped", f"the job stopped after {limit} failed")
        self._start_more()

        if not (self.counts["waiting"] or self.counts["running"]):
            self._conclude(now)
        changed = {key: value for key, value in self.job.items() if key not in job or value != job[key]}
        if not (changed or self.members):
            return None
        self.connection.execute(jobs.update().where(this).values({**changed, "version": job["version"] + 1}))
        if self.members:
            self.connection.execute(_UPDATE_MEMBER, self.members)
        if self.arrivals:
            self._refuse_the_overloaded(now)
            self.stored = _moves.insert(self.connection, self.arrivals)
        return self

    def _halt(self, status: str, code: str, message: str) -> None:
        self.job["halted"] = self.job["halted"] or {"status": status, "code": code, "message": message}

    def _allowance(self, now: int) -> int:
        room = _STARTING_BYTES // self.plan.largest
        if room >= sum(self.counts.values()):
            return _COMMANDS_PER_MOVE
        starting = sa.select(sa.func.count()).join_from(commands, agents, agents.c.id == c.agent_id)
        starting = starting.where(c.job_id == self.job_id, c.created_at > now - _STARTING_MS)
        starting = starting.where(c.started.is_not(True), c.finished_at.is_(None), agents.c.node.is_not(None))
        return min(room - self.connection.scalars(starting).one(), _COMMANDS_PER_MOVE)

    def _members(self, state: str) -> sa.Select[Any]:
        query = sa.select(m.commands, *_agents.SUMMARY).join_from(
            job_agents, agents, agents.c.id == m.agent_id
        )
        return query.where(m.job_id == self.job_id, m.state == state)

    def _follow_up(self) -> None:
        """Take each agent whose step has ended to its next step, or to its end."""
        query = self._members("running").join(commands, c.id == m.current)
        query = query.add_columns(c.action, c.status, c.exit_code).where(c.finished_at.is_not(None))
        # Past the threshold an agent still finishes its steps, so that none is left half changed.
        halted = self.job["halted"] if (self.job["halted"] or {}).get("code") != "job_stopped" else None
        for agent in rows(self.connection.execute(query)):
            if not _records.has_succeeded(agent):
                self._set(agent, "failed", was="running")
            elif len(agent["commands"]) == len(self.plan.commands):
                self._set(agent, "succeeded", was="running")
            elif len(self.arrivals) < self.allowance:
                command = self._next_command(agent, halted)
                self._set(agent, "failed" if halted else "running", was="running", command=command)

    def _start_more(self) -> None:
        halted, counts, batch = self.job["halted"], self.counts, self.plan.request.batch
        count = (_COMMANDS_PER_MOVE if halted else self.allowance) - len(self.arrivals)
        if batch and not halted:
            rest_of_batch = -(counts["running"] + counts["succeeded"] + counts["failed"]) % batch
            count = min(count, rest_of_batch or (0 if counts["running"] else batch))
        if count <= 0 or not counts["waiting"] or (self.node.space.is_low and not halted):
            return
        for agent in rows(self.connection.execute(self._members("waiting").order_by(m.agent).limit(count))):
            command = self._next_command(agent, halted)
            self._set(agent, "skipped" if halted else "running", was="waiting", command=command)

    def _set(self, agent: Row, state: str, *, was: str, command: str | None = None) -> None:
        self.counts[was] -= 1
        self.counts[state] += 1
        ids = [*agent["commands"], command] if command else agent["commands"]
        change = {"state": state, "commands": ids, "current": ids[-1], "version": self.job["version"] + 1}
        self.members.append({"job": self.job_id, "name": agent["name"], **change})

    def _next_command(self, agent: Row, halted: Row | None) -> str:
        """Store the agent's next step. In a halted job that is a record of its not being started."""
        number = len(agent["commands"])
        request = self.plan.commands[number].model_copy(update={"agent": agent["name"]})
        actions = self._actions_of(agent)
        descriptor = _policy.descriptor_for(actions, request)
        decision = _policy.decide(self.node.config, self.caller, agent, request, descriptor)
        if decision.effect == "hold" and self.job["approved_by"]:
            decision = _policy.ALLOW
        held = decision.effect == "hold"  # Its labels have changed since the job was made.
        key = (
            f"{self.job_id}:{number}:{agent['description']}:{held:d}"  # What is masked depends on those two.
        )
        definitions = self._store_step(key, request, actions, held=held)
        row = _records.new_row(
            self.node, self.caller, request, _records.Content(), agent, actions, decision, definitions
        )
        row |= {"job_id": self.job_id, "step_key": key, "approved_by": self.job["approved_by"]}
        if halted:
            status = "cancelled" if halted["status"] == "failed" else halted["status"]
            row |= _moves.ending(status, halted["code"], halted["message"], row["created_at"])
        elif agent["revoked_at"]:
            row |= _moves.ending(
                "cancelled", "agent_revoked", f"{agent['name']} was revoked", row["created_at"]
            )
        blobs = {*request.blobs, *definitions.values()} if row["unsettled"] else ()
        self.arrivals.append(_moves.Arrival(row, blobs))
        return str(row["id"])

    def _store_step(
        self, key: str, request: CommandRequest, actions: Mapping[str, Any], *, held: bool
    ) -> Mapping[str, str]:
        """Returns the registry's definitions for it."""
        if key not in self._steps:
            self._steps[key] = _parsers.digests(self.connection, request.capture)
            if not steps.has_step(self.connection, key):
                content = vars(_records.content_of(self.node, request, actions, held=held))
                self.connection.execute(job_steps.insert(), {"key": key, "job_id": self.job_id, **content})
        return self._steps[key]

    def _refuse_the_overloaded(self, now: int) -> None:
        most = self.node.config.max_queued
        open_rows = {each.row["agent_id"]: each.row for each in self.arrivals if each.row["unsettled"]}
        full = sa.select(c.agent_id).where(c.agent_id.in_(open_rows), c.unsettled).group_by(c.agent_id)
        for agent_id in self.connection.scalars(full.having(sa.func.count() >= most)):
            message = f"{open_rows[agent_id]['agent']} already has {most:,} unfinished commands"
            open_rows[agent_id] |= _moves.ending("expired", "queue_full", message, now)

    def _actions_of(self, agent: Row) -> Mapping[str, Any]:
        key = agent["description"]
        if key not in self._actions:
            body = self.connection.scalar(sa.select(descriptions.c.body).where(descriptions.c.digest == key))
            self._actions[key] = {action["name"]: action for action in body["actions"]} if body else {}
        return self._actions[key]

    def _conclude(self, now: int) -> None:
        halted = self.job["halted"]
        status = halted["status"] if halted else "failed" if self.counts["failed"] else "succeeded"
        self.job |= {"status": status, "finished_at": now, "sealed": None}
        if self.plan.request.sensitive:
            plan = self.connection.scalars(sa.select(jobs.c.plan).where(jobs.c.id == self.job_id)).one()
            self.job["plan"] = {**plan, "steps": [{**step, "params": {}} for step in plan["steps"]]}
        steps.erase_secrets(self.connection, self.job_id)
        del self.plans[self.job_id]
