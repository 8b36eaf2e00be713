"""The server's side of one agent's connection.

What the agent reports is committed before it is acknowledged. Whenever it is in doubt whether a
write happened, the link closes: the agent reconnects, and reconciliation finds out.
"""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from cheetah_core.protocol import (
    MAX_DEPTH,
    CheetahError,
    Descriptor,
    Refused,
    Result,
    Unreachable,
    decode,
    encode,
    frames,
    mask_urls,
    variants,
)
from cheetah_core.support import printable

from .. import _protocol1
from .._access import policy
from .._access.vault import Vault
from .._agents.connected import Connected
from .._cluster.signals import Signals
from .._cluster.tasks import Tasks
from .._config import ServerConfig
from .._events.intake import EventIntake
from .._store import Conflict, Connection, Database, Row, agents, audit, delivery
from .._store.delivery import Epoch
from .._store.space import Space
from .results import Results
from .sending import REPLACED, Sender
from .wire import Budget, Closed, Outbox, Socket

T = TypeVar("T")

_MISSED_HEARTBEATS = 3
_PROBE_S = 3
_MAX_FAULTS = 100
_MESSAGE_COST = 512  # What a waiting message takes in memory beyond its own bytes.

log = logging.getLogger("cheetah.server")


@dataclass(frozen=True)
class LinkParts:
    """What all of a node's links use."""

    config: ServerConfig
    database: Database
    space: Space
    signals: Signals
    tasks: Tasks
    vault: Vault
    results: Results
    events: EventIntake
    connected: "Connected[AgentLink]"


def _has_trait(descriptor: Descriptor, trait: str) -> bool:
    return any(trait in each.get("traits", {}) for each in variants(descriptor))


