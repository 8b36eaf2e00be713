"""A real agent, driven through the real protocol by a server that lives in the test."""

import base64
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import trio

from .._agent.agent import Agent
from .._api.action import Action
from .._api.hookspecs import hookimpl
from .._execution.signal import Signal
from .._plugins.composition import Composition
from .._plugins.config import AgentConfig
from .._policy.origins import Resolver, system_resolver
from ..protocol import Capture, Result, Unreachable, check_size, decode, encode, new_command_id, ungrouped
from ..protocol.frames import FEATURES, Ack, Cancel, EventsAck, ProgressAck, Welcome
from ..protocol.streams import Kind, Piece, as_events, unpack
from ..support import check_settings
from ._memory import MemoryConnection, MemoryTransport
from ._streams import StreamEnds

_NEVER_MS = 10**12  # As a heartbeat interval, it keeps a virtual clock from racing through beats.


class HarnessResult(Result):
    """A result with its payload whole, and the progress and output that came before it."""

    progress: list[Any]  # Every event, in order.
    output: dict[str, bytes]  # By stream.

    @property
    def code(self) -> str | None:
        """Its error's, if it has one."""
        return self.error.code if self.error else None


class PendingCommand:
    """A command that has been sent."""

    def __init__(self, connection: MemoryConnection, *, output_as_progress: bool) -> None:
        self.id = new_command_id()  # The command's.
        self.progress: list[Any] = []  # The events so far.
        self.output: dict[str, bytearray] = {}  # By stream, so far.
        self._streams = StreamEnds(self._add_output)
        self._unsaid: list[Piece] | None = [] if output_as_progress else None
        self._connection = connection
        self._started = False
        self._result: HarnessResult | None = None
        self._changed = Signal()

    def cancel(self) -> None:
        """Ask it to stop."""
        self._connection.send_nowait(Cancel(id=self.id).line())

    def write(self, data: bytes) -> None:
        """Give input to a command that was sent with ``input=True``."""
        self._streams.write(data)

    def close_input(self) -> None:
        """End its input."""
        self._streams.close_input()

    def resize(self, rows: int, columns: int) -> None:
        """Tell it the size of the caller's terminal."""
        self._streams.tell(Kind.RESIZE, rows << 16 | columns)

    def leave(self) -> None:
        """Have the caller go away, without ending the input."""
        self._streams.tell(Kind.LEFT)

    async def until_output(self, data: bytes, stream: str = "stdout") -> bytes:
        """Wait until a stream holds ``data``, or the command has ended, and return the stream so far."""
        while data not in self.output.get(stream, b"") and not self._result:
            await self._changed.wait()
        return bytes(self.output.get(stream, b""))

    def _add_output(self, piece: Piece) -> None:
        self.output.setdefault(piece.stream, bytearray()).extend(piece.data)
        self._say([piece], are_last=False)
        self._changed.notify()

    def _say(self, pieces: list[Piece], *, are_last: bool) -> None:
        if self._unsaid is not None:
            pieces = [*self._unsaid, *pieces]
            events, waiting = as_events(pieces, are_last=are_last)
            self.progress += events
            rest = b"".join(each.data for each in pieces)[-waiting:]
            self._unsaid = [pieces[-1]._replace(data=rest)] if waiting else []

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
        """Its result, once it has ended."""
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
        # What the agent advertised, by name.
        self.descriptors: dict[str, dict[str, Any]] = {action["name"]: action for action in hello["actions"]}
        self.blobs = transport.blobs  # What the server's blob store holds, by digest.
        self.put_blob = transport.put_blob  # Stores bytes on the server, and returns their `Blob`.
        self.targets: dict[str, list[dict[str, Any]]] = {}  # As the agent last reported them.
        self.targets_reported = Signal()  # Its ``wait()`` returns at the agent's next report of its targets.
        self.events: list[tuple[str, dict[str, Any]]] = []  # The type and data of each that was emitted.
        self._emitted = Signal()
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
        input: bytes | bool = False,
        pass_output: bool = False,
        also: Sequence[str] = (),
        withheld: Sequence[str] = (),
    ) -> PendingCommand:
        """Send without waiting. ``registry`` plays the server's parser registry, by output key.

        ``input`` is all of the input, or True to write it later. ``withheld`` plays central policy, for an
        action with the ``may_also`` trait.
        """
        traits = self.descriptors.get(action, {}).get("traits", {})
        command = PendingCommand(self._connection, output_as_progress=traits.get("output_as_progress", False))
        if isinstance(input, bytes):
            command.write(input)
            command.close_input()
        message = encode(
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
                "input": input is not False,
                "pass_output": pass_output,
                "also": list(also),
                "withheld": list(withheld),
                "definitions": {
                    key: self.put_blob(encode(body)).sha256 for key, body in (registry or {}).items()
                },
            }
        )
        self._connection.send_nowait(check_size(message, "the command"))
        self._pending[command.id] = command
        return command

    async def run(
        self, action: str, params: Mapping[str, Any] | None = None, **options: Any
    ) -> HarnessResult:
        """`send`, and wait for the result."""
        return await self.send(action, params, **options).wait()

    async def until_event(self, type: str, count: int = 1) -> list[dict[str, Any]]:
        """Wait until ``count`` events of a type have been emitted, and return the data of those so far."""
        while len(found := [data for kind, data in self.events if kind == type]) < count:
            await self._emitted.wait()
        return found

    async def _serve(self, transport: MemoryTransport) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._accept_streams, transport, nursery)
            with suppress(Unreachable):
                while True:
                    self._handle(await self._connection.next_message())
            nursery.cancel_scope.cancel()

    async def _accept_streams(self, transport: MemoryTransport, nursery: trio.Nursery) -> None:
        async def serve(connection: MemoryConnection) -> None:
            with suppress(Unreachable, KeyError):
                await self._pending[(await connection.next_message())["id"]]._streams.serve(connection)

        while True:
            nursery.start_soon(serve, await transport.accept())

    def _handle(self, message: dict[str, Any]) -> None:
        kind = message.pop("type")
        if kind == "state":
            self.targets = message["targets"]
            self.targets_reported.notify()
        elif kind == "events":
            self.events += ((event["type"], event["data"]) for event in message["events"])
            self._connection.send_nowait(EventsAck(seq=message["events"][-1]["seq"]).line())
            self._emitted.notify()
        command = self._pending.get(message.get("id", ""))
        if command is None:
            return
        if kind == "result":
            if blob := message.get("payload_blob"):
                message["payload"] = decode(self.blobs[blob["sha256"]])
            for piece in unpack(base64.b64decode(message.get("output_tail", ""))):
                command._streams.handle(Kind.DATA, piece)
            command._say([], are_last=True)
            output = {name: bytes(data) for name, data in command.output.items()}
            for name, summary in message.get("streams", {}).items():
                if summary.get("is_blob"):
                    self.put_blob(output.get(name, b""))
            command._result = HarnessResult.model_validate(
                {**message, "progress": command.progress, "output": output}
            )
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
                Welcome(
                    name="test", features=sorted(FEATURES), heartbeat_ms=_NEVER_MS, attach_after_ms=0
                ).line()
            )
            nursery.start_soon(harness._serve, transport)
            yield harness
            agent.stop(drain=False)
