"""The agent's side of the protocol: one connection at a time, and another whenever it breaks.

Reading never waits on anything but the connection. Small messages share frames and go ahead of
progress. A result is sent only after its progress, output and blobs, and again on each new connection.
"""

import logging
import os
import platform
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from .._api.providers import Connection
from .._execution.core_actions import CORE, Runtime
from .._execution.execution import Execution
from .._execution.results import with_loss
from .._execution.signal import Signal
from ..protocol import (
    Refused,
    Unreachable,
    check_size,
    decode,
    encode,
    frames,
    take_frame,
    ungrouped,
    validate,
)
from ..support import backoff, printable
from ..support.waiting import QuickLock
from .carrier import carry
from .events import EventSpool
from .ledger import Ledger, clock_ms
from .rotation import Rotating

_HANDSHAKE_S = 30
_MISSED_HEARTBEATS = 3
_STATE_EVERY_S = 0.1
_STARTED_AFTER_S = 0.02
_CHUNK_BYTES = 1024 * 1024

log = logging.getLogger("cheetah.agent")


class Introduction:
    """What an agent says of itself on each connection. Raises `Refused` if that is too large to send."""

    def __init__(self, runtime: Runtime, journal_id: str, *, can_rotate: bool = True) -> None:
        self._actions = encode(runtime.composition.descriptors())
        self._fields: dict[str, Any] = {
            "protocol": frames.PROTOCOL,
            "features": sorted(frames.FEATURES - (set() if can_rotate else {frames.ROTATION})),
            "journal_id": journal_id,
            "boot_id": os.urandom(16).hex(),
            "credits": runtime.config.max_commands,
            "capabilities": runtime.composition.capabilities(),
            "facts": dict(runtime.composition.facts),
            "version": CORE.version or "",
            "platform": f"{platform.system()} {platform.machine()}",
        }
        check_size(self.line(), "the description of this agent's actions")

    def line(self, kind: type[frames.Hello] = frames.Hello) -> bytes:
        return kind(**self._fields, clock_ms=clock_ms(), actions=[]).line(actions=self._actions)


class Link:
    """Keeps one agent connected."""

    def __init__(
        self, runtime: Runtime, ledger: Ledger, events: EventSpool, endpoint: Rotating, journal_id: str
    ) -> None:
        self.runtime = runtime
        self.ledger = ledger
        self.events = events
        self.endpoint = endpoint
        self.conversation: _Conversation | None = None
        self.introduction = Introduction(runtime, journal_id, can_rotate=endpoint.can_rotate)
        ledger.on_news = lambda execution: self.conversation.offer(execution) if self.conversation else None

    async def serve(self, on_first_ready: Callable[[], None]) -> None:
        """Runs until cancelled, or raises `Refused`."""
        pauses = backoff()
        waiting = [on_first_ready]
        while True:
            began = trio.current_time()
            try:
                async with self.endpoint.connect() as connection:
                    with ungrouped():
                        async with trio.open_nursery() as nursery:
                            await _Conversation(self, connection, nursery).serve(waiting)
            except Unreachable as error:
                if trio.current_time() - began > _HANDSHAKE_S:
                    pauses = backoff()
                pause_s = next(pauses)
                log.warning("%s; trying again in %.1f s", error, pause_s)
            await trio.sleep(pause_s)


