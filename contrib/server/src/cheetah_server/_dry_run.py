"""What central and local policy would each say of a job, with nothing run."""

import asyncio
from typing import Any

from cheetah_core.protocol import CommandRequest, decode, encode

from . import _agents, _commands, _policy
from ._access import Caller
from ._jobs import JobRequest
from ._node import Node
from ._store.tables import Row, commands

_ANSWER_S = 10
_AT_ONCE = 200
_BYTES_AT_ONCE = 4 * 1024 * 1024


async def dry_run(node: Node, caller: Caller, request: JobRequest) -> list[dict[str, Any]]:
    caller.require("operator", "a dry run")
    largest = max(len(encode(step.params)) for step in request.steps)
    limit = asyncio.Semaphore(min(_AT_ONCE, _BYTES_AT_ONCE // largest + 1))

    async def examine(agent: Row) -> dict[str, Any]:
        actions = (await _agents.describe(node, agent))["actions"]
        steps = []
        for number in range(len(request.steps)):
            command = request.command(number, agent["name"])
            central = _policy.decide(
                node.config, caller, agent, command, _policy.descriptor_for(actions, command)
            )
            async with limit:
                local = await _ask(node, caller, command)
            verdict = {"decision": central.effect, "rule": central.rule, "reason": central.reason}
            steps.append({"action": command.action, "central": verdict, "local": local})
        return {"name": agent["name"], "online": agent["node"] is not None, "steps": steps}

    return await asyncio.gather(*map(examine, await _agents.select(node, caller, request.on)))


async def _ask(node: Node, caller: Caller, command: CommandRequest) -> dict[str, Any]:
    """Only the agent knows its policy. The question travels as a command, and leaves no record."""
    params = command.model_dump(include={"action", "params", "target", "capture"})
    question = CommandRequest(agent=command.agent, action="check_policy", params=params)
    sent = await _commands.submit(node, caller, question, decision=_policy.ALLOW)
    row = await _commands.wait(node, caller, sent["id"], _ANSWER_S)
    forget = commands.delete().where(commands.c.id == row["id"], ~commands.c.unsettled)
    await node.database.write(lambda connection: connection.execute(forget).rowcount)
    if row["status"] != "applied" or row["payload"] is None:
        offline = row["error"] and row["error"]["code"] == "agent_offline"
        return {
            "decision": "unknown",
            "reason": "the agent is offline" if offline else "the agent did not answer",
        }
    answer = decode(row["payload"])
    refusal = "deny" if answer.get("code") == "policy_denied" else "fail"
    return {"decision": "allow" if answer.get("allowed") else refusal, "reason": str(answer.get("reason"))}
