"""Jobs as callers see them: one action or ordered steps, on every agent that a selector matches."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import Field

from cheetah_core.protocol import (
    MASK,
    WHOLE,
    ActionName,
    Capture,
    CommandId,
    CommandRequest,
    Model,
    Refused,
    Sha256,
    Tag,
    Target,
    decode,
    encode,
    mask_params,
    new_command_id,
    validate,
)

from . import _agents, _audit, _moves, _policy, _records, _visibility
from ._access import Caller
from ._node import Node
from ._selector import SelectorText
from ._store.blobs import hold
from ._store.database import one, rows
from ._store.tables import Row, commands, job_agents, jobs

STATES = ("waiting", "running", "succeeded", "failed", "skipped")

_POLL_S = 2
_Count = Annotated[int, Field(ge=1, le=1_000_000), WHOLE]
_Milliseconds = Annotated[int, Field(ge=1, lt=2**53), WHOLE]


class Step(Model):
    action: ActionName
    params: dict[str, Any] = {}
    target: Target | None = None
    capture: Capture | None = None
    timeout_ms: _Milliseconds | None = None
    blobs: list[Sha256] = Field(default=[], max_length=64)


class JobRequest(Model):
    id: CommandId | None = Field(
        default=None, description="Chosen by the caller, it makes sending again safe."
    )
    on: SelectorText
    steps: list[Step] = Field(min_length=1, max_length=32)
    batch: _Count | None = Field(default=None, description="Start this many agents, and wait for them all.")
    max_failures: _Count | None = Field(
        default=None, description="Start no more agents after this many fail."
    )
    queue_ms: _Milliseconds | None = None
    tags: list[Tag] = Field(default=[], max_length=16)
    sensitive: bool = False

    def command(self, step: int, agent: str) -> CommandRequest:
        shared: Row = {"queue_ms": self.queue_ms, "tags": self.tags, "sensitive": self.sensitive}
        return CommandRequest(agent=agent, **dict(self.steps[step]), **shared)


def _masked(step: Step, descriptors: list[Any], *, held: bool) -> Row:
    """The step without what is secret to any of the job's agents."""
    versions = [mask_params(step.params, each, step.target, outline=held) for each in descriptors or [None]]
    return {**step.model_dump(exclude_defaults=True), "params": _most_masked(step.params, versions)}


def _most_masked(real: Any, versions: list[Any]) -> Any:
    masked = [version for version in versions if version != real]
    if isinstance(real, dict) and all(isinstance(version, dict) for version in masked):
        return {key: _most_masked(item, [version[key] for version in masked]) for key, item in real.items()}
    return real if not masked else masked[0] if masked.count(masked[0]) == len(masked) else MASK


