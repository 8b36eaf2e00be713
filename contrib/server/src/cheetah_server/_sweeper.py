"""What a node does once a second: show that it is alive, end what has waited too long, and poll."""

import asyncio
import logging
import time

import sqlalchemy as sa

from cheetah_core.protocol import Unreachable

from . import _agents, _moves
from ._node import Node
from ._store.database import rows
from ._store.engine import is_sqlite
from ._store.tables import Row, agents, commands, jobs, nodes
from ._vault import setting

_TICK_S = 1
_NODE_LOST_MS = 10_000
_IDS_PER_QUERY = 500
_OPEN = ("pending_approval", "queued", "sent", "running")

c = commands.c
log = logging.getLogger("cheetah.server")


def register(connection: sa.Connection, node: Node) -> None:
    now = node.database.read_clock(connection)
    if is_sqlite(connection):  # One process at a time serves a realm from a file, so any other is dead.
        _bury(connection, nodes.c.realm == node.realm, now)
    connection.execute(nodes.insert(), {"id": node.id, "realm": node.realm, "seen_at": now})


def unregister(connection: sa.Connection, node: Node) -> None:
    _bury(connection, nodes.c.id == node.id, node.database.now())


def _bury(connection: sa.Connection, which: sa.ColumnElement[bool], now: int) -> None:
    if dead := list(connection.scalars(nodes.delete().where(which).returning(nodes.c.id))):
        away = agents.update().where(agents.c.node.in_(dead))
        connection.execute(away.values(node=None, seen_at=now, epoch=agents.c.epoch + 1))


class Sweeper:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._healthy_since = time.monotonic()
        self._access_version = b""
        node.signals.handlers["agent"] = lambda agent_id: (
            node.links[agent_id].courier.wake() if agent_id in node.links else None
        )
        node.signals.handlers["access"] = lambda _: node.spawn(self._recheck_agents())

    async def serve(self) -> None:
        failing = False
        while True:
            try:
                await self.tick()
                failing = False
            except Unreachable as error:
                if not failing:
                    log.error("%s", error)
                failing, self._healthy_since = True, time.monotonic()
            await asyncio.sleep(_TICK_S)

    async def tick(self) -> None:
        node = self._node
        for link in list(node.links.values()):
            link.check_pulse()
        was_buried, ended = await node.database.write(self._sweep)
        if was_buried:  # Another node gave this one up for dead, and marked its agents offline.
            for link in list(node.links.values()):
                link.close("this node was out of touch with the database")
        node.announce(ended, set())

        if node.database.scrub_due:
            await node.database.scrub()
        awaited = node.signals.awaited("command")
        for topic, key in await node.database.read(self._poll, awaited):
            node.signals.fire_here(topic, key)

    def _sweep(self, connection: sa.Connection) -> tuple[bool, list[Row]]:
        node = self._node
        now = node.database.read_clock(connection)
        alive = connection.execute(nodes.update().where(nodes.c.id == node.id).values(seen_at=now)).rowcount
        if not alive:
            connection.execute(nodes.insert(), {"id": node.id, "realm": node.realm, "seen_at": now})
        # Others' silence means nothing until this node has itself been listening for long enough.
        listening_ms = (time.monotonic() - self._healthy_since) * 1000
        if listening_ms > _NODE_LOST_MS:
            _bury(connection, nodes.c.seen_at < now - _NODE_LOST_MS, now)

        def end(which: sa.ColumnElement[bool], status: str, code: str, message: str) -> list[Row]:
            return _moves.end(connection, which, status, code, message, now, for_now=status == "unknown")

        overdue = c.deadline < now
        offline = (agents.c.id == c.agent_id) & agents.c.node.is_(None)
        ended = [
            *_moves.deny_unauthorized(connection, now),
            *end(
                (c.status == "pending_approval") & overdue,
                "expired",
                "approval_expired",
                "nobody approved it in time",
            ),
            *end(
                _moves.QUEUED & overdue & sa.exists().where(offline),
                "expired",
                "agent_offline",
                "the agent stayed offline",
            ),
            *end(_moves.QUEUED & overdue, "expired", "agent_busy", "the agent had no room for it in time"),
        ]
        if listening_ms > (lost_ms := node.config.agent_lost_after):
            lost = sa.exists().where(offline, agents.c.seen_at < now - lost_ms)
            message = "the agent is out of touch; the real outcome replaces this one when it returns"
            ended += end(c.status.in_(["sent", "running"]) & lost, "unknown", "agent_lost", message)
        return not alive, ended

    def _poll(self, connection: sa.Connection, awaited: list[str]) -> list[tuple[str, str]]:
        """The signals that may have been missed."""
        node = self._node
        signals = []
        news = (
            sa.select(c.agent_id).distinct().where(c.unsettled, (c.status == "queued") | c.cancel_requested)
        )
        signals += [("agent", agent_id) for agent_id in connection.scalars(news)]
        can_move = (
            (jobs.c.status != "pending_approval")
            | (jobs.c.deadline < node.database.now())
            | jobs.c.halted.is_not(None)
        )
        movable = sa.select(jobs.c.id).where(jobs.c.finished_at.is_(None), can_move)
        signals += [("job_due", job_id) for job_id in connection.scalars(movable)]
        for start in range(0, len(awaited), _IDS_PER_QUERY):
            ended = sa.select(c.id).where(
                c.id.in_(awaited[start : start + _IDS_PER_QUERY]), c.finished_at.is_not(None)
            )
            signals += [("command", command_id) for command_id in connection.scalars(ended)]
        version = setting(connection, "access_version", bytes)
        if version != self._access_version:
            self._access_version = version
            signals.append(("access", ""))
        if not is_sqlite(connection):
            node.signals.has_peers = (
                connection.scalars(sa.select(sa.func.count()).select_from(nodes)).one() > 1
            )
        counts = dict(
            connection.execute(
                sa.select(c.status, sa.func.count()).where(c.status.in_(_OPEN)).group_by(c.status)
            ).all()
        )
        for status in _OPEN:
            node.metrics.unsettled.labels(status).set(counts.get(status, 0))
        return signals

    async def _recheck_agents(self) -> None:
        """Apply revocations and label changes to the connections that this node holds."""
        node = self._node
        links = dict(node.links)
        query = sa.select(*_agents.SUMMARY).where(agents.c.node == node.id)
        try:
            mine = {
                agent["id"]: agent for agent in await node.database.read(lambda c: rows(c.execute(query)))
            }
        except Unreachable:
            self._access_version = b"unread"
            return
        for agent_id, link in links.items():
            if agent_id in mine:
                link.agent["labels"] = mine[agent_id]["labels"]
            else:
                link.close("it was revoked, or has moved to another node")
