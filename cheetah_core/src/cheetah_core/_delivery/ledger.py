"""Every command that the agent has accepted, whether or not a connection is up.

An id is accepted once. Its execution stays here until the server acknowledges the result, and the id is
remembered after that, so a handler never starts twice.
"""

import logging
import math
import shutil
from collections.abc import Callable
from pathlib import Path

import trio

from .._api.blobs import Blobs
from .._api.providers import Endpoint
from .._execution.core_actions import Runtime
from .._execution.dispatch import Attempt, Dispatcher
from .._execution.execution import Execution
from .._execution.results import Verdict, seal, with_loss
from .._execution.signal import Signal
from ..protocol import (
    QUERIES,
    ActionError,
    Command,
    OutcomeUnknown,
    Refused,
    decode,
    mask_params,
    shorten,
    url_secrets,
)
from ..protocol.streams import STDIN
from ..support import printable
from .journal import REMEMBERED, SHARING_S, Journal, JournalError

# A result goes to disk only if the server has not taken it in time. Meanwhile a crash makes it "unknown".
_READ_ONLY_JOURNAL_DELAY_S = 0.1
# A query's answer is worth nothing after a crash, and a busy server must not make a whole fleet sync its disks.
_QUERY_JOURNAL_DELAY_S = 10
_OUTPUT_JOURNAL_DELAY_S = 1  # Output that is on its way would have to go to disk with it.
_KEEPING_PAUSE_S = 0.002  # So that many results are gone through once, and not once for each.
_RECOVERY_LIMIT_S = 30

log = logging.getLogger("cheetah.agent")


def clock_ms() -> int:
    """The reading that delivery deadlines are stated against. It means nothing outside this run."""
    return int(trio.current_time() * 1000)


def _output_size(result: bytes) -> int:
    streams = decode(result).get("streams", {})
    return sum(summary["size"] for name, summary in streams.items() if name != STDIN)