async def create(node: Node, caller: Caller, request: JobRequest, *, only: set[str] | None = None) -> str:
    """Fix the job's agents and store it. Returns its id."""
    caller.require("operator", "starting a job")
    if not await node.database.select(sa.select(jobs.c.id).where(jobs.c.id == request.id)):
        node.space.require_for_new_work()
    members = await _agents.select(node, caller, "*" if only else request.on)
    if only and not (members := [agent for agent in members if agent["name"] in only]):
        raise Refused("agent_not_found", "none of the job's failed agents is still enrolled")
    holds, described = [], []
    for number, step in enumerate(request.steps):
        command = request.command(number, members[0]["name"])
        _records.check_request_size(command)
        for digest in step.blobs:
            await node.blobs.find(("caller", caller.name), digest)
        descriptors = {}
        for agent in members:
            actions = (await _agents.describe(node, agent))["actions"]
            if step.action in actions:
                descriptors[agent["description"]] = actions[step.action]
            decision = _policy.decide(
                node.config, caller, agent, command, _policy.descriptor_for(actions, command)
            )
            holds += [decision.hold_ms] if decision.effect == "hold" else []
        described.append(list(descriptors.values()))
    shown = [_masked(*each, held=bool(holds)) for each in zip(request.steps, described, strict=True)]
    now = node.database.now()
    job = {
        "id": request.id or new_command_id(),
        "caller": caller.name,
        "token_id": caller.token_id,
        "status": "pending_approval" if holds else "running",
        "plan": {**request.model_dump(exclude={"id", "steps"}), "steps": shown},
        "sealed": node.vault.seal(encode(request.model_dump(exclude_defaults=True))),
        "request_mac": _records.request_mac(node, caller, request),
        "version": 1,
        "deadline": now + min(holds) if holds else None,
        "created_at": now,
    }
    waiting: Row = {"job_id": job["id"], "state": "waiting", "commands": [], "version": 1}

    def store(connection: sa.Connection) -> None:
        connection.execute(jobs.insert(), job)
        hold(
            connection,
            ("job", str(job["id"])),
            {digest for step in request.steps for digest in step.blobs},
            now,
        )
        connection.execute(
            job_agents.insert(), [{**waiting, "agent": a["name"], "agent_id": a["id"]} for a in members]
        )
        _audit.note(
            connection, now, caller.name, "job.create", str(job["id"]), on=request.on, agents=len(members)
        )

    try:
        await node.database.write(store)
    except sa.exc.IntegrityError:
        same = sa.select(jobs.c.id).where(jobs.c.id == job["id"], jobs.c.request_mac == job["request_mac"])
        if not await node.database.select(same):
            raise Refused("conflict", "that id was already used for a different job") from None
    node.signals.fire_here("job_due", str(job["id"]))
    return str(job["id"])


def load(connection: sa.Connection, caller: Caller, job_id: str, *, lock: bool = False) -> Row:
    query = sa.select(jobs).where(jobs.c.id == job_id)
    job = one(connection.execute(query.with_for_update() if lock else query))
    if job is None or not caller.sees(job):
        raise Refused("not_found", f"there is no job {job_id}")
    return job


def count_states(connection: sa.Connection, job_id: str) -> dict[str, int]:
    query = sa.select(job_agents.c.state, sa.func.count()).where(job_agents.c.job_id == job_id)
    return {
        **dict.fromkeys(STATES, 0),
        **dict(connection.execute(query.group_by(job_agents.c.state)).all()),
    }


def _view(connection: sa.Connection, caller: Caller, job: Row) -> dict[str, Any]:
    def shown_params(step: Row) -> Any:
        command = {**job, "options": job["plan"], "action": step["action"], "params": encode(step["params"])}
        if _visibility.is_withheld(command, caller):
            return {}
        return decode(_visibility.shown_part("params", command, caller) or b"{}")

    plan = job["plan"]
    if not _visibility.is_own(job, caller):
        plan = {**plan, "steps": [{**step, "params": shown_params(step)} for step in plan["steps"]]}
    shown = ("id", "caller", "status", "version", "halted", "approved_by", "created_at", "finished_at")
    return {**{key: job[key] for key in shown}, **plan, "counts": count_states(connection, job["id"])}


async def get(
    node: Node, caller: Caller, job_id: str, *, since: int = 0, timeout_s: float = 0
) -> dict[str, Any]:
    """The job, with the agents that changed after version ``since``. Waits a while for a newer version."""

    def read(connection: sa.Connection) -> dict[str, Any]:
        view = _view(connection, caller, load(connection, caller, job_id))
        m = job_agents.c
        changed = sa.select(m.agent.label("name"), m.state, m.commands).where(
            m.job_id == job_id, m.version > since
        )
        return {**view, "agents": sorted(rows(connection.execute(changed)), key=lambda agent: agent["name"])}

    clock = asyncio.get_running_loop().time
    deadline = clock() + timeout_s
    while True:
        with node.signals.listen("job", job_id) as changed:
            job = await node.database.read(read)
            if job["version"] > since or job["finished_at"] or clock() >= deadline:
                return job
            with suppress(TimeoutError):
                await asyncio.wait_for(changed, min(_POLL_S, deadline - clock()))