class AgentLink:
    def __init__(self, parts: LinkParts, agent: Row, hello: frames.Hello, socket: Socket) -> None:
        self.agent = agent
        self.silent_ms = 0  # For how long, if it was given up for that.
        self.epoch = Epoch(agent["id"], agent["epoch"], hello.journal_id, hello.boot_id)
        self._parts = parts
        self._socket = socket
        self._outbox = Outbox(socket)
        self._uncommitted = Budget()
        self._loop = asyncio.get_running_loop()
        self._closed: asyncio.Future[str] = self._loop.create_future()
        self._faults = 0
        self._heard_at = self._loop.time()
        self._probe: asyncio.Future[None] | None = None
        self._progress: list[Row] = []
        self._unconfirmed: dict[str, int] = {}  # Progress that is committed and not yet acknowledged.
        self._storing_events: asyncio.Task[bool] | None = None
        self._is_rotating = False
        covered = {each["name"]: each for each in hello.actions if _has_trait(each, "covered_by")}
        reaching = {each["name"]: each for each in hello.actions if _has_trait(each, "may_also")}
        self.sender = Sender(
            parts.database,
            parts.vault,
            parts.tasks,
            self.epoch,
            hello,
            self._outbox,
            fail=self._fail,
            answer=lambda row, result: self._commit_aside(row, result, 0),
            missed_approval=lambda row: policy.missed_approval(parts.config, row, self.agent, covered),
            withheld=lambda row: policy.withheld(row, reaching),
        )

    async def serve(self) -> None:
        connected, name = self._parts.connected, self.agent["name"]
        if previous := connected.by_id.get(self.agent["id"]):
            previous.close(REPLACED)
        connected.add(self)
        log.info("agent %s connected", name, extra={"agent": name})
        features = sorted(frames.FEATURES)
        self._outbox.put(
            frames.Welcome(name=name, features=features, heartbeat_ms=self._parts.config.heartbeat)
        )
        self.rotate_if_due(self.agent)
        tasks = [self._loop.create_task(work) for work in (self._read(), self._outbox.serve())]
        for task in tasks:
            task.add_done_callback(self._close_on_failure)
        try:
            await self.until_closed()
        finally:
            self.close("the server is stopping")
            for task in tasks:
                task.cancel()
            if self._storing_events:
                self._storing_events.cancel()
            log.info("agent %s disconnected: %s", name, self._closed.result(), extra={"agent": name})

    def close(self, reason: str) -> None:
        if not self._closed.done():
            self._closed.set_result(reason)
            self.sender.ready = False
            self._parts.connected.discard(self)

    async def until_closed(self) -> None:
        await asyncio.shield(self._closed)

    def check_pulse(self) -> None:
        self._confirm_progress()
        silence_s = _MISSED_HEARTBEATS * self._parts.config.heartbeat / 1000
        if self._loop.time() - self._heard_at > silence_s:
            self.silent_ms = int((self._loop.time() - self._heard_at) * 1000)
            self.close(f"it has been silent for {silence_s:g} s")

    def rotate_if_due(self, stored: Row) -> None:
        """``stored`` is the agent's row, which may be from before the last rotation."""
        is_due = stored["rotation_due"] and stored["rotated_at"] == self.agent["rotated_at"]
        if is_due and not self._is_rotating and frames.ROTATION in self.sender.features:
            self._is_rotating = True
            self._outbox.put(frames.Rotate())

    async def answers(self) -> bool:
        """Whether a process is still at the other end."""
        self._probe = self._probe or self._loop.create_future()
        probe = self._probe
        self._outbox.put(frames.Probe())
        either: list[asyncio.Future[Any]] = [probe, self._closed]
        await asyncio.wait(either, timeout=_PROBE_S, return_when=asyncio.FIRST_COMPLETED)
        return probe.done()

    async def _read(self) -> None:
        while True:
            frame = await self._socket.receive()
            self._heard_at = self._loop.time()
            if self._probe:
                self._probe.set_result(None)
                self._probe = None
            for line in frames.lines(frame):
                try:
                    message = frames.read(_protocol1.upgrade(frames.parse(line)), frames.FROM_AGENT)
                    await self._handle(message, len(line))
                except Refused as error:
                    self._complain(error)
                if self._uncommitted.full or self._outbox.budget.full:
                    await self._uncommitted.until_room()
                    await self._outbox.budget.until_room()
            self._commit_progress()

    async def _handle(self, message: frames.Frame | None, size: int) -> None:
        match message:
            case frames.Result():
                self._commit_progress()
                await self._finish(message, size)
            case frames.Progress():
                if message.id not in self.sender.with_agent:  # Its handler would otherwise wait for ever.
                    self._outbox.put(frames.ProgressAck(id=message.id, seq=message.seq))
                self._mine(message.id)
                event = encode(message.event, max_depth=MAX_DEPTH)
                self._progress.append({"command_id": message.id, "seq": message.seq, "event": event})
                self._start(message.id)
            case frames.Started():
                self._start(message.id)
            case frames.Waiting():
                self.sender.note_waiting(self._mine(message.id)["id"])
            case frames.Heartbeat():
                self.sender.note_clock(message.clock_ms)
                if message.mark is None:
                    self._outbox.put(frames.HeartbeatAnswer())
                else:
                    self.sender.note_read(message.mark)
            case frames.Inventory() if not self.sender.ready:
                await self._reconcile(message)
            case frames.State():
                self._store_targets(message.targets, size)
            case frames.Events() if self._storing_events is None:
                self._store_events(message, size)
            case frames.NextCredential() if self._is_rotating:
                await self._take_credential(message.sha256)
            case frames.Draining():
                self.sender.credits = 0
            case frames.Frame():
                raise Refused("invalid_request", f"{message.type!r} is out of turn")

    def _mine(self, command_id: str) -> Row:
        if command_id not in self.sender.with_agent:
            raise Refused("not_found", f"this agent has no unfinished command {str(command_id)[:24]}")
        return self.sender.with_agent[command_id]

    async def _reconcile(self, inventory: frames.Inventory) -> None:
        database = self._parts.database
        actions = {each: action for action, ids in inventory.commands.items() for each in ids}
        settled = await database.write(
            delivery.reconcile, self.epoch, actions, inventory.sensitive, database.now()
        )
        if settled is None:
            raise Unreachable(REPLACED)
        held, ended, waiting = settled
        for row in ended:
            self._parts.signals.announce_end(row)
        if not self._closed.done():
            self._outbox.put(frames.Ready())
            self.sender.begin(held, has_news=waiting)

    async def _take_credential(self, digest: str | None) -> None:
        database = self._parts.database
        now = database.now()
        values = (
            {"hash": digest, "rotated_at": max(now, (self.agent["rotated_at"] or 0) + 1)} if digest else {}
        )

        def change(connection: Connection) -> bool:
            is_taken = agents.end_rotation(connection, self.epoch.agent_id, self.epoch.number, values)
            if is_taken and digest:
                audit.note(connection, now, "server", "agent.rotated", self.agent["name"])
            return is_taken

        try:
            is_taken = await database.write(change)
        except Conflict:
            raise Refused("invalid_request", "that credential is another agent's") from None
        if is_taken and digest:
            self.agent["rotated_at"] = values["rotated_at"]
            self._outbox.put(frames.Rotated(sha256=digest))
        self._is_rotating = False
        self._parts.signals.fire("rotation", self.epoch.agent_id)

    def _start(self, command_id: str) -> None:
        row, database = self._mine(command_id), self._parts.database
        if row["started_at"] is None:
            row["started_at"] = now = database.now()
            starting = database.write_bulk(delivery.start, (self.epoch, command_id, now), lazy=True)
            job_id = row["job_id"]  # Its job may be holding others back until this one has started.
            self._then(starting, 0, job_id and (lambda _: self._parts.signals.fire_here("job_due", job_id)))

    def _commit_progress(self) -> None:
        if not self._progress:
            return
        events, self._progress = self._progress, []
        latest = {event["command_id"]: event["seq"] for event in events}
        for command_id, seq in latest.items():
            self.sender.with_agent.get(command_id, {})["progress_bytes"] = seq

        def acknowledge(_: None) -> None:
            self._unconfirmed |= latest
            self._confirm_progress()
            for command_id in latest:
                self._parts.signals.fire("progress", command_id)

        size = sum(len(event["event"]) + _MESSAGE_COST for event in events)
        storing = self._parts.database.write_bulk(delivery.add_progress, (self.epoch, events))
        self._then(storing, size, acknowledge)

    def _confirm_progress(self) -> None:
        """An agent sends only so much unacknowledged, so on a full disk this holds its handlers back."""
        if self._unconfirmed and self._parts.space.takes_progress:
            for command_id, seq in self._unconfirmed.items():
                self._outbox.put(frames.ProgressAck(id=command_id, seq=seq))
            self._unconfirmed = {}

    async def _finish(self, result: Result, size: int) -> None:
        if not self.sender.ready:
            raise Refused("invalid_request", "a result came before the inventory")
        row = self.sender.with_agent.get(result.id)
        if row is None:
            # It is final already, or never was this agent's. Either way the agent need not keep it.
            self._outbox.put(frames.Ack(id=result.id))
            self._mine(result.id)
        elif result.payload_blob or result.cleared:
            self._commit_aside(row, result, size)
        else:
            await self._commit_result(row, result, size)

    def _commit_aside(self, row: Row, result: Result, size: int) -> None:
        self._then(self._loop.create_task(self._commit_result(row, result, size)), size)

    async def _commit_result(self, row: Row, result: Result, size: int) -> None:
        ending = await self._parts.results.ending(self.agent, row, result)

        def acknowledge(accepted: bool) -> None:
            if not accepted:
                self.close(REPLACED)
                return
            self._outbox.put(encode({"type": frames.Ack.type, "id": result.id}), lazy=True)
            if self.sender.settle(result.id):
                (ended := row | ending.change).update(ending.more)
                self._parts.signals.announce_end(ended, whole=not ended["step_key"])

        finishing = self._parts.database.write_bulk(delivery.finish, (self.epoch, ending))
        self._then(finishing, size, acknowledge)

    def _store_targets(self, targets: Any, size: int) -> None:
        targets = decode(mask_urls(encode(targets, max_depth=MAX_DEPTH).decode()))
        storing = self._parts.database.write(
            agents.set_targets, self.epoch.agent_id, self.epoch.number, targets
        )
        self._then(storing, size)

    def _store_events(self, message: frames.Events, size: int) -> None:
        def acknowledge(accepted: bool) -> None:
            if accepted:
                self._storing_events = None
                self._outbox.put(frames.EventsAck(seq=message.events[-1].seq))
            else:
                self.close(REPLACED)

        storing = self._parts.events.store(self.epoch, self.agent["name"], message)
        self._storing_events = self._loop.create_task(storing)
        self._then(self._storing_events, size, acknowledge)

    def _then(self, write: asyncio.Future[T], size: int, follow: Callable[[T], None] | None = None) -> None:
        """Go on reading while a write commits, within the budget."""
        self._uncommitted.used += size + _MESSAGE_COST

        def done(_: object) -> None:
            self._uncommitted.give_back(size + _MESSAGE_COST)
            if self._close_on_failure(write):
                self.epoch.failed = True
            elif follow:
                follow(write.result())

        write.add_done_callback(done)

    def _complain(self, error: Refused) -> None:
        self._faults += 1
        if self._faults > _MAX_FAULTS and error.code != "not_found":
            raise Unreachable("it keeps sending messages that make no sense")
        if self._faults <= _MAX_FAULTS:
            log.warning("refused a message from agent %s: %s", self.agent["name"], printable(error.message))
        self._outbox.put(frames.Complaint(code=error.code, message=f"refused a message: {error}"))

    def _close_on_failure(self, work: asyncio.Future[Any]) -> bool:
        error = Closed() if work.cancelled() else work.exception()
        if error is not None:
            self._fail(error)
        return error is not None

    def _fail(self, error: BaseException) -> None:
        if not isinstance(error, Closed | CheetahError):
            log.error("the link to agent %s failed", self.agent["name"], exc_info=error)
        self.close(str(error) or "the connection closed")
