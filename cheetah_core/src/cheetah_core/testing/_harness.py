"""A real agent, driven through the real protocol by a server that lives in the test."""

import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import trio

from .._agent.agent import Agent
from .._api.action import Action
from .._api.hookspecs import hookimpl
from .._execution.execution import Signal
from .._plugins.composition import Composition
from .._plugins.config import AgentConfig
from .._policy.origins import Resolver, system_resolver
from ..protocol import Capture, Result, Unreachable, decode, encode, new_command_id, ungrouped
from ..protocol.frames import FEATURES, Ack, Cancel, ProgressAck, Welcome
from ..support import check_settings
from ._memory import MemoryConnection, MemoryTransport

_NEVER_MS = 10**12  # As a heartbeat interval, it keeps a virtual clock from racing through beats.


class HarnessResult(Result):
    """A result with its payload whole, and the progress that came before it."""

    progress: list[Any]

    @property
    def code(self) -> str | None:
        return self.error.code if self.error else None


class PendingCommand:
    """A command that has been sent."""

    def __init__(self, connection: MemoryConnection) -> None:
        self.id = new_command_id()
        self.progress: list[Any] = []
        self._connection = connection
        self._started = False
        self._result: HarnessResult | None = None
        self._changed = Signal()

    def cancel(self) -> None:
        self._connection.send_nowait(Cancel(id=self.id).line())

    async def until_started(self) -> None:
        """Wait until the handler has begun, or the command has ended."""
        while not (self._started or self._result):
            await self._changed.wait()

    async def until_progress(self, count: int = 1) -> list[Any]:
        """Wait for ``count`` events, or the command's end, and return those so far."""
        while len(self.progress) < count and not self._result:
            await self._changed.wait()
        return self.progress

    async def wait(self) -> HarnessResult:
        while self._result is None:
            await self._changed.wait()
        return self._result


class Harness:
    """Sends commands to the agent under test."""

    def __init__(
        self,
        transport: MemoryTransport,
        connection: MemoryConnection,
        hello: dict[str, Any],
        composition: Composition,
    ) -> None:
        self.descriptors: dict[str, dict[str, Any]] = {action["name"]: action for action in hello["actions"]}
        self.blobs = transport.blobs  # What the server's blob store holds, by digest.
        self.put_blob = transport.put_blob
        self.targets: dict[str, list[dict[str, Any]]] = {}  # As the agent last reported them.
        self.targets_reported = Signal()
        self._composition = composition
        self._connection = connection
        self._pending: dict[str, PendingCommand] = {}

    def send(
        self,
        action: str,
        params: Mapping[str, Any] | None = None,
        *,
        target: Mapping[str, Any] | None = None,
        capture: Capture | Mapping[str, Any] | None = None,
        timeout_s: float | None = None,
        lease: str | None = None,
        registry: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> PendingCommand:
        """Send without waiting. ``registry`` plays the server's parser registry, by output key."""
        command = PendingCommand(self._connection)
        self._pending[command.id] = command
        self._connection.send_nowait(
            {
                "type": "command",
                "id": command.id,
                "caller": "test",
                "action": action,
                "params": params or {},
                "target": target,
                "capture": capture.model_dump() if isinstance(capture, Capture) else capture,
                "timeout_ms": None if timeout_s is None else round(timeout_s * 1000),
                "lease": lease,
                "definitions": {
                    key: self.put_blob(encode(body)).sha256 for key, body in (registry or {}).items()
                },
            }
        )
        return command

    async def run(
        self, action: str, params: Mapping[str, Any] | None = None, **options: Any
    ) -> HarnessResult:
        """`send`, and wait for the result."""
        return await self.send(action, params, **options).wait()

    async def _serve(self) -> None:
        with suppress(Unreachable):
            while True:
                self._handle(await self._connection.next_message())

    def _handle(self, message: dict[str, Any]) -> None:
        kind = message.pop("type")
        if kind == "state":
            self.targets = message["targets"]
            self.targets_reported.notify()
        command = self._pending.get(message.get("id", ""))
        if command is None:
            return
        if kind == "result":
            if blob := message.get("payload_blob"):
                message["payload"] = decode(self.blobs[blob["sha256"]])
            command._result = HarnessResult.model_validate({**message, "progress": command.progress})
            del self._pending[command.id]
            self._connection.send_nowait(Ack(id=command.id).line())
        elif kind != "waiting":
            command._started = True
        if kind == "progress":
            command.progress.append(message["event"])
            self._connection.send_nowait(ProgressAck(id=command.id, seq=message["seq"]).line())
        command._changed.notify()


class _LooseActions:
    name = "test-actions"

    def __init__(self, actions: Sequence[Action]) -> None:
        self._actions = actions

    @hookimpl
    def cheetah_register_actions(self) -> Sequence[Action]:
        return self._actions


@asynccontextmanager
async def open_harness(
    *,
    actions: Iterable[Action] = (),
    plugins: Iterable[Any] = (),
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    allow: Iterable[str] = ("*",),
    deny: Iterable[str] = (),
    roots: Iterable[Path | str] = (),
    read_only_roots: Iterable[Path | str] = (),
    origins: Iterable[str] = (),
    workdir: Path | str | None = None,
    resolver: Resolver = system_resolver,
) -> AsyncIterator[Harness]:
    """Run an agent with just these ``actions`` and ``plugins`` (modules, objects or installed names).

    ``settings`` holds each plugin's table, by name. The rest is local policy, which here allows every
    action but no folder or origin. Startup faults come out as `ConfigError`.
    """
    plugins = list(plugins)
    policy = {
        "allow": allow,
        "deny": deny,
        "roots": roots,
        "read_only_roots": read_only_roots,
        "origins": origins,
    }
    table = {
        "enable": [plugin for plugin in plugins if isinstance(plugin, str)],
        "workdir": workdir,
        "policy": {key: list(value) for key, value in policy.items()},
        "plugins": settings or {},
    }
    transport = MemoryTransport()
    given = [plugin for plugin in plugins if not isinstance(plugin, str)]
    loose = [_LooseActions(declared)] if (declared := tuple(actions)) else []
    with tempfile.TemporaryDirectory(prefix="cheetah-harness-") as state_dir, ungrouped():
        agent = Agent(
            check_settings(AgentConfig, table, "open_harness"),
            plugins=[transport, *given, *loose],
            state_dir=Path(state_dir),
            credential=transport.credential,
            resolver=resolver,
            durable=False,
        )
        async with trio.open_nursery() as nursery:
            nursery.start_soon(agent.run)
            connection = await transport.accept()
            hello = await connection.next_message()
            assert agent._link is not None
            harness = Harness(transport, connection, hello, agent._link.runtime.composition)
            connection.send_nowait(
                Welcome(name="test", features=sorted(FEATURES), heartbeat_ms=_NEVER_MS).line()
            )
            nursery.start_soon(harness._serve)
            yield harness
            agent.stop(drain=False)
