"""Runs the commands of one call: checks each against ``--allow``, passes on its progress, and cancels it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import Any

import anyio
from mcp.server import ServerRequestContext

from cheetah_core import CheetahError, Refused
from cheetah_core.protocol import shorten, variant_for
from cheetah_core.support import did_you_mean
from cheetah_sdk import AsyncClient, AsyncCommand, Record, SendOptions

from ._output import with_true_ends
from ._tools import Call, Tool, allowed_handlers, name_some

_CANCEL_S = 5
_PROGRESS_EVERY_S = 0.1
_PROGRESS_CHARS = 500


class Runner:
    def __init__(
        self, ctx: ServerRequestContext[Any], client: AsyncClient, patterns: Sequence[str], max_chars: int
    ) -> None:
        self._ctx = ctx
        self._client = client
        self._patterns = patterns
        self._max_chars = max_chars
        self._numbers = count(1)  # A call's progress has to rise, through all of its commands.

    async def run(self, call: Call) -> Record:
        options = await self._narrowed(call.tool, call.agent, call.options)
        command = await self._client.send(call.agent, call.tool.action, call.params, options)
        try:
            if self._ctx.meta and self._ctx.meta.get("progress_token") is not None:
                await self._relay_progress(command)
            record = await command.result()
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_CANCEL_S, shield=True), suppress(CheetahError):
                await command.cancel()
            raise
        except CheetahError as error:
            raise Refused(error.code, f"{error}; command {command.id} was sent, and may have run") from None
        return await with_true_ends(record, command, self._max_chars)

    async def _narrowed(self, tool: Tool, agent: str, options: SendOptions) -> SendOptions:
        """Refuses what ``--allow`` does not name, and withholds such effects as only the agent will come upon.

        Which plugin would handle an action depends on the agent and the target.
        """
        try:
            actions = (await self._client.agent(agent)).actions or []
        except Refused as error:
            if error.code != "agent_not_found":
                raise
            actions = []
        described = {each["name"]: each for each in actions}
        if tool.action not in described:
            names = [each.name for each in tool.agents]
            raise Refused(
                "agent_not_found",
                f"{tool.name} is on {name_some(names)}, and not on {shorten(agent, 100)!r}"
                f"{did_you_mean(agent, names)}",
            )

        def handler_of(action: str) -> Any:
            return variant_for(described[action], options.target)

        def is_allowed(action: str) -> bool:
            return action in described and handler_of(action) in allowed_handlers(
                self._patterns, described[action]
            )

        for action in (tool.action, *options.also):
            if not is_allowed(action):
                name = tool.name if action == tool.action else f"also: {shorten(action, 100)!r}"
                raise Refused("not_offered", f"{name} is not allowed by --allow for this agent and target")
        further = handler_of(tool.action).get("traits", {}).get("may_also", ())
        return replace(options, withhold=[action for action in further if not is_allowed(action)] or ())

    async def _relay_progress(self, command: AsyncCommand) -> None:
        """A sample of the events. The result has the whole output."""
        report, due = self._ctx.session.report_progress, 0.0
        if command.accepted and command.accepted.status == "pending_approval":
            await report(next(self._numbers), message=f"waiting for `cheetah approve {command.id}`")
        async for event in command.progress():
            number = next(self._numbers)
            if anyio.current_time() >= due:
                due = anyio.current_time() + _PROGRESS_EVERY_S
                news = shorten(json.dumps(event, ensure_ascii=False), _PROGRESS_CHARS)
                await report(number, message=f"untrusted: {news}")
