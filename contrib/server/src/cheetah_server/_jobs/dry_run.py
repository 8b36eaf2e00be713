"""What central and local policy would each say of a job, with nothing run."""

import asyncio
from contextlib import suppress
from typing import Any

from cheetah_core.protocol import CHECK_POLICY, CommandRequest, Refused, decode

from .._access import policy
from .._access.caller import Caller
from .._commands.commands import Commands
from .._store import Row
from .._store.commands import delete_ended
from .checks import check_steps
from .claims import safe_from_claims
from .plan import Plan, descriptors_of, draw_up
from .request import JobRequest

_ANSWER_S = 10
_GLANCE_S = 2  # A job starts all the same if the agent is slower.
_WRONG_PARAMS = ("invalid_param", "missing_param", "invalid_encoding")
_AT_ONCE = 200
_BYTES_AT_ONCE = 4 * 1024 * 1024


async def _drawn_up(commands: Commands, request: JobRequest, members: list[Row]) -> tuple[Plan, list[Row]]:
    plan, members = draw_up(
        request, members, await descriptors_of(request, members, commands.agents.descriptions)
    )
    if request.vars:  # One may have made a secret of a param.
        await safe_from_claims(commands.agents, plan.request)
    return plan, members


async def refuse_mistakes(commands: Commands, caller: Caller, request: JobRequest) -> None:
    """A schema does not say all that an action asks of its params, so one agent of each kind is asked too."""
    caller.require("operator", "checking a job")
    request = await safe_from_claims(commands.agents, request)
    members = await commands.agents.select(caller, request.on)
    count = await check_steps(request, members, commands.agents.descriptions)
    plan, members = await _drawn_up(commands, request, members)
    samples = {agent["description"]: agent for agent in members if agent["node"]}.values()

    async def flaw(number: int) -> str | None:
        reason = None
        for agent in samples:
            reason = None
            with suppress(Refused):  # Its queue is full, which the job itself will say.
                ruling = _ruling(await _put(commands, caller, plan.command(number, agent), _GLANCE_S))
                reason = str(ruling.get("reason")) if ruling.get("code") in _WRONG_PARAMS else None
            if not reason:
                break
        return reason

    for number, reason in enumerate(await asyncio.gather(*map(flaw, range(count)))):
        if reason:
            raise Refused("invalid_request", f"{request.key(number)}.params: {reason}")


async def dry_run(commands: Commands, caller: Caller, request: JobRequest) -> list[dict[str, Any]]:
    caller.require("operator", "a dry run")
    request = await safe_from_claims(commands.agents, request)  # Each agent is shown the params.
    plan, members = await _drawn_up(commands, request, await commands.agents.select(caller, request.on))
    limit = asyncio.Semaphore(min(_AT_ONCE, _BYTES_AT_ONCE // plan.largest + 1))

    async def examine(agent: Row) -> dict[str, Any]:
        actions = (await commands.agents.descriptions.of(agent))["actions"]
        steps = []
        for number, step in enumerate(request.all_steps):
            async with limit:
                command = plan.command(number, agent)
                central = policy.decide(commands.config, caller, agent, command, actions)
                local = await _ask(commands, caller, command)
            verdict = {"decision": central.effect, "rule": central.rule, "reason": central.reason}
            which = {"action": step.action, "name": step.name, "on_failure": number >= len(request.steps)}
            steps.append({**which, "central": verdict, "local": local})
        return {"name": agent["name"], "online": agent["node"] is not None, "steps": steps}

    return await asyncio.gather(*map(examine, members))


async def _put(commands: Commands, caller: Caller, command: CommandRequest, timeout_s: float) -> Row:
    """Only the agent knows its policy. The question travels as a command, and leaves no record."""
    params = command.model_dump(include={"action", "params", "target", "capture"})
    params |= {"also": command.also} if command.also else {}
    # The question has the field too, so that an agent that does not know it is found too old.
    question = CommandRequest(
        agent=command.agent, action=CHECK_POLICY, params=params, also=command.also, withhold=command.withhold
    )
    arrival = await commands.prepare(caller, question, decision=policy.ALLOW)
    arrival.row["unrecorded"] = True
    sent = await commands.commit(arrival)
    row = await commands.wait(caller, sent["id"], timeout_s)
    await commands.database.write(delete_ended, row["id"])
    return row


def _ruling(row: Row) -> Row:
    """Empty unless the agent answered."""
    return decode(row["payload"]) if row["status"] == "applied" and row["payload"] else {}


async def _ask(commands: Commands, caller: Caller, command: CommandRequest) -> dict[str, Any]:
    row = await _put(commands, caller, command, _ANSWER_S)
    if row["error"] and row["error"]["code"] == "agent_too_old":
        return {"decision": "fail", "reason": row["error"]["message"]}
    if not (answer := _ruling(row)):
        offline = row["error"] and row["error"]["code"] == "agent_offline"
        return {
            "decision": "unknown",
            "reason": "the agent is offline" if offline else "the agent did not answer",
        }
    refusal = "deny" if answer.get("code") == "policy_denied" else "fail"
    return {"decision": "allow" if answer.get("allowed") else refusal, "reason": str(answer.get("reason"))}
