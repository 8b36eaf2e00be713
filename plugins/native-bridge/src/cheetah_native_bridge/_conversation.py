"""JSON-RPC with one run of a bridge's program.

Every request ends in one of four ways: answered, never written, stopped for certain, or unknown.
A line that breaks the protocol may have been somebody's answer, so it ends the whole conversation.
Unanswered requests are settled only once the program is dead.
"""

import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import trio

from cheetah_core import ActionError, CheetahError, OutcomeUnknown, Payload, Refused
from cheetah_core.protocol import decode, encode

from ._output import ErrorLog, as_text, read_lines
from ._posix import Program
from ._protocol import (
    CANCELLED,
    BridgeFault,
    Emit,
    Notification,
    OutputChunk,
    Progress,
    Response,
    TargetsChanged,
    read,
)
from ._settings import BridgeSettings
from ._streams import Streams

_LAST_OUTPUT_S = 1
_DEATH_S = 4

# Given a type and data. It does not wait, since answers and cancels share the pipe with events.
EventListener = Callable[[str, Payload], None]


class Call:
    """One request. ``command_id`` names the command that it runs, if any."""

    def __init__(
        self, method: str, params: Payload, command_id: str | None = None, streams: Streams | None = None
    ) -> None:
        self.streams = streams
        self.method = method
        self.params = params
        self.command_id = command_id
        self.response: Response | None = None
        self.cancelling = False
        self.ended = trio.Event()
        # Unbuffered, so that a bridge can report no faster than the agent can send.
        self.reports, self.events = trio.open_memory_channel[Payload | None](0)

    def end(self, response: Response | None) -> None:
        self.response = response
        self.reports.close()
        self.ended.set()

    async def report(self, event: Payload | None) -> None:
        with suppress(trio.BrokenResourceError):  # Nobody listens once the command is being stopped.
            await self.reports.send(event)


