"""The server's side of one agent's connection.

What the agent reports is committed before it is acknowledged. Whenever it is in doubt whether a
write happened, the link closes: the agent reconnects, and reconciliation finds out.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, TypeVar

from cheetah_core.protocol import (
    MAX_DEPTH,
    ActionName,
    CheetahError,
    CommandId,
    Model,
    Refused,
    Result,
    Unreachable,
    decode,
    encode,
    mask_urls,
    validate,
)
from cheetah_core.support import printable

from . import _moves, _protocol1, _results
from ._courier import REPLACED, Courier
from ._node import Node
from ._store.tables import Row, agents
from ._wire import Budget, Closed, Outbox, Socket, lines, read_message

T = TypeVar("T")

_MISSED_HEARTBEATS = 3
_PROBE_S = 3
_MAX_FAULTS = 100
_MESSAGE_COST = 512  # What a waiting message takes in memory beyond its own bytes.

log = logging.getLogger("cheetah.server")


class _State(Model):
    targets: dict[str, list[dict[str, Any]]]


class _Inventory(Model):
    commands: dict[ActionName, list[CommandId]]


class AgentLink:
    def __init__(
        self, node: Node, agent: Row, session: _moves.Session, socket: Socket, *, credits: int, clock_ms: int
    ) -> None:
        self.agent = agent
        self.session = session
        self._node = node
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
        self.courier = Courier(node, session, self._outbox, self._fail)
        self.courier.credits = credits
        self.courier.note_clock(clock_ms)

    async def serve(self) -> None:
        node, name = self._node, self.agent["name"]
        if previous := node.links.get(self.session.agent_id):
            previous.close(REPLACED)
        node.links[self.session.agent_id] = self
        if self.agent["realm"] == node.realm:
            node.links_by_name[name] = self
        log.info("agent %s connected", name, extra={"agent": name})
        self._outbox.put({"type": "welcome", "name": name, "heartbeat_ms": node.config.heartbeat})
        tasks = [self._loop.create_task(work) for work in (self._read(), self._outbox.serve())]
        for task in tasks:
            task.add_done_callback(self._close_on_failure)
        try:
            await asyncio.shield(self._closed)
        finally:
            self.close("the server is stopping")
            for task in tasks:
                task.cancel()
            log.info("agent %s disconnected: %s", name, self._closed.result(), extra={"agent": name})

    def close(self, reason: str) -> None:
        if not self._closed.done():
            self._closed.set_result(reason)
            self.courier.ready = False
            for links, key in (
                (self._node.links, self.session.agent_id),
                (self._node.links_by_name, self.agent["name"]),
            ):
                if links.get(key) is self:
                    del links[key]

    def check_pulse(self) -> None:
        self._confirm_progress()
        silence_s = _MISSED_HEARTBEATS * self._node.config.heartbeat / 1000
        if self._loop.time() - self._heard_at > silence_s:
            self.close(f"it has been silent for {silence_s:g} s")

    async def answers(self) -> bool:
        """Whether a process is still at the other end."""
        self._probe = self._probe or self._loop.create_future()
        probe = self._probe
        self._outbox.put({"type": "probe"})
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
            for line in lines(frame):
                try:
                    await self._handle(read_message(line), len(line))
                except (Refused, KeyError, TypeError) as error:
                    self._complain(
                        error if isinstance(error, Refused) else Refused("invalid_request", "malformed")
                    )
                await self._uncommitted.until_room()
                await self._outbox.budget.until_room()
            self._commit_progress()

    async def _handle(self, message: dict[str, Any], size: int) -> None:
        match message.pop("type"):
            case "result":
                self._commit_progress()
                await self._finish(message, size)
            case "progress":
                if message["id"] not in self.courier.with_agent:  # Its handler would otherwise wait for ever.
                    self._outbox.put(
                        {"type": "progress_ack", "id": message["id"], "seq": _whole(message["seq"])}
                    )
                self._mine(message["id"])
                event = encode(message["event"], max_depth=MAX_DEPTH)
                self._progress.append(
                    {"command_id": message["id"], "seq": _whole(message["seq"]), "event": event}
                )
                self._start(message["id"])
            case "started":
                self._start(message["id"])
            case "waiting":
                self.courier.note_waiting(self._mine(message["id"])["id"])
            case "heartbeat":
                self.courier.note_clock(_whole(message["clock_ms"]))
                self._outbox.put({"type": "heartbeat"})
            case "inventory" if not self.courier.ready:
                listed = validate(_Inventory, {"commands": _protocol1.inventory(message)}).commands
                await self._reconcile({each: action for action, ids in listed.items() for each in ids})
            case "state":
                self._store_targets(validate(_State, message).targets, size)
            case "draining":
                self.courier.credits = 0
            case _:
                raise Refused("invalid_request", "the message's type is unknown or out of turn")

    def _mine(self, command_id: str) -> Row:
        if command_id not in self.courier.with_agent:
            raise Refused("not_found", f"this agent has no unfinished command {str(command_id)[:24]}")
        return self.courier.with_agent[command_id]

    async def _reconcile(self, inventory: dict[str, str]) -> None:
        database = self._node.database
        if (
            settled := await database.write(_moves.reconcile, self.session, inventory, database.now())
        ) is None:
            raise Unreachable(REPLACED)
        held, ended, waiting = settled
        for row in ended:
            self._node.announce_end(row)
        if not self._closed.done():
            self._outbox.put({"type": "ready"})
            self.courier.begin(held, has_news=waiting)

    def _start(self, command_id: str) -> None:
        row, database = self._mine(command_id), self._node.database
        if row["started_at"] is None:
            row["started_at"] = now = database.now()
            starting = database.write_bulk(_moves.start, (self.session, command_id, now), lazy=True)
            job_id = row["job_id"]  # Its job may be holding others back until this one has started.
            self._then(starting, 0, job_id and (lambda _: self._node.signals.fire_here("job_due", job_id)))

    def _commit_progress(self) -> None:
        events, self._progress = self._progress, []
        latest = {event["command_id"]: event["seq"] for event in events}
        for command_id, seq in latest.items():
            self.courier.with_agent.get(command_id, {})["progress_bytes"] = seq

        def acknowledge(_: None) -> None:
            self._unconfirmed |= latest
            self._confirm_progress()
            for command_id in latest:
                self._node.signals.fire("progress", command_id)

        if events:
            size = sum(len(event["event"]) + _MESSAGE_COST for event in events)
            self._then(
                self._node.database.write_bulk(_moves.add_progress, (self.session, events)), size, acknowledge
            )

    def _confirm_progress(self) -> None:
        """An agent sends only so much unacknowledged, so on a full disk this holds its handlers back."""
        if self._unconfirmed and self._node.space.takes_progress:
            for command_id, seq in self._unconfirmed.items():
                self._outbox.put({"type": "progress_ack", "id": command_id, "seq": seq})
            self._unconfirmed = {}

    async def _finish(self, message: dict[str, Any], size: int) -> None:
        if not self.courier.ready:
            raise Refused("invalid_request", "a result came before the inventory")
        result = validate(Result, message)
        row = self.courier.with_agent.get(result.id)
        if row is None:
            # It is final already, or never was this agent's. Either way the agent need not keep it.
            self._outbox.put({"type": "ack", "id": result.id})
            self._mine(result.id)
        elif result.payload_blob or result.cleared:
            self._then(self._loop.create_task(self._commit_result(row, result, size)), size)
        else:
            await self._commit_result(row, result, size)

    async def _commit_result(self, row: Row, result: Result, size: int) -> None:
        change = await _results.columns(self._node, row, result)
        more = await _results.cleared_columns(self._node, self.agent, result.id) if result.cleared else {}

        def acknowledge(accepted: bool) -> None:
            if not accepted:
                self.close(REPLACED)
                return
            self._outbox.put({"type": "ack", "id": result.id}, lazy=True)
            if self.courier.settle(result.id):
                ended = row | change | more
                self._node.announce_end(ended, whole=not ended["step_key"])

        finishing = self._node.database.write_bulk(_moves.finish, (self.session, change, more))
        self._then(finishing, size, acknowledge)

    def _store_targets(self, targets: Any, size: int) -> None:
        targets = decode(mask_urls(encode(targets, max_depth=MAX_DEPTH).decode()))
        latest = (agents.c.id == self.session.agent_id) & (agents.c.epoch == self.session.epoch)
        change = agents.update().where(latest).values(targets=targets)
        self._then(self._node.database.write(lambda connection: connection.execute(change).rowcount), size)

    def _then(self, write: asyncio.Future[T], size: int, follow: Callable[[T], None] | None = None) -> None:
        """Go on reading while a write commits, within the budget."""
        self._uncommitted.used += size + _MESSAGE_COST

        def done(_: object) -> None:
            self._uncommitted.give_back(size + _MESSAGE_COST)
            if self._close_on_failure(write):
                self.session.failed = True
            elif follow:
                follow(write.result())

        write.add_done_callback(done)

    def _complain(self, error: Refused) -> None:
        self._faults += 1
        if self._faults > _MAX_FAULTS and error.code != "not_found":
            raise Unreachable("it keeps sending messages that make no sense")
        if self._faults <= _MAX_FAULTS:
            log.warning("refused a message from agent %s: %s", self.agent["name"], printable(error.message))
        self._outbox.put({"type": "error", "code": error.code, "message": f"refused a message: {error}"})

    def _close_on_failure(self, work: asyncio.Future[Any]) -> bool:
        error = Closed() if work.cancelled() else work.exception()
        if error is not None:
            self._fail(error)
        return error is not None

    def _fail(self, error: BaseException) -> None:
        if not isinstance(error, Closed | CheetahError):
            log.error("the link to agent %s failed", self.agent["name"], exc_info=error)
        self.close(str(error) or "the connection closed")


def _whole(value: Any) -> int:
    if type(value) is not int or abs(value) >= 2**53:
        raise TypeError
    return value
