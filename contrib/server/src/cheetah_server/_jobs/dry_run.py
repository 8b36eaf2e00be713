"""What central and local policy would each say of a job, with nothing run."""

import asyncio
from typing import Any

from cheetah_core.protocol import CHECK_POLICY, CommandRequest, decode

from .._access import policy
from .._access.caller import Caller
from .._commands.commands import Commands
from .._store import Row
from .._store.commands import delete_ended
from .checks import check_steps
from .claims import safe_from_claims
from .plan import descriptors_of, draw_up
from .request import JobRequest

_ANSWER_S = 10
_AT_ONCE = 200
_BYTES_AT_ONCE = 4 * 1024 * 1024


async def dry_run(
    commands: Commands, caller: Caller, request: JobRequest, *, only_check: bool
) -> list[dict[str, Any]]:
    """With ``only_check`` no agent is asked, and a step that suits none of them is refused."""
    caller.require("operator", "a dry run")
    request = await safe_from_claims(commands.agents, request)  # Each agent is shown the params.
    members = await commands.agents.select(caller, request.on)
    if only_check:
        await check_steps(request, members, commands.agents.descriptions)
    plan, members = draw_up(
        request, members, await descriptors_of(request, members, commands.agents.descriptions)
    )
    if request.vars:  # One may have made a secret of a param.
        await safe_from_claims(commands.agents, plan.request)
    if only_check:
        return []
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


async def _ask(commands: Commands, caller: Caller, command: CommandRequest) -> dict[str, Any]:
    """Only the agent knows its policy. The question travels as a command, and leaves no record."""
    params = command.model_dump(include={"action", "params", "target", "capture"})
    params |= {"also": command.also} if command.also else {}
    # The question has the field too, so that an agent that does not know it is found too old.
    question = CommandRequest(agent=command.agent, action=CHECK_POLICY, params=params, also=command.also)
    arrival = await commands.prepare(caller, question, decision=policy.ALLOW)
    arrival.row["unrecorded"] = True
    sent = await commands.commit(arrival)
    row = await commands.wait(caller, sent["id"], _ANSWER_S)
    await commands.database.write(delete_ended, row["id"])
    if row["error"] and row["error"]["code"] == "agent_too_old":
        return {"decision": "fail", "reason": row["error"]["message"]}
    if row["status"] != "applied" or row["payload"] is None:
        offline = row["error"] and row["error"]["code"] == "agent_offline"
        return {
            "decision": "unknown",
            "reason": "the agent is offline" if offline else "the agent did not answer",
        }
    answer = decode(row["payload"])
    refusal = "deny" if answer.get("code") == "policy_denied" else "fail"
    return {"decision": "allow" if answer.get("allowed") else refusal, "reason": str(answer.get("reason"))}