class _Conversation:
    """One connection."""

    def __init__(self, link: Link, connection: Connection, nursery: trio.Nursery) -> None:
        self._link = link
        self._ledger = link.ledger
        self._connection = connection
        self._nursery = nursery
        self._features: frozenset[str] = frozenset()  # Those that both sides have.
        self._outbox: list[bytes] = []
        self._outbox_filled = Signal()
        self._sending = QuickLock()
        self._sending_progress = trio.Lock()  # So that at most one progress frame waits ahead of the outbox.
        self._uploads = trio.Semaphore(4)
        self._reporting: set[Execution] = set()
        self._carried: set[Execution] = set()
        self._silence_s: float = _HANDSHAKE_S
        self._heard_at = trio.current_time()
        self._is_welcome = trio.Event()
        self._quick_s = 0.0
        self._state_due = trio.Event()
        self._starting: list[Execution] = []
        self._has_starting = trio.Event()

    def send(self, message: frames.Frame | bytes) -> None:
        self._outbox.append(message if isinstance(message, bytes) else message.line())
        self._outbox_filled.notify()

    @property
    def takes_events(self) -> bool:
        return frames.EVENTS in self._features

    def report_targets(self) -> None:
        self._state_due.set()

    def offer(self, execution: Execution) -> None:
        """Send whatever is new about ``execution``."""
        streams = execution.streams
        is_streaming = streams is not None and streams.needs_link and not streams.is_settled
        if is_streaming and execution not in self._carried:
            self._carried.add(execution)
            self._nursery.start_soon(self._carry, execution)
        if execution in self._reporting:
            execution.changed.notify()
        elif execution.progress or (execution.result and (execution.blobs.spooled or is_streaming)):
            self._reporting.add(execution)
            self._nursery.start_soon(self._report, execution)
        elif execution.result:
            self.send(execution.result)
        elif execution.started or execution.waited:
            self._starting.append(execution)
            self._has_starting.set()

    async def serve(self, waiting_for_ready: list[Callable[[], None]]) -> None:
        self._nursery.start_soon(self._write)
        self._nursery.start_soon(self._notice_silence)
        self.send(self._link.introduction.line())
        try:
            while True:
                frame = await self._connection.receive()
                self._heard_at = trio.current_time()
                for line in frames.lines(frame):
                    message = self._read(line)
                    self._obey(message, line)
                    if isinstance(message, frames.Ready) and waiting_for_ready:
                        waiting_for_ready.pop()()
        finally:
            self._link.conversation = None

    def _read(self, line: bytes) -> frames.Frame | None:
        try:
            message = frames.parse(line)
            is_command = message.get("type") == frames.Command.type
            try:
                return frames.read(message, frames.TO_AGENT)
            except Refused as error:
                if not is_command:
                    raise
                self._ledger.refuse(validate(frames.AboutCommand, message).id, error)
        except Refused as error:
            log.warning("ignoring a bad message from the server: %s", printable(error.message))
        return None

    def _obey(self, message: frames.Frame | None, line: bytes) -> None:
        match message:
            case frames.Command():
                self._ledger.accept(message, line)
            case frames.Ack():
                self._ledger.acknowledge(message.id)
            case frames.Cancel():
                self._ledger.cancel(message.id)
            case frames.ProgressAck():
                if (execution := self._ledger.table.get(message.id)) and execution.progress:
                    execution.progress.acknowledge(message.seq)
                    execution.changed.notify()
            case frames.EventsAck():
                self._link.events.acknowledge(message.seq)
            case frames.Probe():
                self.send(frames.Heartbeat(clock_ms=clock_ms(), mark=message.mark))
            case frames.Rotate() if self._link.endpoint.can_rotate:
                self._nursery.start_soon(self._propose_credential)
            case frames.Rotated():
                self._nursery.start_soon(self._link.endpoint.confirm, message.sha256)
            case frames.Welcome():
                self._features = frames.FEATURES.intersection(message.features)
                self._quick_s = message.attach_after_ms / 1000
                self._begin(max(message.heartbeat_ms, 10) / 1000)
                log.info("connected as %s", printable(message.name))
            case frames.Dismissal():
                raise Refused(message.code, printable(message.message))
            case frames.Complaint():
                log.warning("the server says: %s", printable(message.message))

    def _begin(self, heartbeat_s: float) -> None:
        self._silence_s = heartbeat_s * _MISSED_HEARTBEATS
        self._is_welcome.set()
        self._nursery.start_soon(self._beat, heartbeat_s)
        if self._ledger.draining:
            self.send(frames.Draining())
        inventory: dict[str, list[str]] = {}
        for execution in self._ledger.table.values():
            inventory.setdefault(execution.action, []).append(execution.id)
        sensitive = [execution.id for execution in self._ledger.table.values() if execution.sensitive]
        self.send(frames.Inventory(commands=inventory, sensitive=sensitive))
        self._link.conversation = self
        self._nursery.start_soon(self._report_state)
        self._nursery.start_soon(self._report_starts)
        if self.takes_events:
            self._nursery.start_soon(self._link.events.deliver, self.send)
        for execution in self._ledger.table.values():
            if execution.progress:
                execution.progress.rewind()
            self.offer(execution)

    async def _propose_credential(self) -> None:
        self.send(frames.NextCredential(sha256=await self._link.endpoint.propose()))

    async def _notice_silence(self) -> None:
        with trio.move_on_after(self._silence_s):
            await self._is_welcome.wait()  # Which may shorten the limit.
        while trio.current_time() < (limit := self._heard_at + self._silence_s):
            await trio.sleep_until(limit)
        raise Unreachable(f"the server has been silent for {self._silence_s:g} s")

    async def _beat(self, interval_s: float) -> None:
        while True:
            await trio.sleep(interval_s)
            self.send(frames.Heartbeat(clock_ms=clock_ms()))

    async def _write(self) -> None:
        while True:
            while not self._outbox:
                await self._outbox_filled.wait()
            async with self._sending:
                await self._connection.send(take_frame(self._outbox))

    async def _report_starts(self) -> None:
        """A quick command's result says that it started, so only the others need word of starting or waiting."""
        while True:
            await self._has_starting.wait()
            await trio.sleep(_STARTED_AFTER_S)
            self._send_starts()

    def _send_starts(self) -> None:
        starting, self._starting, self._has_starting = self._starting, [], trio.Event()
        for execution in dict.fromkeys(starting):
            if execution.result is None and execution.started:
                self.send(frames.Started(id=execution.id))
            elif execution.result is None and frames.WAITING in self._features:
                self.send(frames.Waiting(id=execution.id))

    async def _report_state(self) -> None:
        while True:
            try:
                targets = decode(encode(self._link.runtime.composition.target_state()))
                self.send(check_size(frames.State(targets=targets).line(), "the targets' state"))
            except Exception:
                log.exception("cannot report the targets' state")
            await trio.sleep(_STATE_EVERY_S)
            await self._state_due.wait()
            self._state_due = trio.Event()

    async def _carry(self, execution: Execution) -> None:
        await carry(
            self._link.endpoint,
            execution.id,
            execution.lanes,
            quick_s=self._quick_s,
            silence_s=self._silence_s,
        )
        self._carried.discard(execution)

    async def _report(self, execution: Execution) -> None:
        execution.is_reporting = True
        try:
            while not execution.acknowledged.is_set():
                if execution.progress and execution.progress.has_unsent:
                    async with self._sending_progress, self._sending:
                        if not execution.acknowledged.is_set():
                            await self._connection.send(execution.progress.next_frame())
                elif execution.result and (execution.streams is None or execution.streams.is_settled):
                    if execution.blobs.spooled:
                        await self._upload_spool(execution)
                    self.send(execution.result)
                    return
                else:
                    await execution.changed.wait()
        finally:
            self._reporting.discard(execution)
            execution.is_reporting = False
            execution.changed.notify()

    async def _upload_spool(self, execution: Execution) -> None:
        for path in (self._ledger.spool / execution.id).glob("[0-9a-f]" * 64):
            for pause_s in () if path.name in execution.lost else backoff():
                try:
                    await self._upload(execution, path)
                except Unreachable as error:
                    log.warning("command %s: %s; its blob stays in the spool", execution.id, error)
                    await trio.sleep(pause_s)
                    continue
                except (Refused, OSError) as error:
                    self._note_loss(execution, path, error)
                break

    def _note_loss(self, execution: Execution, path: Path, error: Refused | OSError) -> None:
        log.error("command %s: blob %s is lost: %s", execution.id, path.name, error)
        size = None
        with suppress(OSError):
            size = path.stat().st_size
        if execution.result:
            execution.lost.add(path.name)
            reason = str(getattr(error, "strerror", None) or error)
            execution.result = with_loss(execution.result, reason, sha256=path.name, size=size)

    async def _upload(self, execution: Execution, path: Path) -> None:
        async with self._uploads, await trio.open_file(path, "rb") as file:
            await self._link.endpoint.upload(execution.id, lambda: file.read(_CHUNK_BYTES))
