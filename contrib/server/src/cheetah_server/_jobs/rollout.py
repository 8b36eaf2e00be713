"""Moves jobs forward. Any node may do it for any job: each move is one transaction under the job's lock.

A move stores only so many commands, and only while few bytes are on their way to agents that have yet to
start. So a job for thousands holds up no other caller, and fills no memory.
"""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from cheetah_core.protocol import FINAL, CommandRequest, Refused, Unreachable

from .._access import policy
from .._access.caller import Caller
from .._access.tokens import caller_by_id
from .._access.vault import Vault
from .._agents.connected import Connected
from .._agents.descriptions import indexed
from .._cluster.signals import Signals
from .._commands.intake import Content, Intake
from .._config import ServerConfig
from .._delivery.link import AgentLink
from .._store import Connection, Database, Row, agents, commands, delivery, jobs, parsers, steps, transitions
from .._store.space import Space
from .course import Turn, conclusion, next_turn
from .dispatch import dispatch
from .late import member_change, take_late_outcomes
from .plan import Plan, from_bytes

_COMMANDS_PER_MOVE = 200
_STARTING_BYTES = 8 * 1024 * 1024
_STARTING_MS = 2000  # An agent that takes longer to start holds no others back.
_CACHED_PLANS = 32

log = logging.getLogger("cheetah.server")


@dataclass(frozen=True)
class Rollout:
    config: ServerConfig
    database: Database
    space: Space
    signals: Signals
    vault: Vault
    intake: Intake
    connected: Connected[AgentLink]
    plans: dict[str, Plan] = field(default_factory=dict)  # One never changes, so it is unsealed once.

    async def advance(self, job_ids: list[str]) -> None:
        await asyncio.gather(*map(self._advance, job_ids))
        for job_id in list(self.plans)[:-_CACHED_PLANS]:
            del self.plans[job_id]

    async def _advance(self, job_id: str) -> None:
        try:
            move = await self.database.write(lambda connection: _Move(self, connection, job_id).make())
        except Unreachable:
            return  # The sweeper brings every open job round again.
        except Exception:
            log.exception("job %s cannot go on", job_id)
            with suppress(Unreachable):
                self.signals.announce(*await self.database.write(_give_up, job_id, self.database.now()))
            self.signals.fire("job", job_id)
            return
        if move is not None:
            self.signals.announce(row for row in move.stored if row["status"] in FINAL)
            queued = [row for row in move.stored if row["status"] == "queued"]
            dispatch(self.database, self.signals, self.connected, queued)
            self.signals.fire("job", job_id)
            if len(move.members) >= _COMMANDS_PER_MOVE:
                self.signals.fire_here("job_due", job_id)
            for due_at in {member["due_at"] for member in move.members} - {None}:
                # The sweeper would be up to a second late.
                pause_s = (due_at + 1 - self.database.now()) / 1000
                asyncio.get_running_loop().call_later(pause_s, self.signals.fire_here, "job_due", job_id)


def _give_up(connection: Connection, job_id: str, now: int) -> transitions.Cancelled:
    halted = {"status": "failed", "code": "internal_error", "message": "the server's log has the traceback"}
    jobs.abandon(connection, job_id, halted, now)
    # Without their secrets, those that have not started must never be sent.
    return transitions.cancel_job(connection, job_id, "the server", now, running_too=False)


