"""Starting, following, cancelling, approving and retrying a job."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cheetah_core.protocol import Refused, new_command_id, validate

from .._access import policy
from .._access.caller import Caller
from .._access.vault import Vault
from .._agents.registry import Agents
from .._cluster.signals import Signals
from .._commands.intake import Intake, check_request_size
from .._config import ServerConfig
from .._store import Conflict, Connection, Database, Row, audit, jobs, transitions
from .._store.blobs import BlobStore, hold
from .._store.space import Space
from .._streams.inputs import Inputs
from . import grid
from .checks import check_steps
from .claims import safe_from_claims, without_idle_input
from .late import take_late_outcomes
from .plan import Plan, descriptors_of, draw_up, from_bytes
from .request import JobRequest
from .views import is_whole, masked_step, member_view, view, with_filled
from .views import load as load

_POLL_S = 2


def _view(connection: Connection, caller: Caller, job: Row) -> dict[str, Any]:
    return view(job, jobs.count_states(connection, job["id"]), caller)


def _halting(job: Row, halted: Row) -> Row:
    """Nothing of a held job runs, so its status is known before its agents' records are written."""
    status = halted["status"] if job["status"] == "pending_approval" else job["status"]
    return {"halted": halted, "status": status, "version": job["version"] + 1}


@dataclass(frozen=True)
class Jobs:
    config: ServerConfig
    database: Database
    blobs: BlobStore
    space: Space
    signals: Signals
    vault: Vault
    agents: Agents
    intake: Intake
    inputs: Inputs

    async def create(self, caller: Caller, request: JobRequest, *, only: set[str] | None = None) -> str:
        """Fix the job's agents and store it. Returns its id."""
        caller.require("operator", "starting a job")
        request = await safe_from_claims(self.agents, request)
        if not await self.database.read(jobs.load, request.id, whole=False):
            self.space.require_for_new_work()
        members = await self.agents.select(caller, "*" if only else request.on)
        if only and not (members := [agent for agent in members if agent["name"] in only]):
            raise Refused("agent_not_found", "none of the job's failed agents is still enrolled")
        foreseen = 1
        if len(request.all_steps) > 1:  # A lone step is its agents' to refuse, since nothing else runs.
            foreseen = await check_steps(request, members, self.agents.descriptions)
        described = await descriptors_of(request, members, self.agents.descriptions)
        given, (plan, members) = request, draw_up(request, members, described)
        if given.vars:  # One may have made a secret of a param.
            await safe_from_claims(self.agents, plan.request)
        request, holds = plan.request, await self._holds(caller, plan, members, foreseen)
        shown = [
            masked_step(*each, held=bool(holds)) for each in zip(request.all_steps, described, strict=True)
        ]
        now, job_id = self.database.now(), request.id or new_command_id()
        job = {
            "id": job_id,
            "caller": caller.name,
            "token_id": caller.token_id,
            "status": "pending_approval" if holds else "running",
            "plan": {
                **request.model_dump(exclude={"id", "steps", "on_failure"}),
                "steps": shown[: len(request.steps)],
                "on_failure": shown[len(request.steps) :],
            },
            "sealed": self.vault.seal(plan.to_bytes()),
            "request_mac": self.intake.request_mac(caller, given),
            "version": 1,
            "deadline": now + min(holds) if holds else None,
            "created_at": now,
        }

        def store(connection: Connection) -> None:
            jobs.add(connection, job, members)
            hold(
                connection,
                ("input", job_id),
                {s.input for s in request.all_steps if isinstance(s.input, str)},
                now,
            )
            hold(
                connection,
                ("job", job_id),
                {digest for step in request.all_steps for digest in step.blobs},
                now,
            )
            audit.note(connection, now, caller.name, "job.create", job_id, on=request.on, agents=len(members))

        try:
            await self.database.write(store)
        except Conflict:
            earlier = await self.database.read(jobs.load, job_id, whole=False)
            if not earlier or earlier["request_mac"] != job["request_mac"]:
                raise Refused("conflict", "that id was already used for a different job") from None
        self.signals.fire_here("job_due", job_id)
        return job_id

    async def _holds(self, caller: Caller, plan: Plan, members: list[Row], foreseen: int) -> set[int]:
        """Check all that the steps name. Returns for how long each approval rule that applies would hold them.

        What the agents now say of their actions is good for the first ``foreseen`` steps.
        """
        holds = set()
        for number, step in enumerate(plan.request.all_steps):
            check_request_size(step)
            for digest in step.blobs:
                await self.blobs.find(("caller", caller.name), digest)
            await self.inputs.require(caller, step.input)
            for agent in members:
                work = plan.command(number, agent) if plan.varies(number) else step
                if work is not step:
                    check_request_size(work)
                actions = (await self.agents.descriptions.of(agent))["actions"]
                if (decision := policy.decide(self.config, caller, agent, work, actions)).effect == "hold":
                    holds.add(decision.hold_ms)
                elif policy.is_beyond_scope(decision, caller, work, actions if number < foreseen else {}):
                    raise await self._denial(caller, plan.request, number, agent, decision)
        return holds

    async def _denial(
        self, caller: Caller, request: JobRequest, number: int, agent: Row, decision: policy.Decision
    ) -> Refused:
        """It leaves no command in history, so the audit trail tells of the attempt."""
        details = {"on": request.on, "action": request.all_steps[number].action, "rule": decision.rule}
        await self.database.write(
            audit.note, self.database.now(), caller.name, "job.deny", agent["name"], **details
        )
        why = f"would be denied on {agent['name']}, so nothing was started: {decision.reason}"
        return Refused("forbidden", f"{request.key(number)} {why}")

    async def get(
        self, caller: Caller, job_id: str, *, since: int = 0, timeout_s: float = 0
    ) -> dict[str, Any]:
        """The job, with the agents that changed after version ``since``. Waits a while for a newer version."""

        def read(connection: Connection) -> dict[str, Any]:
            job = load(connection, caller, job_id)
            shown, changed = _view(connection, caller, job), jobs.changed_members(connection, job_id, since)
            agents = sorted(map(member_view, changed), key=lambda agent: agent["name"])
            if job["status"] == "pending_approval" and agents and agents[0]["values"]:
                agents = with_filled(agents, from_bytes(self.vault.unseal(job["sealed"])), shown)
            return {**shown, "agents": agents}

        clock = asyncio.get_running_loop().time
        deadline = clock() + timeout_s
        while True:
            with self.signals.listen("job", job_id) as changed:
                job = await self.database.read(read)
                if job["version"] > since or job["finished_at"] or clock() >= deadline:
                    return job
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed, min(_POLL_S, deadline - clock()))

    async def grid(
        self, caller: Caller, job_id: str, *, state: str | None = None, after: str | None = None, limit: int
    ) -> dict[str, Any]:
        """A page of agents by steps. The module `grid` explains it."""
        return await self.database.read(grid.grid, caller, job_id, state=state, after=after, limit=limit)

    async def groups(
        self, caller: Caller, job_id: str, step: int, *, start: int = 0, limit: int
    ) -> dict[str, Any]:
        """A page of one step's results, with the identical ones grouped."""
        return await self.database.read(grid.groups, caller, job_id, step, start=start, limit=limit)

    async def listing(
        self, caller: Caller, *, status: str | None, limit: int, before: int | None
    ) -> dict[str, Any]:
        def read(connection: Connection) -> dict[str, Any]:
            found = jobs.listing(
                connection, caller=caller.confined_to, status=status, before=before, limit=limit + 1
            )
            cursor = found[limit - 1]["seq"] if len(found) > limit else None
            return {"jobs": [_view(connection, caller, job) for job in found[:limit]], "next_cursor": cursor}

        return await self.database.read(read)

    async def cancel(self, caller: Caller, job_id: str) -> None:
        """Cancel what is running, and start nothing more."""
        caller.require("operator", "cancelling")
        now = self.database.now()

        def change(connection: Connection) -> transitions.Cancelled:
            job = load(connection, caller, job_id, lock=True)
            halted = {
                "status": "cancelled",
                "code": "cancelled",
                "message": f"{caller.name} cancelled the job",
            }
            if is_open := not job["finished_at"] and job["status"] in ("pending_approval", "running"):
                jobs.update(connection, job_id, _halting(job, halted))
            # A job that has ended may have left commands with agents that it gave up on.
            ended, agent_ids = transitions.cancel_job(connection, job_id, caller.name, now)
            if is_open or agent_ids:
                audit.note(connection, now, caller.name, "job.cancel", job_id)
            return ended, agent_ids

        self.signals.announce(*await self.database.write(change))
        self.signals.fire_here("job_due", job_id)

    async def decide(self, caller: Caller, job_id: str, *, approve: bool) -> None:
        caller.require("operator", "deciding on a job", unscoped=True)
        now = self.database.now()

        def change(connection: Connection) -> None:
            job = load(connection, caller, job_id, lock=True)
            policy.check_approver(caller, job, "job")
            if job["halted"] or job["deadline"] < now:
                raise Refused("conflict", "the job was cancelled, or the time for approving it has run out")
            rejection = {"status": "denied", "code": "rejected", "message": f"{caller.name} rejected the job"}
            values: Row = (
                {"status": "running", "approved_by": caller.name} if approve else _halting(job, rejection)
            )
            jobs.update(connection, job_id, values)
            audit.note(connection, now, caller.name, "job.approve" if approve else "job.reject", job_id)

        await self.database.write(change)
        self.signals.fire_here("job_due", job_id)

    async def reveal(self, caller: Caller, job_id: str) -> dict[str, Any]:
        """Show an approver the secret params of what it is to decide on, and note that in the audit trail."""
        job = await self.database.read(load, caller, job_id)
        policy.check_approver(caller, job, "job")
        await self.database.write(audit.note, self.database.now(), caller.name, "job.reveal", job_id)
        plan = from_bytes(self.vault.unseal(job["sealed"]))
        whole = plan.request.model_dump(include={"steps", "on_failure"}, exclude_defaults=True)
        if plan.names:
            whole["agents"] = with_filled((await self.get(caller, job_id))["agents"], plan, whole)
        return whole

    async def retry(self, caller: Caller, job_id: str, *, skipped: bool, again: Row) -> str:
        """A new job, from the first step, for the agents that failed and perhaps those never started.

        ``again`` has the steps and what goes with them, if they are to replace the job's own.
        """
        stored = await self.database.read(load, caller, job_id)
        await self.database.write(take_late_outcomes, job_id)
        job = await self.get(caller, job_id)
        if job["finished_at"] is None:
            raise Refused("conflict", "the job has not ended")
        names = {
            agent["name"]
            for agent in job["agents"]
            if agent["state"] in ("failed", "skipped" if skipped else "")
        }
        if not names:
            raise Refused("conflict", "no agent of the job failed")
        if not again and not is_whole(stored, job):
            raise Refused(
                "conflict", "the job's secret params were erased when it ended; give its steps again"
            )
        plan = {key: job[key] for key in JobRequest.model_fields if key != "id"}
        request = validate(JobRequest, plan | again)
        if not again:
            await self._require_input(caller, job, request)
            request = without_idle_input(request)
        return await self.create(
            caller, request, only=await self.database.read(jobs.names_now, job_id, names)
        )

    async def _require_input(self, caller: Caller, job: Row, request: JobRequest) -> None:
        """Raises unless a retry can give each step the input that it had."""
        live = [step for step in request.all_steps if step.input is True]
        ids = [each for agent in job["agents"] for each in agent["commands"]]
        if live and (
            not all(each.input_optional for each in live) or await self.database.read(jobs.had_input, ids)
        ):
            raise Refused("conflict", "the job's input came from its caller and was not kept; send it again")
        for step in request.all_steps:
            try:
                await self.inputs.require(caller, step.input)
            except Refused:
                raise Refused(
                    "conflict", "the job's files or input are no longer stored; give its steps again"
                ) from None
