"""Moves jobs forward. Any node may do it for any job: each move is one transaction under the job's lock."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from cheetah_core import FINAL, Refused, Unreachable, decode, validate

from . import _agents, _commands, _moves, _parsers, _policy, _records
from ._access import Caller, caller_by_id
from ._jobs import JobRequest, count_states
from ._node import Node
from ._store.database import one, rows
from ._store.tables import Row, agents, commands, descriptions, job_agents, jobs

m = job_agents.c
_UPDATE_MEMBER = job_agents.update().where(m.job_id == sa.bindparam("job"), m.agent == sa.bindparam("name"))

log = logging.getLogger("cheetah.server")


async def serve_jobs(node: Node) -> None:
    due: set[str] = set()
    filled = asyncio.Event()

    def on_due(job_id: str) -> None:
        due.add(job_id)
        filled.set()

    node.signals.handlers["job_due"] = on_due
    while True:
        await filled.wait()
        filled.clear()
        batch = sorted(due)  # Every node locks them in the same order.
        due.clear()
        await asyncio.gather(*(_advance(node, job_id) for job_id in batch))


async def _advance(node: Node, job_id: str) -> None:
    try:
        created = await node.database.write(lambda connection: _Move(node, connection, job_id).make())
    except Unreachable:
        return  # The sweeper brings every open job round again.
    except Exception:
        log.exception("job %s cannot go on", job_id)
        halted = {
            "status": "failed",
            "code": "internal_error",
            "message": "the server's log has the traceback",
        }
        give_up = (
            jobs.update()
            .where(jobs.c.id == job_id)
            .values(status="failed", halted=halted, sealed=None, finished_at=node.database.now())
        )
        with suppress(Unreachable):
            await node.database.write(lambda connection: connection.execute(give_up).rowcount)
        created = []
    if created is not None:
        ended = [row for row in created if row["status"] in FINAL]
        _commands.announce(node, ended, {row["agent_id"] for row in created if row["status"] == "queued"})
        node.signals.fire("job", job_id)


@dataclass
class _Move:
    node: Node
    connection: sa.Connection
    job_id: str
    job: Row = field(init=False)
    request: JobRequest = field(init=False)
    caller: Caller = field(init=False)
    arrivals: list[_moves.Arrival] = field(default_factory=list)
    members: list[Row] = field(default_factory=list)
    _actions: dict[str | None, Mapping[str, Any]] = field(default_factory=dict)

    def make(self) -> list[Row] | None:
        """Returns the commands that it stored, or None if nothing changed."""
        this = jobs.c.id == self.job_id
        job = one(self.connection.execute(sa.select(jobs).where(this).with_for_update()))
        if job is None or job["finished_at"]:
            return None
        self.job, now = dict(job), self.node.database.now()
        if job["status"] == "pending_approval" and not job["halted"]:
            if job["deadline"] >= now:
                return None
            self._halt("expired", "approval_expired", "nobody approved the job in time")
        self.request = validate(JobRequest, decode(self.node.vault.unseal(job["sealed"])))
        try:
            self.caller = caller_by_id(self.connection, job["token_id"], now)
        except Refused as error:
            self.caller = Caller(job["token_id"], job["caller"], "viewer")
            self._halt("cancelled", "token_revoked", f"the job lost its authority: {error}")

        counts = count_states(self.connection, self.job_id)
        self._follow_up(counts)
        if counts["failed"] >= (self.request.max_failures or float("inf")):
            self._halt("failed", "job_stopped", f"the job stopped after {self.request.max_failures} failed")
        if counts["waiting"] and (self.job["halted"] or not counts["running"]):
            self._start_batch(counts)

        if not (counts["waiting"] or counts["running"]):
            self._conclude(counts, now)
        if self.job == job and not self.members:
            return None
        self.connection.execute(jobs.update().where(this).values({**self.job, "version": job["version"] + 1}))
        if self.members:
            self.connection.execute(_UPDATE_MEMBER, self.members)
        return _moves.insert(self.connection, self.arrivals) if self.arrivals else []

    def _halt(self, status: str, code: str, message: str) -> None:
        self.job["halted"] = self.job["halted"] or {"status": status, "code": code, "message": message}

    def _members(self, state: str) -> sa.Select[Any]:
        query = sa.select(m.commands, *_agents.SUMMARY).join_from(
            job_agents, agents, agents.c.id == m.agent_id
        )
        return query.where(m.job_id == self.job_id, m.state == state)

    def _follow_up(self, counts: dict[str, int]) -> None:
        """Take each agent whose step has ended to its next step, or to its end."""
        c = commands.c
        query = self._members("running").join(commands, c.id == m.current).add_columns(c.status, c.exit_code)
        halted = self.job["halted"]
        for agent in rows(self.connection.execute(query.where(c.finished_at.is_not(None)))):
            failed = agent["status"] != "applied" or agent["exit_code"]
            if failed or len(agent["commands"]) == len(self.request.steps):
                self._set(agent, "failed" if failed else "succeeded", counts, was="running")
            # Past the threshold an agent still finishes its steps, so that none is left half changed.
            elif halted and halted["code"] != "job_stopped":
                self._set(agent, "failed", counts, was="running", command=self._next_command(agent, halted))
            else:
                self._set(agent, "running", counts, was="running", command=self._next_command(agent, None))

    def _start_batch(self, counts: dict[str, int]) -> None:
        halted = self.job["halted"]
        query = self._members("waiting").order_by(m.agent).limit(None if halted else self.request.batch)
        for agent in rows(self.connection.execute(query)):
            command = self._next_command(agent, halted)
            self._set(agent, "skipped" if halted else "running", counts, was="waiting", command=command)

    def _set(
        self, agent: Row, state: str, counts: dict[str, int], *, was: str, command: str | None = None
    ) -> None:
        counts[was] -= 1
        counts[state] += 1
        ids = [*agent["commands"], command] if command else agent["commands"]
        change = {"state": state, "commands": ids, "current": ids[-1], "version": self.job["version"] + 1}
        self.members.append({"job": self.job_id, "name": agent["name"], **change})

    def _next_command(self, agent: Row, halted: Row | None) -> str:
        """Store the agent's next step. In a halted job that is a record of its not being started."""
        request = self.request.command(len(agent["commands"]), agent["name"])
        actions = self._actions_of(agent)
        descriptor = _policy.descriptor_for(actions, request)
        decision = _policy.decide(self.node.config, self.caller, agent, request, descriptor)
        if decision.effect == "hold" and self.job["approved_by"]:
            decision = _policy.ALLOW
        definitions = _parsers.digests(self.connection, request.capture)
        row = _records.new_row(self.node, self.caller, request, agent, actions, decision, definitions)
        row |= {"job_id": self.job_id, "approved_by": self.job["approved_by"]}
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

    def _actions_of(self, agent: Row) -> Mapping[str, Any]:
        key = agent["description"]
        if key not in self._actions:
            body = self.connection.scalar(sa.select(descriptions.c.body).where(descriptions.c.digest == key))
            self._actions[key] = {action["name"]: action for action in body["actions"]} if body else {}
        return self._actions[key]

    def _conclude(self, counts: dict[str, int], now: int) -> None:
        halted, plan = self.job["halted"], self.job["plan"]
        status = halted["status"] if halted else "failed" if counts["failed"] else "succeeded"
        if plan["sensitive"]:
            plan = {**plan, "steps": [{**step, "params": {}} for step in plan["steps"]]}
        self.job |= {"status": status, "finished_at": now, "sealed": None, "plan": plan}