class Ledger:
    """Accepts commands, runs them in ``nursery``, and keeps their results for the link."""

    def __init__(
        self,
        runtime: Runtime,
        table: dict[str, Execution],
        journal: Journal,
        spool: Path,
        endpoint: Endpoint,
        nursery: trio.Nursery,
    ) -> None:
        self.table = table
        self.spool = spool
        self.draining = False
        self.changed = Signal()
        self.on_news: Callable[[Execution], None] = lambda execution: None
        self._runtime = runtime
        self._journal = journal
        self._endpoint = endpoint
        self._nursery = nursery
        self._dispatcher = Dispatcher(runtime, self._record_start)
        self._acknowledged: dict[str, None] = {}
        self._waited: set[Execution] = set()
        self._unkept: dict[Execution, float] | None = {}  # Results, and when each is due in the journal.
        self._nap = trio.CancelScope()

    async def recover(self) -> None:
        """Take up what the last run left: results not yet acknowledged, and handlers that it died in."""
        interrupted = []
        for command_id, action, state, result in self._journal.entries():
            if state == "acknowledged":
                self._acknowledged[command_id] = None
                continue
            execution = self._add(command_id, action)
            execution.journalled = execution.blobs.spooled = True
            if state == "started":
                interrupted.append(execution)
                error = OutcomeUnknown(
                    "interrupted", "the agent died while the command ran; it is not run again"
                )
                result = Verdict(command_id, True, error).result().line()
                log.warning("command %s: %s was interrupted", command_id, action)
            elif result and (size := _output_size(result)):
                execution.lanes.reopen(size)
            execution.result = result
        async with trio.open_nursery() as nursery:
            for execution in interrupted:
                nursery.start_soon(self._end_leftovers, execution)
        for leftover in self.spool.iterdir():
            if leftover.name not in self.table:
                shutil.rmtree(leftover, ignore_errors=True)

    def refuse(self, command_id: str, why: Refused) -> None:
        """Answer a command that cannot be read. The server found it sound, so it asks for something newer."""
        message = f"this agent does not understand all of the command, so upgrade it: {why}"
        self.accept(Command(id=command_id, action="invalid"), b"", ActionError("agent_too_old", message))

    def accept(self, command: Command, line: bytes, refusal: ActionError | None = None) -> None:
        """Take a delivered command. ``line`` is the message that it came as."""
        if execution := self.table.get(command.id):
            self.on_news(execution)
            return
        if command.id in self._acknowledged:
            refusal = OutcomeUnknown("duplicate", "the agent has already answered this command")
        elif self.draining:
            refusal = ActionError("agent_stopping", "the agent is shutting down")
        elif command.deliver_by_ms is not None and clock_ms() > command.deliver_by_ms:
            refusal = ActionError(
                "delivery_late", "the command reached the agent after its delivery deadline"
            )
        elif self._is_overrun():
            refusal = ActionError("agent_busy", "the server sent more commands than max_commands allows")
        execution = self._add(command.id, command.action)
        execution.size, execution.sensitive = len(line), command.sensitive
        execution.has_input, execution.passes_output = bool(command.input), command.pass_output
        if command.params and not command.sensitive:
            execution.url_secrets = url_secrets(line.decode())
        self._nursery.start_soon(
            self._run, execution, command, refusal or self._dispatcher.admit(execution, command)
        )

    def _is_overrun(self) -> bool:
        """Twice the credits leaves room for the renewals of leases, which the server sends without one."""
        return len(self.table) - len(self._waited) >= 2 * self._runtime.config.max_commands

    def cancel(self, command_id: str) -> None:
        if execution := self.table.get(command_id):
            execution.stop("cancelled", "the command was cancelled")

    def acknowledge(self, command_id: str) -> None:
        """The server has committed the result, so all that was kept for it can go."""
        execution = self.table.get(command_id)
        if execution is None or execution.result is None:
            return
        del self.table[command_id]
        self._waited.discard(execution)
        if self._unkept:
            self._unkept.pop(execution, None)
        execution.acknowledged.set()
        execution.close()
        if execution.is_spooled:
            self._nursery.start_soon(self._clear_spool, command_id)
        if execution.journalled:
            self._journal.acknowledge(command_id)
        self._acknowledged[command_id] = None
        if len(self._acknowledged) >= 2 * REMEMBERED:
            self._acknowledged = dict.fromkeys(list(self._acknowledged)[REMEMBERED:])
        self.changed.notify()

    async def until_finished(self) -> None:
        while any(execution.result is None for execution in self.table.values()):
            await self.changed.wait()

    async def until_acknowledged(self) -> None:
        while self.table:
            await self.changed.wait()

    def close(self) -> None:
        for execution in self.table.values():
            execution.close()

    def _add(self, command_id: str, action: str) -> Execution:
        blobs = Blobs(command_id, self.spool, self._endpoint)
        execution = self.table[command_id] = Execution(command_id, action, blobs, self.spool, self._tell)
        return execution

    def _tell(self, execution: Execution) -> None:
        if execution.waited and execution.id in self.table:
            self._waited.add(execution)
        self.on_news(execution)

    async def _run(self, execution: Execution, command: Command, admitted: Attempt | ActionError) -> None:
        level = logging.DEBUG if command.action in QUERIES else logging.INFO
        about = {"command": execution.id, "action": execution.action, "caller": command.caller}
        if log.isEnabledFor(level):
            log.log(level, "command %s: %s", execution.id, self._summary(command), extra=about)
        if isinstance(admitted, Attempt):
            verdict = await self._dispatcher.dispatch(admitted)
        else:
            verdict = Verdict(execution.id, False, admitted)
        verdict, result = await seal(verdict, execution.blobs)
        execution.result = result
        code = f" ({verdict.error.code})" if verdict.error else ""
        log.log(
            level,
            "command %s: %s%s",
            execution.id,
            verdict.status,
            code,
            extra={**about, "status": verdict.status},
        )
        execution.kept = None
        execution.offer()
        self.changed.notify()
        delay_s = _QUERY_JOURNAL_DELAY_S if execution.action in QUERIES else _READ_ONLY_JOURNAL_DELAY_S
        due = trio.current_time() + (SHARING_S if execution.journalled else delay_s)
        if execution.streams and not execution.streams.is_settled:
            due += _OUTPUT_JOURNAL_DELAY_S
        if self._unkept is None:  # The agent is being cancelled.
            await self._keep(execution)
        else:
            self._unkept[execution] = due
            if due < self._nap.deadline:
                self._nap.deadline = due
        if command.sensitive or (isinstance(admitted, Attempt) and admitted.has_secret_result):
            await execution.acknowledged.wait()
            await self._journal.scrub()

    async def serve(self) -> None:
        """Journal the results that the server does not take in time, and when cancelled all that are left."""
        assert self._unkept is not None
        try:
            while True:
                self._nap = trio.CancelScope(deadline=min(self._unkept.values(), default=math.inf))
                with self._nap:
                    await trio.sleep_forever()
                await trio.sleep(_KEEPING_PAUSE_S)
                now = trio.current_time()
                for execution in [each for each, due in self._unkept.items() if due <= now]:
                    del self._unkept[execution]
                    self._nursery.start_soon(self._keep, execution)
        finally:
            left, self._unkept = self._unkept, None
            async with trio.open_nursery() as nursery:
                for execution in left:
                    nursery.start_soon(self._keep, execution)

    async def _record_start(self, execution: Execution) -> None:
        execution.journalled = True
        try:
            await self._journal.start(execution.id, execution.action)
        except JournalError as error:
            raise ActionError("journal_error", f"the agent cannot write its journal: {error}") from None

    async def _keep(self, execution: Execution) -> None:
        if (result := execution.result) is None or execution.acknowledged.is_set():
            return
        execution.journalled = True
        if execution.streams:
            try:
                with trio.CancelScope(shield=True):
                    await execution.streams.keep()
            except (OSError, ValueError) as error:  # The server says what is missing, if it comes to that.
                if not execution.acknowledged.is_set():
                    log.error("command %s: cannot keep its output: %s", execution.id, error)
        # If the whole result does not fit on the disk, its status still does. Memory keeps the whole.
        for _ in range(2):
            try:
                await self._journal.finish(execution.id, execution.action, result)
            except JournalError as error:
                log.error("command %s: cannot journal its result: %s", execution.id, error)
                result = with_loss(result, f"the agent could not journal it: {error}")
            else:
                break
        if execution.acknowledged.is_set():
            self._journal.acknowledge(execution.id)

    async def _clear_spool(self, command_id: str) -> None:
        await trio.to_thread.run_sync(lambda: shutil.rmtree(self.spool / command_id, ignore_errors=True))

    async def _end_leftovers(self, execution: Execution) -> None:
        for handler in self._runtime.composition.handlers.get(execution.action, ()):
            if handler.action.recover:
                try:
                    with trio.fail_after(_RECOVERY_LIMIT_S):
                        await handler.action.recover(execution.id)
                except Exception:
                    log.exception("command %s: could not end what it left running", execution.id)

    def _summary(self, command: Command) -> str:
        words = [command.action]
        if not command.sensitive and (handlers := self._runtime.composition.handlers.get(command.action)):
            handler = handlers[0]
            logged = {key: command.params[key] for key in handler.action.log_params if key in command.params}
            words += [f"{key}={value!r}" for key, value in mask_params(logged, handler.descriptor).items()]
        return printable(f"{shorten(' '.join(words), 1000)} from {command.caller}")