@dataclass
class _Move:
    rollout: Rollout
    connection: Connection
    job_id: str
    job: Row = field(init=False)
    plan: Plan = field(init=False)
    caller: Caller = field(init=False)
    counts: dict[str, int] = field(init=False)
    allowance: int = field(init=False)  # How many commands this move may store.
    arrivals: list[delivery.Arrival] = field(default_factory=list)
    members: list[Row] = field(default_factory=list)
    stored: list[Row] = field(default_factory=list)
    _actions: dict[str | None, Mapping[str, Any]] = field(default_factory=dict)
    _definitions: dict[int, Mapping[str, str]] = field(default_factory=dict)  # The registry's, for each step.
    _stored_steps: set[str] = field(default_factory=set)

    def make(self) -> "_Move | None":
        """Returns None if nothing changed."""
        has_news = take_late_outcomes(self.connection, self.job_id)
        job, plans = jobs.load(self.connection, self.job_id, lock=True, whole=False), self.rollout.plans
        if job is None or job["finished_at"]:
            plans.pop(self.job_id, None)
            return self if has_news else None
        self.job, now = dict(job), self.rollout.database.now()
        if job["status"] == "pending_approval" and not job["halted"]:
            if job["deadline"] >= now:
                return None
            self._halt("expired", "approval_expired", "nobody approved the job in time")
        if self.job_id not in plans:
            plans[self.job_id] = from_bytes(self.rollout.vault.unseal(self._stored("sealed")))
        self.plan = plans[self.job_id]
        try:
            self.caller = caller_by_id(self.connection, job["token_id"], now)
        except Refused as error:
            self.caller = Caller(job["token_id"], job["caller"], "viewer")
            self._halt("cancelled", "token_revoked", f"the job lost its authority: {error}")

        self.counts, limit = jobs.count_states(self.connection, self.job_id), self.plan.request.max_failures
        self.allowance = self._allowance(now)
        self._follow_up(now)
        if limit and (failed := self.counts["failed"] + self.counts["recovering"]) >= limit:
            if (self.job["halted"] or {}).get("code") == "job_stopped":
                self.job["halted"] = None  # Agents that were under way add to the count.
            self._halt("failed", "job_stopped", f"the job stopped after {failed} failed")
        self._start_more()

        if not (self.counts["waiting"] or self._under_way):
            self._conclude(now)
        changed = {key: value for key, value in self.job.items() if key not in job or value != job[key]}
        if not (changed or self.members):
            return self if has_news else None
        jobs.update(self.connection, self.job_id, {**changed, "version": job["version"] + 1})
        if self.members:
            jobs.update_members(self.connection, self.job_id, self.members)
        if self.arrivals:
            self._refuse_the_overloaded(now)
            self.stored = delivery.insert(self.connection, self.arrivals)
        return self

    def _stored(self, column: str) -> Any:
        return (jobs.load(self.connection, self.job_id) or {})[column]

    def _halt(self, status: str, code: str, message: str) -> None:
        self.job["halted"] = self.job["halted"] or {"status": status, "code": code, "message": message}

    def _allowance(self, now: int) -> int:
        room = _STARTING_BYTES // self.plan.largest
        if room >= sum(self.counts.values()):
            return _COMMANDS_PER_MOVE
        return min(
            room - jobs.count_starting(self.connection, self.job_id, now - _STARTING_MS), _COMMANDS_PER_MOVE
        )

    @property
    def _under_way(self) -> int:
        return sum(self.counts[state] for state in jobs.UNDER_WAY)

    def _follow_up(self, now: int) -> None:
        """Take each agent whose command has ended to its next one, or to its end."""
        # Past the threshold an agent still finishes its steps, so that none is left half changed.
        halted = self.job["halted"] if (self.job["halted"] or {}).get("code") != "job_stopped" else None
        due_by = None if halted else now
        for agent in jobs.members_between_steps(self.connection, self.job_id, due_by, _COMMANDS_PER_MOVE):
            turn = next_turn(self.plan.request, agent, halted, now)
            is_pausing = turn.due_at is not None and turn.due_at == agent["due_at"]
            if not is_pausing and (turn.step is None or len(self.arrivals) < self.allowance):
                self._take(agent, turn, halted)

    def _start_more(self) -> None:
        halted, counts, batch = self.job["halted"], self.counts, self.plan.request.batch
        count = (_COMMANDS_PER_MOVE if halted else self.allowance) - len(self.arrivals)
        if batch and not halted:
            rest_of_batch = -(sum(counts.values()) - counts["waiting"]) % batch
            count = min(count, rest_of_batch or (0 if self._under_way else batch))
        if count <= 0 or not counts["waiting"] or (self.rollout.space.is_low and not halted):
            return
        for agent in jobs.waiting_members(self.connection, self.job_id, count):
            self._take(agent, Turn("skipped" if halted else "running", 0), halted)

    def _take(self, agent: Row, turn: Turn, halted: Row | None) -> None:
        self.counts[agent["state"]] -= 1
        self.counts[turn.state] += 1
        if turn.step is not None:
            agent["commands"].append(self._next_command(agent, turn.step, halted))
            agent["steps"].append(turn.step)
        self.members.append(member_change(agent, turn, self.job["version"] + 1))

    def _next_command(self, agent: Row, number: int, halted: Row | None) -> str:
        """Store one of the agent's steps. In a halted job that is a record of its not being started."""
        request = self.plan.command(number, agent)
        actions = self._actions_of(agent)
        decision = policy.decide(self.rollout.config, self.caller, agent, request, actions)
        if decision.effect == "hold" and self.job["approved_by"]:
            decision = replace(policy.ALLOW, cleared=decision.cleared)
        held = decision.effect == "hold"  # Its labels have changed since the job was made.
        content, key = Content(), None
        if self.plan.varies(number):
            content = self.rollout.intake.content_of(request, actions, held=held)
        else:  # What is masked depends on the last two.
            key = f"{self.job_id}:{number}:{agent['description']}:{held:d}"
            self._store_step(key, request, actions, held=held)
        if number not in self._definitions:
            self._definitions[number] = parsers.digests(self.connection, request.capture)
        definitions = self._definitions[number]
        row = self.rollout.intake.new_row(
            self.caller, request, content, agent, actions, decision, definitions
        )
        row |= {"job_id": self.job_id, "step_key": key, "approved_by": self.job["approved_by"]}
        if halted:
            status = "cancelled" if halted["status"] == "failed" else halted["status"]
            row |= transitions.ending(status, halted["code"], halted["message"], row["created_at"])
        elif agent["revoked_at"]:
            row |= transitions.ending(
                "cancelled", "agent_revoked", f"{agent['name']} was revoked", row["created_at"]
            )
        elif self.plan.is_misread(number, agent["description"], actions):
            message = (
                f"{agent['name']} no longer reads the step's params as they were quoted; start the job again"
            )
            row |= transitions.ending(
                "denied", "policy_denied", message, row["created_at"], by="central_policy"
            )
        blobs = {*request.blobs, *definitions.values()} if row["unsettled"] else ()
        self.arrivals.append(delivery.Arrival(row, blobs))
        return str(row["id"])

    def _store_step(
        self, key: str, request: CommandRequest, actions: Mapping[str, Any], *, held: bool
    ) -> None:
        if key not in self._stored_steps and not steps.exists(self.connection, key):
            content = self.rollout.intake.content_of(request, actions, held=held)
            steps.add(self.connection, key, self.job_id, vars(content))
        self._stored_steps.add(key)

    def _refuse_the_overloaded(self, now: int) -> None:
        most = self.rollout.config.max_queued
        open_rows = {each.row["agent_id"]: each.row for each in self.arrivals if each.row["unsettled"]}
        for agent_id in commands.overloaded(self.connection, open_rows, most):
            message = f"{open_rows[agent_id]['agent']} already has {most:,} unfinished commands"
            open_rows[agent_id] |= transitions.ending("expired", "queue_full", message, now)

    def _actions_of(self, agent: Row) -> Mapping[str, Any]:
        key = agent["description"]
        if key not in self._actions:
            self._actions[key] = indexed(agents.description(self.connection, key))["actions"]
        return self._actions[key]

    def _conclude(self, now: int) -> None:
        self.job |= {**conclusion(self.job["halted"], self.counts), "finished_at": now, "sealed": None}
        if self.plan.request.sensitive:
            self.job["plan"] = jobs.ended_plan(self._stored("plan"))
        steps.erase_secrets(self.connection, self.job_id)
        del self.rollout.plans[self.job_id]
