"""Where a command's agent meets the caller that drives it: on the node that the agent is connected to.

The driver is the one caller that writes the input and takes output that is passed through. Frames between the two are
relayed as they are, and dropped while either is away. An end that comes to another node is piped to this one.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from cheetah_core.protocol import FINAL, Refused, Unreachable
from cheetah_core.protocol.streams import (
    FROM_READER,
    FROM_SENDER,
    UNKNOWN_SIZE,
    Kind,
    frame,
    read_frame,
    refusal,
)

from .._agents.connected import Connected
from .._cluster.signals import Signals
from .._cluster.tasks import Tasks
from .._delivery.link import AgentLink
from .._delivery.wire import Closed, Socket
from .._store import Conflict, Database, Row, recordings
from .._store.blobs import BlobStore
from .ends import End, Source, first_of
from .inputs import Inputs
from .peers import Peers
from .recorder import Recorder

POLL_S = 1
_RESULT_S = 2  # For the result to bring what was not stored, once the agent has hung up.


@dataclass
class _Hub:
    agent: End | None = None
    driver: End | None = None
    displaced: asyncio.Event = field(default_factory=asyncio.Event)  # The driver's.
    driver_since: int = 0
    users: int = 0

    def introduce(self) -> None:
        if self.agent and self.driver:
            self.agent.tell(frame(Kind.JOINED))
            self.driver.tell(frame(Kind.JOINED))


def _taken_over() -> Refused:
    return Refused("taken_over", "another connection has taken over the command's streams")


async def _pipe(one: Socket, other: Socket) -> None:
    async def copy(source: Socket, sink: Socket) -> None:
        while True:
            await sink.send(await source.receive())

    await first_of(copy(one, other), copy(other, one))


@dataclass(frozen=True)
class Hubs:
    heartbeat_ms: int
    database: Database
    blobs: BlobStore
    signals: Signals
    tasks: Tasks
    connected: Connected[AgentLink]
    inputs: Inputs
    peers: Peers
    recorders: dict[str, Recorder] = field(default_factory=dict)
    _hubs: dict[str, _Hub] = field(default_factory=dict)

    async def serve_agent(
        self, agent: Row, command_id: str, socket: Socket, *, relayed: bool = False
    ) -> None:
        """Returning hangs up, and an agent that has more to say dials again."""
        link = self.connected.by_id.get(agent["id"])
        with suppress(Unreachable, Closed):
            try:
                if link and (row := link.sender.with_agent.get(command_id)):
                    await self._serve_here(link, row, socket)
                    return
                standing = await self.database.read(recordings.standing, command_id)
                if standing and standing["agent_id"] == agent["id"] and self.peers.is_elsewhere(standing):
                    if not relayed:
                        async with self.peers.dial(standing, "agent", agent=agent["id"]) as peer:
                            await _pipe(socket, peer)
                elif link and link.sender.ready and command_id not in link.sender.with_agent:
                    raise Refused("not_found", f"this agent has no unfinished command {command_id}")
            except Refused as error:
                await socket.send(refusal(error))

    async def serve_driver(
        self,
        command_id: str,
        socket: Socket,
        since: int,
        *,
        relayed: bool = False,
    ) -> Row | None:
        """Returns the command's standing once it has ended, and None sooner if it is worth calling again.

        ``since`` is when the caller connected. A connection that it has given up may get here after its next one.
        """
        with suppress(Unreachable, Closed), self.signals.listen("command", command_id) as ended:
            standing = await self.database.read(recordings.standing, command_id)
            if standing is None:
                raise Refused("not_found", f"there is no command {command_id}")
            if standing["status"] in FINAL:
                return standing
            if not self.peers.is_elsewhere(standing):
                await self._drive_here(standing, socket, since, ended)
            elif not relayed:
                async with self.peers.dial(standing, "driver", since=since) as peer:
                    await _pipe(socket, peer)
        return None

    @contextmanager
    def _hub(self, command_id: str) -> Iterator[_Hub]:
        hub = self._hubs.setdefault(command_id, _Hub())
        hub.users += 1
        try:
            yield hub
        finally:
            hub.users -= 1
            if not hub.users:
                del self._hubs[command_id]

    async def _serve_here(self, link: AgentLink, row: Row, socket: Socket) -> None:
        command_id, options, end = row["id"], row["options"], End(socket)
        recorder = source = None

        async def relay(hub: _Hub) -> None:
            while True:
                data = await socket.receive()
                if recorder and data and data[0] in FROM_SENDER:
                    recorder.handle(*read_frame(data))
                elif source and data and data[0] in FROM_READER:
                    kind, piece = read_frame(data)
                    source.handle(kind, piece.offset)
                elif hub.driver and data and data[0] in FROM_SENDER | FROM_READER:
                    await hub.driver.put(data)

        async def feed(source: Source) -> None:
            try:
                await source.run()
            except Refused:
                await end.put(frame(Kind.GONE, UNKNOWN_SIZE))
            await asyncio.Future()

        async def beat(ended: asyncio.Future[object]) -> None:
            while command_id in link.sender.with_agent:
                await asyncio.wait([ended], timeout=self.heartbeat_ms / 1000)
                if ended.done():
                    return
                end.tell(frame(Kind.PING))

        with self._hub(command_id) as hub, self.signals.listen("command", command_id) as ended:
            if not options.get("pass_output"):
                last = await self.database.read(recordings.last, command_id)
                on_news = partial(self.signals.fire_here, "output", command_id)
                recorder = self.recorders[command_id] = Recorder(
                    self.blobs, command_id, last, end.tell, on_news
                )
            if isinstance(stored := options.get("input"), str):
                source = Source(partial(self.inputs.read, command_id, stored), end.put)
                end.tell(frame(Kind.JOINED))
            if hub.agent:
                hub.agent.close()
            hub.agent = end
            hub.introduce()
            more = [*([recorder.serve()] if recorder else []), *([feed(source)] if source else [])]
            try:
                await first_of(end.write(), relay(hub), beat(ended), link.until_closed(), *more)
            finally:
                end.close()
                if hub.agent is end:
                    hub.agent = None
                    if hub.driver:
                        hub.driver.tell(frame(Kind.LEFT))
                if recorder:
                    self.tasks.spawn(self._retire(command_id, recorder))

    async def _retire(self, command_id: str, recorder: Recorder) -> None:
        """If the agent has died, what this node has in memory is all that is left of its newest output."""
        try:
            with suppress(Unreachable, Conflict), self.signals.listen("command", command_id) as ended:
                standing = await self.database.read(recordings.standing, command_id)
                if standing and standing["status"] not in FINAL:
                    await asyncio.wait([ended], timeout=_RESULT_S)
                    standing = await self.database.read(recordings.standing, command_id)
                if standing and not standing["streams"] and self.recorders.get(command_id) is recorder:
                    await recorder.store()
        finally:
            if self.recorders.get(command_id) is recorder:
                del self.recorders[command_id]

    async def _drive_here(
        self, standing: Row, socket: Socket, since: int, ended: asyncio.Future[object]
    ) -> None:
        command_id, end, displaced = standing["id"], End(socket), asyncio.Event()
        allowed = {Kind.RESIZE} | (FROM_SENDER if standing["options"].get("input") is True else set())
        allowed |= FROM_READER if standing["options"].get("pass_output") else set()

        async def relay(hub: _Hub) -> None:
            while True:
                data = await socket.receive()
                if hub.agent and data and data[0] in allowed:
                    await hub.agent.put(data)

        async def watch(hub: _Hub) -> None:
            while not ended.done():
                link = self.connected.by_id.get(standing["agent_id"])
                if not standing["options"].get("input"):
                    barred = Refused("policy_denied", "central policy: the command may not be given input")
                    end.tell(refusal(barred, of_input=True))
                elif link and not link.sender.takes_input:
                    too_old = Refused(
                        "agent_too_old", f"{link.agent['name']} cannot take input; upgrade that agent"
                    )
                    end.tell(refusal(too_old, of_input=True))
                await asyncio.wait([ended], timeout=POLL_S)
                if not (link or hub.agent):
                    now = await self.database.read(recordings.standing, command_id)
                    if now is None or self.peers.is_elsewhere(now):
                        return

        with self._hub(command_id) as hub:
            if hub.driver and since < hub.driver_since:
                raise _taken_over()
            hub.displaced.set()
            hub.driver, hub.displaced, hub.driver_since = end, displaced, since
            hub.introduce()
            try:
                await first_of(end.write(), relay(hub), watch(hub), displaced.wait())
            finally:
                end.close()
                if hub.driver is end:
                    hub.driver = None
                    if hub.agent and not isinstance(standing["options"].get("input"), str):
                        hub.agent.tell(frame(Kind.LEFT))
        if displaced.is_set():
            raise _taken_over()
