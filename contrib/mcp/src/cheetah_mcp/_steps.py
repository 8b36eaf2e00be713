"""Several tools in one call. Each step is a command of its own, and the first that fails is the last."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cheetah_core import CheetahError, Model, Refused
from cheetah_core.protocol import Target
from cheetah_sdk import Record

from ._pages import OPEN, TAB
from ._results import has_succeeded
from ._tools import Call, Tool

_MAX_STEPS = 50


class Steps(Model):
    """``agent`` is for the steps that name none, and ``target`` for those of them that take its kind."""

    steps: list[Any]
    agent: str | None = None
    target: Target | None = None
    snapshot: bool = False

    async def read(self, find: Callable[[str], Awaitable[Tool]]) -> list[Call]:
        """All of them before any runs, so that a slip in the last does not leave the work half done."""
        if not 0 < len(self.steps) <= _MAX_STEPS:
            raise Refused("invalid_request", f"give from 1 to {_MAX_STEPS} steps, not {len(self.steps):,}")
        calls = []
        for number, step in enumerate(self.steps, 1):
            try:
                calls.append(await self._read_one(step, find))
            except Refused as error:
                raise Refused(error.code, f"nothing was run; in step {number}, {error.message}") from None
        return calls

    async def _read_one(self, step: object, find: Callable[[str], Awaitable[Tool]]) -> Call:
        match [*step.items()] if isinstance(step, dict) else None:
            case [(name, dict(arguments))]:
                tool = await find(name)
            case _:
                raise Refused("invalid_request", 'give one tool and its arguments, as in {"ping": {}}')
        shared: dict[str, Any] = {"agent": self.agent} if self.agent else {}
        is_elsewhere = self.agent is not None and arguments.get("agent", self.agent) != self.agent
        if self.target and not is_elsewhere and self.target.keys() <= {*tool.kinds}:
            shared["target"] = self.target
        call = tool.read(shared | arguments)
        return replace(call, follows="target" not in arguments)


def tab_after(call: Call, record: Record) -> Mapping[str, int | str] | None:
    """The tab that a command opened, or else the one that it named."""
    opened = (record.payload or {}).get(TAB) if call.tool.action == OPEN else None
    if isinstance(opened, int):
        return {TAB: opened}
    return call.options.target if TAB in (call.options.target or ()) else None


async def run_in_order(
    calls: Sequence[Call], run: Callable[[Call], Awaitable[Record]]
) -> list[tuple[Call, Record | CheetahError]]:
    """A step cannot know the id of a tab that an earlier one opens, so it goes there unless it names another."""
    ran: list[tuple[Call, Record | CheetahError]] = []
    opened: dict[str, Mapping[str, int | str] | None] = {}
    for call in calls:
        if call.follows and call.agent in opened and TAB in call.tool.kinds:
            call = replace(call, options=replace(call.options, target=opened[call.agent]))
        try:
            record = await run(call)
        except CheetahError as error:
            return [*ran, (call, error)]
        ran.append((call, record))
        if not has_succeeded(record):
            break
        if call.tool.action == OPEN:
            opened[call.agent] = tab_after(call, record)
    return ran
