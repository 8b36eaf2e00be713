"""What a node does once a second: show that it is alive, end what has waited too long, and poll."""

import asyncio
import logging
import time
from dataclasses import dataclass, field

from cheetah_core.protocol import Unreachable

from .._agents.connected import Connected
from .._cluster.identity import Identity
from .._cluster.metrics import Metrics
from .._cluster.signals import Signals
from .._cluster.tasks import Tasks
from .._delivery.link import AgentLink
from .._store import Connection, Database, Row, agents, commands, jobs, nodes, settings, transitions

_TICK_S = 1
_YOUNG_MS = 100  # A command that is younger is probably about to end by itself.
_NODE_LOST_MS = 10_000

log = logging.getLogger("cheetah.server")


@dataclass
class Sweeper:
    identity: Identity
    agent_lost_ms: int
    database: Database
    signals: Signals
    tasks: Tasks
    metrics: Metrics
    connected: Connected[AgentLink]
    _healthy_since: float = field(init=False)
    _access_version: bytes | None = b""
    _recheck_due: bool = False
    _rechecking: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def serve(self) -> None:
        self.signals.handlers["agent"] = self._wake
        self.signals.handlers["access"] = lambda _: self._recheck_soon()
        failing, self._healthy_since = False, time.monotonic()
        while True:
            try:
                await self._tick()
                failing = False
            except Unreachable as error:
                if not failing:
                    log.error("%s", error)
                failing, self._healthy_since = True, time.monotonic()
            await asyncio.sleep(_TICK_S)

    def _wake(self, agent_id: str) -> None:
        if link := self.connected.by_id.get(agent_id):
            link.sender.wake()

    async def _tick(self) -> None:
        for link in list(self.connected.by_id.values()):
            link.check_pulse()
        was_alive, ended = await self.database.write(self._sweep)
        if not was_alive:  # Another node gave this one up for dead, and marked its agents offline.
            for link in list(self.connected.by_id.values()):
                link.close("this node was out of touch with the database")
        self.signals.announce(ended)

        if self.database.scrub_due:
            await self.database.scrub()
        for topic, key in await self.database.read(self._poll, self.signals.awaited("command")):
            self.signals.fire_here(topic, key)

    def _sweep(self, connection: Connection) -> tuple[bool, list[Row]]:
        now = self.database.read_clock(connection)
        was_alive = nodes.show_alive(connection, vars(self.identity), now)
        # Others' silence means nothing until this node has itself been listening for long enough.
        listening_ms = (time.monotonic() - self._healthy_since) * 1000
        if listening_ms > _NODE_LOST_MS:
            nodes.remove_silent(connection, now - _NODE_LOST_MS)
        if not commands.any_waiting_since(connection, now - _YOUNG_MS):
            return was_alive, []
        ended = [
            *transitions.deny_unauthorized(connection, now),
            *transitions.expire_overdue(connection, now),
        ]
        transitions.cancel_unstarted(connection, None, now)  # The poll that follows tells their agents.
        if listening_ms > self.agent_lost_ms:
            ended += transitions.give_up_on_absent(connection, now - self.agent_lost_ms, now)
        return was_alive, ended

    def _poll(self, connection: Connection, awaited: list[str]) -> list[tuple[str, str]]:
        """The signals that may have been missed."""
        signals = [
            *(("agent", agent_id) for agent_id in commands.agents_with_news(connection)),
            *(("job_due", job_id) for job_id in jobs.movable(connection, self.database.now())),
            *(("command", command_id) for command_id in commands.ended_among(connection, awaited)),
        ]
        if (version := settings.get(connection, settings.ACCESS_VERSION)) != self._access_version:
            self._access_version = version
            signals.append(("access", ""))
        self.signals.has_peers = nodes.has_several(connection)
        self.metrics.unsettled = commands.count_open(connection)
        return signals

    def _recheck_soon(self) -> None:
        """A recheck reads the whole fleet, so all the changes that are made during one share the next."""

        async def in_turn() -> None:
            async with self._rechecking:
                self._recheck_due = False
                await self._recheck_agents()

        if not self._recheck_due:
            self._recheck_due = True
            self.tasks.spawn(in_turn())

    async def _recheck_agents(self) -> None:
        """Apply revocations, names, labels and rotations to the connections that this node holds."""
        links = dict(self.connected.by_id)
        try:
            mine = {
                agent["id"]: agent for agent in await self.database.read(agents.on_node, self.identity.id)
            }
        except Unreachable:
            self._access_version = b"unread"
            return
        for agent_id, link in links.items():
            if agent_id in mine:
                self.connected.update(
                    agent_id, {key: mine[agent_id][key] for key in ("name", "labels", "restored_at")}
                )
                link.rotate_if_due(mine[agent_id])
            else:
                link.close("it was revoked, or has moved to another node")
