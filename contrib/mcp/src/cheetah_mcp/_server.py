"""The MCP server: lists the tools, runs each call as a command, and ends what is running when it stops."""

import asyncio
import json
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import anyio
import click
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from cheetah_core import CheetahError, Refused
from cheetah_core.protocol import shorten
from cheetah_core.support import did_you_mean, printable
from cheetah_sdk import AgentInfo, AsyncClient, AsyncCommand, Record, SendOptions

from ._names import tool_names
from ._results import NOTICE, present, refusal
from ._tools import Tool, allowed_handlers, is_named, name_some

_EMBEDDED_AGENT = "local"
_CANCEL_S = 5
_LOOK_EVERY_S = 2
_LOOK_SHARE = 0.02  # The most of its time that it spends looking, however large the fleet.
_PROGRESS_EVERY_S = 0.1
_PROGRESS_CHARS = 500
_INSTRUCTIONS = (
    "Each tool runs one action on the machine or browser that `agent` names, if its owner's policy allows. "
    "The status 'applied' means that it ran, and 'unknown' that it may have: check before repeating it. "
    f"A denial is the owner's decision, so report it and do not work around it. {NOTICE}"
)


class Gateway:
    """``patterns`` are those of ``--allow``. They are checked at every call, not only in the listing."""

    def __init__(
        self, client: AsyncClient, patterns: Sequence[str], *, is_embedded: bool, max_chars: int
    ) -> None:
        self.client = client
        self._patterns = patterns
        self._is_embedded = is_embedded
        self._max_chars = max_chars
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
            Tool(name, action, *offers[action], default, may_capture)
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
        return types.ListToolsResult(tools=[tool.describe() for tool in self._tools.values()])

    async def call_tool(
        self, ctx: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        try:
            tool = await self._find(request.name)
            agent, params, options = tool.read(request.arguments or {})
            await self._check(tool, agent, options.target)
            record = await self._run(ctx, agent, tool.action, params, options)
        except CheetahError as error:
            return refusal(error)
        history = f"cheetah history {record.id}{' --local' if self._is_embedded else ''}"
        return present(record, max_chars=self._max_chars, history=history)

    async def _find(self, name: str) -> Tool:
        if name not in self._tools:
            await self.refresh()
        if name not in self._tools:
            raise Refused(
                "not_offered", f"{shorten(name, 100)!r} is not allowed by --allow, or no agent has it"
            )
        return self._tools[name]

    async def _check(self, tool: Tool, agent: str, target: Mapping[str, int | str] | None) -> None:
        """Which plugin would handle it depends on the agent and the target."""
        try:
            actions = (await self.client.agent(agent)).actions or []
        except Refused as error:
            if error.code != "agent_not_found":
                raise
            actions = []
        descriptor = next((each for each in actions if each["name"] == tool.action), None)
        if descriptor is None:
            names = [each.name for each in tool.agents]
            raise Refused(
                "agent_not_found",
                f"{tool.name} is on {name_some(names)}, and not on {shorten(agent, 100)!r}"
                f"{did_you_mean(agent, names)}",
            )
        handler = descriptor.get("by_target", {}).get(next(iter(target or ()), None), descriptor)
        if handler not in allowed_handlers(self._patterns, descriptor):
            raise Refused("not_offered", f"{tool.name} is not allowed by --allow for this agent and target")

    async def _run(
        self,
        ctx: ServerRequestContext[Any],
        agent: str,
        action: str,
        params: dict[str, Any],
        options: SendOptions,
    ) -> Record:
        command = await self.client.send(agent, action, params, options)
        try:
            if ctx.meta and ctx.meta.get("progress_token") is not None:
                await _relay_progress(ctx, command)
            return await command.result()
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_CANCEL_S, shield=True), suppress(CheetahError):
                await command.cancel()
            raise
        except CheetahError as error:
            raise Refused(error.code, f"{error}; command {command.id} was sent, and may have run") from None


async def _relay_progress(ctx: ServerRequestContext[Any], command: AsyncCommand) -> None:
    """A sample of the events. The result has the whole output."""
    number, due = 0, 0.0
    if command.accepted and command.accepted.status == "pending_approval":
        await ctx.session.report_progress(0, message=f"waiting for `cheetah approve {command.id}`")
    async for event in command.progress():
        number += 1
        if anyio.current_time() >= due:
            due = anyio.current_time() + _PROGRESS_EVERY_S
            news = shorten(json.dumps(event, ensure_ascii=False), _PROGRESS_CHARS)
            await ctx.session.report_progress(number, message=f"untrusted: {news}")


async def serve_stdio(gateway: Gateway) -> None:
    """Until stdin closes or a signal comes. Either way, the calls that are running are cancelled."""
    # A client of the 2026 protocol subscribes to changes. An earlier one is told once it has shaken hands.
    subscribers = InMemorySubscriptionBus()
    greeted: ServerRequestContext[Any] | None = None

    async def greet(ctx: ServerRequestContext[Any], params: object) -> None:
        nonlocal greeted
        greeted = ctx

    async def announce() -> None:
        await subscribers.publish(ToolsListChanged())
        if greeted:
            await greeted.session.send_tool_list_changed()

    server: Server[Any] = Server(
        "cheetah",
        version=version("cheetah-mcp"),
        instructions=_INSTRUCTIONS,
        on_list_tools=gateway.list_tools,
        on_call_tool=gateway.call_tool,
        on_subscriptions_listen=ListenHandler(subscribers),
    )
    server.add_notification_handler("notifications/initialized", types.NotificationParams, greet)
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    serving, served = anyio.CancelScope(), asyncio.Event()
    signals: list[int] = []

    async def converse() -> None:
        async with stdio_server() as (incoming, outgoing):
            try:
                with serving:
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(gateway.watch, announce)
                        await server.run(incoming, outgoing, options)
                        tasks.cancel_scope.cancel()
            finally:
                served.set()

    def stop(number: int) -> None:
        signals.append(number)
        serving.cancel()

    async with gateway.client:
        await gateway.refresh()  # A wrong token or address stops it here, where a person will look.
        for remark in gateway.remarks():
            click.echo(f"cheetah: {printable(remark)}", err=True)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
        conversation = asyncio.create_task(converse())
        conversation.add_done_callback(lambda _: served.set())
        await served.wait()
    if signals:
        # The library's read of stdin cannot be interrupted, so the signal is left to end the process.
        signal.signal(signals[0], signal.SIG_DFL)
        signal.raise_signal(signals[0])
    await conversation
