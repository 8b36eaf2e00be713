"""The real agent and the real server logic, joined by a wire that Hypothesis controls.

Each runs on its own event loop, so the interleaving varies. The promises must hold for all of them.
"""

import asyncio
import itertools
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import anyio.from_thread
import pytest
import trio
import trio.testing
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule
from support.deployment import until

from cheetah_core import Agent, AgentConfig, Unreachable, action, hookimpl
from cheetah_core.protocol import FINAL, CommandRequest, decode
from cheetah_core.testing import MemoryTransport
from cheetah_server import ServerConfig
from cheetah_server._access.caller import Caller
from cheetah_server._delivery.wire import Closed
from cheetah_server._serving.startup import open_node

CALLER = Caller("id", "test", "admin")
# A connection is ordered, but these may be repeated or overtake each other and do no harm.
LOOSE = ("command", "cancel", "ack", "result", "started")


class Wire:
    """One connection. Messages wait in ``to_agent`` and ``to_server`` until a rule moves them."""

    def __init__(self, agent_end):
        self.agent_end, self.inbox = agent_end, asyncio.Queue()
        self.to_agent, self.to_server = [], []
        self.server_left = False

    async def receive(self):
        if (line := await self.inbox.get()) is None:
            raise Closed
        return line

    async def send(self, frame):
        self.to_agent += frame.split(b"\n")


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.on_server = self.stack.enter_context(anyio.from_thread.start_blocking_portal("asyncio"))
        self.on_agent = self.stack.enter_context(anyio.from_thread.start_blocking_portal("trio"))
        self.transport, self.gates = MemoryTransport(), {}
        self.sent, self.final = [], {}
        self.began, self.returned, self.at_a_crash = Counter(), set(), set()
        self.wire, self.stale = None, []
        self._start_server()
        self.secret = self.on_server.call(lambda: self.node.agents.enroll("a", join=None))
        self._start_agent()
        self._connect()
        self._heal()

    @hookimpl
    def cheetah_register_actions(self):
        async def work(ctx, params):
            self.began[ctx.command.id] += 1
            if params["slow"]:
                await self.gates.setdefault(ctx.command.id, trio.Event()).wait()
            self.returned.add(ctx.command.id)

        return [
            action(name=name, summary="", schema=False, read_only=name == "look")(work)
            for name in ("change", "look")
        ]

    def _start_server(self):
        self.server = self.on_server.wrap_async_context_manager(
            open_node(ServerConfig(), self.folder / "server", "")
        )
        self.node = self.server.__enter__()

    def _start_agent(self):
        config = AgentConfig(enable=[], max_commands=3, policy={"allow": ["*"]})
        plugins = [
            self.transport,
            SimpleNamespace(name="machine", cheetah_register_actions=self.cheetah_register_actions),
        ]
        agent = Agent(
            config, plugins=plugins, state_dir=self.folder / "agent", credential=self.transport.credential
        )

        @asynccontextmanager
        async def running():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(agent.run)
                yield
                nursery.cancel_scope.cancel()

        self.agent = self.on_agent.wrap_async_context_manager(running())
        self.agent.__enter__()

    def _connect(self):
        wire = self.wire = Wire(self.on_agent.call(self.transport.accept))

        async def listen():
            with suppress(Unreachable):
                while True:
                    frame = await wire.agent_end.receive()
                    wire.to_server += frame.split(b"\n")

        async def serve():
            try:
                await self.node.handshake.serve(await self.node.agents.authenticate(self.secret), wire)
            finally:
                wire.server_left = True

        self.on_agent.start_task_soon(listen)
        self.on_server.call(lambda: self.node.tasks.spawn(serve()) and None)

    def _cut(self, *, server_notices):
        self.on_agent.call(self.wire.agent_end.close)
        if server_notices:
            self.on_server.call(self.wire.inbox.put_nowait, None)
        else:
            self.stale.append(self.wire)

    def _settle(self):
        self.on_agent.call(trio.testing.wait_all_tasks_blocked)
        self.on_server.call(lambda: self.node.database.write(lambda _: None))

    def _pass_to_agent(self, count):
        for line in [self.wire.to_agent.pop(0) for _ in self.wire.to_agent[:count]]:
            with suppress(Unreachable):
                self.on_agent.call(self.wire.agent_end.send_nowait, line)

    def _pass_to_server(self, wire, count):
        for line in [wire.to_server.pop(0) for _ in wire.to_server[:count]]:
            self.on_server.call(wire.inbox.put_nowait, line)

    def _heal(self):
        """Pass on everything that is waiting."""
        if self.wire.server_left:
            self._cut(server_notices=True)
            self._connect()
        for _ in range(3):
            self._pass_to_server(self.wire, 100)
            self._settle()
            self._pass_to_agent(100)
            self._settle()

    def _row(self, command_id):
        return self.on_server.call(self.node.commands.get, CALLER, command_id)

    @rule(name=st.sampled_from(["change", "change", "look"]), slow=st.booleans(), may_queue=st.booleans())
    def send(self, name, slow, may_queue):
        request = CommandRequest(
            agent="a", action=name, params={"slow": slow}, queue_ms=600_000 if may_queue else None
        )
        self.sent.append(self.on_server.call(self.node.commands.submit, CALLER, request)["id"])

    @precondition(lambda self: self.sent)
    @rule(which=st.integers(0, 20), cancel=st.booleans())
    def cancel_or_finish(self, which, cancel):
        command_id = self.sent[-1 - which % len(self.sent)]
        if cancel:
            self.on_server.call(self.node.commands.cancel, CALLER, command_id)
        else:
            self.on_agent.call(lambda: self.gates.setdefault(command_id, trio.Event()).set())
        self._settle()

    @rule(to_agent=st.integers(0, 4), to_server=st.integers(0, 4))
    def pass_some(self, to_agent, to_server):
        self._pass_to_agent(to_agent)
        self._pass_to_server(self.wire, to_server)
        self._settle()

    @rule()
    def pass_all(self):
        self._heal()

    @rule(towards_agent=st.booleans(), repeat=st.booleans())
    def repeat_or_reorder(self, towards_agent, repeat):
        queue = self.wire.to_agent if towards_agent else self.wire.to_server
        if queue and all(decode(line)["type"] in LOOSE for line in queue[:2]):
            queue[:2] = [*queue[:2], queue[0]] if repeat else queue[:2][::-1]

    @rule(server_notices=st.booleans())
    def drop_the_connection(self, server_notices):
        self._cut(server_notices=server_notices)
        self._connect()

    @precondition(lambda self: self.stale)
    @rule()
    def deliver_what_an_old_connection_held(self):
        self._pass_to_server(self.stale.pop(), 100)
        self._settle()

    @rule()
    def restart_the_server(self):
        self._cut(server_notices=False)
        self.server.__exit__(None, None, None)
        self._start_server()
        self._connect()

    @rule(loses_journal=st.sampled_from([False, False, True]))
    def crash_the_agent(self, loses_journal):
        self.agent.__exit__(None, None, None)
        self.at_a_crash |= {command_id for command_id in self.sent if self._row(command_id)["unsettled"]}
        for wire in (self.wire, *self.stale):
            self.on_server.call(wire.inbox.put_nowait, None)
        if loses_journal:
            shutil.rmtree(self.folder / "agent")
        self._start_agent()
        self._connect()

    @invariant()
    def outcomes_are_true(self):
        for command_id in self.sent:
            row = self._row(command_id)
            status, began = row["status"], self.began[command_id]
            assert began <= 1, "a handler started twice"
            if status in FINAL:
                assert self.final.setdefault(command_id, status) == status, "a final status changed"
                assert status != "applied" or command_id in self.returned
                assert status != "cancelled" or command_id not in self.returned
                assert row["started"] is not False or not began, f"{status} says that it never started"
                assert status != "unknown" or command_id in self.at_a_crash

    def teardown(self):
        def all_ended():
            self.on_agent.call(
                lambda: [self.gates.setdefault(each, trio.Event()).set() for each in self.sent]
            )
            self._heal()
            return all(self._row(command_id)["status"] in FINAL for command_id in self.sent)

        with self.stack:
            try:
                until(all_ended, "every command to end", 20)
                self.outcomes_are_true()
            finally:
                self.agent.__exit__(None, None, None)
                self.server.__exit__(None, None, None)


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr("cheetah_core._delivery.link.backoff", lambda: itertools.repeat(0))
    monkeypatch.setattr("cheetah_server._delivery.link._PROBE_S", 0.05)


pytestmark = pytest.mark.timeout(300)
TestDelivery = Machine.TestCase
TestDelivery.settings = settings(
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # Shrinking needs the same interleaving each time.
    report_multiple_bugs=False,
    max_examples=25,
    stateful_step_count=30,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