async def listing(
    node: Node, caller: Caller, *, status: str | None, limit: int, before: int | None
) -> dict[str, Any]:
    query = sa.select(jobs).order_by(jobs.c.seq.desc()).limit(limit + 1)
    if caller.scoped:
        query = query.where(jobs.c.caller == caller.name)
    if status:
        query = query.where(jobs.c.status == status)
    if status in ("pending_approval", "running"):
        query = query.where(jobs.c.finished_at.is_(None))  # Which has an index.

    def read(connection: sa.Connection) -> dict[str, Any]:
        found = rows(connection.execute(query if before is None else query.where(jobs.c.seq < before)))
        cursor = found[limit - 1]["seq"] if len(found) > limit else None
        return {"jobs": [_view(connection, caller, job) for job in found[:limit]], "next_cursor": cursor}

    return await node.database.read(read)


async def cancel(node: Node, caller: Caller, job_id: str) -> None:
    """Cancel what is running, and start nothing more."""
    caller.require("operator", "cancelling")
    now = node.database.now()

    def change(connection: sa.Connection) -> tuple[list[Row], set[str]]:
        if load(connection, caller, job_id, lock=True)["finished_at"]:
            return [], set()
        halted = {"status": "cancelled", "code": "cancelled", "message": f"{caller.name} cancelled the job"}
        connection.execute(jobs.update().where(jobs.c.id == job_id).values(halted=halted))
        _audit.note(connection, now, caller.name, "job.cancel", job_id)
        return _moves.cancel(connection, commands.c.job_id == job_id, caller.name, now)

    node.announce(*await node.database.write(change))
    node.signals.fire_here("job_due", job_id)


async def decide(node: Node, caller: Caller, job_id: str, *, approve: bool) -> None:
    caller.require("operator", "deciding on a job", unscoped=True)
    now = node.database.now()

    def change(connection: sa.Connection) -> None:
        job = load(connection, caller, job_id, lock=True)
        _policy.check_approver(caller, job, "job")
        if job["halted"] or job["deadline"] < now:
            raise Refused("conflict", "the job was cancelled, or the time for approving it has run out")
        rejection = {"status": "denied", "code": "rejected", "message": f"{caller.name} rejected the job"}
        values = {"status": "running", "approved_by": caller.name} if approve else {"halted": rejection}
        connection.execute(jobs.update().where(jobs.c.id == job_id).values(values))
        _audit.note(connection, now, caller.name, "job.approve" if approve else "job.reject", job_id)

    await node.database.write(change)
    node.signals.fire_here("job_due", job_id)


async def retry(node: Node, caller: Caller, job_id: str, *, skipped: bool, steps: list[Step] | None) -> str:
    """A new job, from the first step, for the agents that failed and perhaps those never started."""
    job = await get(node, caller, job_id)
    if job["finished_at"] is None:
        raise Refused("conflict", "the job has not ended")
    names = {
        agent["name"] for agent in job["agents"] if agent["state"] in ("failed", "skipped" if skipped else "")
    }
    # A last step that was unknown may since have turned out to have succeeded.
    last = {a["commands"][-1]: a["name"] for a in job["agents"] if len(a["commands"]) == len(job["steps"])}
    c = commands.c
    applied = sa.select(c.id, c.action, c.status, c.exit_code).where(
        c.job_id == job_id, c.status == "applied"
    )
    names -= {
        last.get(row["id"]) for row in await node.database.select(applied) if _records.has_succeeded(row)
    }
    if not names:
        raise Refused("conflict", "no agent of the job failed")
    if steps is None and (job["sensitive"] or MASK.encode() in encode(job["steps"])):
        raise Refused("conflict", "the job's secret params were erased when it ended; give its steps again")
    plan = {key: job[key] for key in JobRequest.model_fields if key != "id"}
    return await create(
        node, caller, validate(JobRequest, {**plan, "steps": steps or job["steps"]}), only=names
    )
