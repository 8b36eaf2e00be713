"""Keeps the tools in step with the fleet, and answers a client's calls of them."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import anyio
from anyio.to_thread import run_sync
from mcp import MCPError, types
from mcp.server import ServerRequestContext

from cheetah_core import CheetahError, Model, Refused
from cheetah_core.protocol import shorten, validate
from cheetah_core.support import did_you_mean
from cheetah_sdk import AgentInfo, AsyncClient, Record

from ._listing import listing, own_names
from ._names import tool_names
from ._pages import COMPARED_CHARS, HEADING, SETTLE, SETTLE_MS, SNAPSHOT, TAB, Sight, changes
from ._results import Look, Presenter, description, refusal
from ._running import Runner
from ._steps import Steps, run_in_order, tab_after
from ._tools import Call, Tool, allowed_handlers, is_named

_EMBEDDED_AGENT = "local"
_LOOK_EVERY_S = 2
_LOOK_SHARE = 0.02  # The most of its time that it spends looking, however large the fleet.
_SIGHTS = 32


class _Naming(Model):
    name: str


class Gateway:
    """``patterns`` are those of ``--allow``. They are checked at every call, not only in the listing."""

    def __init__(
        self, client: AsyncClient, patterns: Sequence[str], *, is_embedded: bool, max_chars: int
    ) -> None:
        self.client = client
        self._patterns = patterns
        self._is_embedded = is_embedded
        self._presenter = Presenter(max_chars, is_embedded)
        self._sights: dict[str, Sight] = {}  # The last that each agent gave, oldest first.
        self._tools: dict[str, Tool] = {}
        self._described: dict[str | None, list[dict[str, Any]]] = {}
        self._refreshing = anyio.Lock()
        self._revision = 0

    async def refresh(self) -> None:
        async with self._refreshing:
            tools = await self._read_tools()
            if [tool.outline for tool in tools] != [tool.outline for tool in self._tools.values()]:
                self._revision += 1
            self._tools = {tool.name: tool for tool in tools}

    async def _read_tools(self) -> list[Tool]:
        """One request for each set of actions not seen before, however many agents have it."""
        described: dict[str | None, list[dict[str, Any]]] = {}
        offers: dict[str, tuple[list[Mapping[str, Any]], list[AgentInfo]]] = {}
        for agent in sorted(await self.client.agents(), key=lambda agent: not agent.online):
            if agent.description not in self._described:
                agent = await self.client.agent(agent.name)
                self._described[agent.description] = agent.actions or []
            described[agent.description] = self._described[agent.description]
            for descriptor in described[agent.description]:
                if handlers := allowed_handlers(self._patterns, descriptor):
                    offers.setdefault(descriptor["name"], (handlers, []))[1].append(agent)
        self._described = described
        default = _EMBEDDED_AGENT if self._is_embedded else None
        may_capture = is_named(self._patterns, "capture", "core")
        return [
            Tool(name, action, *offers[action], default, may_capture, offers.keys())
            for action, name in sorted(tool_names(offers).items())
        ]

    async def watch(self, announce: Callable[[], Awaitable[None]]) -> None:
        """Call ``announce`` whenever the tools have changed, until cancelled."""
        announced, took_s = self._revision, 0.0
        while True:
            await anyio.sleep(max(_LOOK_EVERY_S, took_s / _LOOK_SHARE))
            began, took_s = anyio.current_time(), 0.0
            with suppress(CheetahError):  # The tools stay as they are while the server is away.
                await self.refresh()
                took_s = min(anyio.current_time() - began, 1)
            if announced != self._revision:
                announced = self._revision
                await announce()

    def remarks(self) -> list[str]:
        """For the host's log."""
        where = "this machine, as no token was given" if self._is_embedded else "the token's agents"
        handlers = [
            (t.action, str(h["metadata"].get("plugin")), h["metadata"].get("bridge"))
            for t in self._tools.values()
            for h in t.handlers
        ]
        idle = [p for p in self._patterns if not any(is_named([p], *handler) for handler in handlers)]
        return [
            f"acting on {where}; tools: {', '.join(self._tools) or 'none; name some with --allow'}",
            *(f"--allow {pattern} matches no action of any agent yet" for pattern in idle),
        ]

    async def list_tools(self, ctx: ServerRequestContext[Any], request: object) -> types.ListToolsResult:
        try:
            await self.refresh()
        except CheetahError as error:
            raise MCPError(types.INTERNAL_ERROR, error.message) from None
        return types.ListToolsResult(tools=listing([*self._tools.values()]))

    async def call_tool(
        self, ctx: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments, (steps, describe) = request.arguments or {}, own_names(self._tools)
        runner = Runner(ctx, self.client, self._patterns, self._presenter.max_chars)
        try:
            if request.name == steps:
                return await self._call_several(runner, validate(Steps, arguments))
            if request.name == describe:
                return description((await self._find(validate(_Naming, arguments).name)).whole_arguments)
            return await self._call_one(runner, (await self._find(request.name)).read(arguments))
        except CheetahError as error:
            return refusal(error, is_structured=request.name not in (steps, describe))

    async def _call_one(self, runner: Runner, call: Call) -> types.CallToolResult:
        looking = await self._prepare_look(call.snapshot)
        record = await runner.run(call)
        page = await self._conclude(runner, [(call, record)], looking)
        return self._presenter.one(record, page, call.tool.result)

    async def _call_several(self, runner: Runner, asked: Steps) -> types.CallToolResult:
        calls = await asked.read(self._find)
        looking = await self._prepare_look(asked.snapshot or any(call.snapshot for call in calls))
        ran = await run_in_order(calls, runner.run)
        answered = [(call, step) for call, step in ran if isinstance(step, Record)]
        page = await self._conclude(runner, answered, looking)
        return self._presenter.several([step for _, step in ran], len(calls) - len(ran), page)

    async def _find(self, name: str) -> Tool:
        """By its name, or else by its action's, in which a dot may stand for a colon."""
        if name not in self._tools:
            await self.refresh()
        spelt = (
            tool for tool in self._tools.values() if name in (tool.action, tool.action.replace(":", "."))
        )
        if tool := self._tools.get(name) or min(spelt, key=lambda tool: tool.action != name, default=None):
            return tool
        raise Refused(
            "not_offered",
            f"{shorten(name, 100)!r} is not allowed by --allow, or no agent has it"
            f"{did_you_mean(name, [*self._tools])}",
        )

    async def _prepare_look(self, is_wanted: bool) -> Tool | None:
        """Before anything runs, so that a call which cannot have its snapshot does nothing."""
        return await self._find(SNAPSHOT) if is_wanted else None

    async def _conclude(
        self, runner: Runner, answered: Sequence[tuple[Call, Record]], looking: Tool | None
    ) -> Look | CheetahError | None:
        """Look at the page if that was asked for, and remember what the answer shows of it."""
        seen = {call.agent: _sight(record) for call, record in answered if _is_of_whole_page(call)}
        page: Look | CheetahError | None = None
        if looking and answered:
            call, record = next((each for each in answered[::-1] if TAB in each[0].tool.kinds), answered[-1])
            known = _heading(record)
            try:
                record = await self._snapshot(runner, looking, call.agent, tab_after(call, record))
            except CheetahError as error:  # The action has run by now, so this is only part of the answer.
                page = error
            else:
                last, now = seen.get(call.agent, self._sights.get(call.agent)), _sight(record)
                told = None
                if last and now and last.target == now.target:
                    told = await run_sync(changes, last.text, now.text, abandon_on_cancel=True)
                    known = known if told is None else last.heading | known
                page, seen[call.agent] = Look(record, told, known), now
        # Only now that nothing is left to wait for: a cancelled call has shown the assistant nothing.
        for agent, sight in seen.items():
            self._sights.pop(agent, None)
            if sight:
                self._sights[agent] = sight
        while len(self._sights) > _SIGHTS:
            del self._sights[next(iter(self._sights))]
        return page

    async def _snapshot(self, runner: Runner, tool: Tool, agent: str, target: object) -> Record:
        """Of the page once it is still, by commands like any other."""
        where, notes = {"agent": agent, "target": target}, {}
        if settle := self._tools.get(SETTLE):
            with suppress(CheetahError):
                notes = (await runner.run(settle.read(where | {"timeout_ms": SETTLE_MS}))).payload or {}
        record = await runner.run(tool.read(where | {"max_chars": COMPARED_CHARS}))
        # A dialog or a popup is told of once, to whichever command comes next.
        payload = dict(record.payload or {})
        for key, value in notes.items():
            if isinstance(value, list) and isinstance(later := payload.get(key, []), list):
                payload[key] = value + later
        if notes.get("settled") is False:
            payload["settled"] = False
        return replace(record, payload=payload or None)


def _is_of_whole_page(call: Call) -> bool:
    return call.tool.action == SNAPSHOT and not any(map(call.params.get, ("selector", "frame", "offset")))


def _heading(record: Record) -> dict[str, object]:
    return {key: value for key, value in (record.payload or {}).items() if key in HEADING}


def _sight(record: Record) -> Sight | None:
    match record.payload:
        case {"snapshot": str(text), "truncated": False} if len(text) <= COMPARED_CHARS:
            return Sight(record.target, text, _heading(record))
    return None