class Conversation:
    """`serve` moves the messages, and `ask` makes requests."""

    def __init__(
        self, name: str, settings: BridgeSettings, program: Program, on_event: EventListener
    ) -> None:
        self._on_event = on_event
        self.program = program
        self._errors = ErrorLog(name)
        self.on_targets: Callable[[TargetsChanged, str | None], None] = lambda change, command_id: None
        self.fault: str | None = None  # Why it is ending. The first reason stays.
        self._bad_line = ""
        self._name = name
        self._settings = settings
        self._ids = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._outbox: dict[object, bytes] = {}  # Requests by id. Other messages have keys of their own.
        self._outbox_filled = trio.Event()
        self._killed_to_cancel = False

    def clues(self) -> str:
        """Its last output, to follow a fault. It may hold a secret, so it never leaves this machine."""
        outputs = {"stdout": self._bad_line, "stderr": self._errors.last_words}
        return "".join(f" ({name}: {text})" for name, text in outputs.items() if text)

    def kill(self, fault: str) -> None:
        self.fault = self.fault or fault
        self.program.process.begin_ending()

    def notify(self, method: str, params: Payload) -> None:
        self._post(object(), {"method": method, "params": params})

    async def serve(self) -> None:
        """Run until the program is dead and its last answers are read."""
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write)
                async with trio.open_nursery() as readers:
                    readers.start_soon(self._read)
                    readers.start_soon(self._errors.copy, self.program.stderr)
                    self.kill(await self.program.exit_reason())
                    if await self.program.process.end():
                        self._killed_to_cancel = False  # The work may go on in a survivor.
                    # A survivor could hold the pipes open for ever.
                    readers.cancel_scope.relative_deadline = _LAST_OUTPUT_S
                nursery.cancel_scope.cancel()
        finally:
            self.fault = self.fault or "was stopped with the agent"
            for call in self._calls.values():
                call.end(None)

    async def ask(
        self, call: Call, progress: Callable[[Payload | None], Awaitable[None]] | None = None
    ) -> Response:
        """The bridge's answer. Without one, raises ``bridge_unavailable`` or `OutcomeUnknown`.

        When cancelled, it stops the bridge's work first, and still returns an answer that says it finished.
        """
        if self.fault:
            raise unavailable(self._name, self.fault)
        number = next(self._ids)
        if call.streams is None:
            return await self._ask(number, call, progress)

        def tell(method: str, params: Payload) -> None:
            # A newer one of a kind takes the place of one that is still unwritten.
            self._post((number, method), {"method": method, "params": {"id": number, **params}})

        async with call.streams.open(tell):
            return await self._ask(number, call, progress)

    async def _ask(
        self, number: int, call: Call, progress: Callable[[Payload | None], Awaitable[None]] | None
    ) -> Response:
        self._post(number, {"id": number, "method": call.method, "params": call.params})
        self._calls[number] = call
        try:
            with call.events:
                async for event in call.events:
                    if progress:
                        await progress(event)
        except BaseException as interruption:
            stopped = await self._stop(number, call)
            if stopped or not isinstance(interruption, trio.Cancelled):
                raise
        finally:
            self._calls.pop(number, None)
        if call.response:
            return call.response
        if self._outbox.pop(number, None):
            raise unavailable(self._name, self.fault)
        raise OutcomeUnknown("bridge_lost", f"bridge {self._name} {self.fault}; the work may have been done")

    async def _stop(self, number: int, call: Call) -> bool:
        """Whether the work is known to have stopped short."""
        if self._outbox.pop(number, None):
            return True
        if not (call.ended.is_set() or self.fault):
            call.cancelling = True
            self.notify("cancel", {"id": number})
        with trio.move_on_after(self._settings.grace_s, shield=True):
            await call.ended.wait()
        if not call.ended.is_set():
            self._killed_to_cancel |= self.fault is None
            self.kill(f"did not answer a cancel within {self._settings.grace_s:g} s, and was killed")
            with trio.move_on_after(_DEATH_S, shield=True):
                await call.ended.wait()
        if call.response:
            return call.response.error is not None and call.response.error.code == CANCELLED
        return call.cancelling and self._killed_to_cancel and call.ended.is_set()

    def _post(self, key: object, message: Payload) -> None:
        self._outbox[key] = encode({"jsonrpc": "2.0", **message}) + b"\n"
        self._outbox_filled.set()

    async def _write(self) -> None:
        # A bridge that has closed its input is found out by its exit, or by the cancel that it misses.
        with suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while True:
                await self._outbox_filled.wait()
                self._outbox_filled = trio.Event()
                while self._outbox and not self.fault:
                    await self.program.stdin.send_all(self._outbox.pop(next(iter(self._outbox))))

    async def _read(self) -> None:
        try:
            await read_lines(self.program.stdout, self._settings.max_message_bytes, self._handle)
            with trio.move_on_after(self._settings.grace_s):
                await self.program.process.wait()
                return
            self.kill("closed its output")
        except BridgeFault as fault:
            self.kill(str(fault))

    def _handle(self, line: bytes) -> Callable[[], Awaitable[None]] | None:
        try:
            message = decode(line.decode("utf-8-sig"))
        except (Refused, UnicodeDecodeError):
            message = None
        if not isinstance(message, dict):
            self._bad_line = as_text(line)
            raise BridgeFault("wrote a line to stdout that is no JSON-RPC message")
        if "method" in message:
            return self._notice(read(Notification, message, "notification"))
        response = read(Response, message, "response")
        if response.id not in self._calls or response.id in self._outbox:
            raise BridgeFault("answered a request twice, or one that was never made")
        self._calls.pop(response.id).end(response)
        return None

    def _notice(self, notification: Notification) -> Callable[[], Awaitable[None]] | None:
        if notification.method == "progress":
            report = read(Progress, notification.params, "progress notification")
            if call := self._calls.get(report.id):
                return partial(call.report, report.event)
        elif notification.method == "targets":
            change = read(TargetsChanged, notification.params, "targets notification")
            cause = self._calls.get(change.id or 0)
            self.on_targets(change, cause.command_id if cause else None)
        elif notification.method == "emit":
            event = read(Emit, notification.params, "emit notification")
            try:
                self._on_event(self._settings.prefix + event.type, event.data)
            except CheetahError as error:
                raise BridgeFault(f"emitted an invalid event: {error}") from None
        elif notification.method in ("read", "output"):
            self._notice_of_stream(notification)
        return None

    def _notice_of_stream(self, notification: Notification) -> None:
        """To an action without streams, these are unknown notifications."""
        number = notification.params.get("id") if isinstance(notification.params, dict) else None
        call = self._calls.get(number) if isinstance(number, int) else None
        if call and call.streams and notification.method == "read":
            call.streams.want_input(is_last_unread=(number, "input") in self._outbox)
        elif call and call.streams:
            call.streams.take_output(read(OutputChunk, notification.params, "output notification"))


def unavailable(name: str, fault: str | None) -> ActionError:
    return ActionError("bridge_unavailable", f"bridge {name} {fault}; the request never reached it")


def result_of(response: Response) -> Any:
    """A response's result, or its error as an `ActionError`."""
    if response.error is None:
        return response.result
    data = response.error.ours()
    raise ActionError(data.code, response.error.message, payload=data.payload, details=data.details)
