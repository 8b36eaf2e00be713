"""Every command that the agent has accepted, whether or not a connection is up.

An id is accepted once. Its job stays here until the server acknowledges the result, and the id is
remembered after that, so a handler never starts twice.
"""

import logging
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import trio

from ._blobs import Blobs
from ._core_actions import QUERIES, Runtime
from ._dispatch import Attempt, Dispatcher
from ._errors import ActionError, OutcomeUnknown, Refused
from ._job import Job, Signal
from ._journal import REMEMBERED, Journal, JournalError
from ._masking import mask_params
from ._messages import Command
from ._model import validate
from ._providers import Endpoint
from ._results import Verdict, seal, with_loss
from ._text import printable, shorten

# A read-only result goes to disk only if the server has not taken it by then.
_JOURNAL_DELAY_S = 0.1
# A query's answer is worth nothing after a crash, and a busy server must not make a whole fleet sync its disks.
_QUERY_JOURNAL_DELAY_S = 10
_RECOVERY_LIMIT_S = 30

log = logging.getLogger("cheetah.agent")


def clock_ms() -> int:
    """The reading that delivery deadlines are stated against. It means nothing outside this run."""
    return int(trio.current_time() * 1000)


class Jobs:
    """Accepts commands, runs them in ``nursery``, and keeps their results for the link."""

    def __init__(
        self,
        runtime: Runtime,
        table: dict[str, Job],
        journal: Journal,
        spool: Path,
        endpoint: Endpoint,
        nursery: trio.Nursery,
    ) -> None:
        self.table = table
        self.spool = spool
        self.draining = False
        self.changed = Signal()
        self.on_news: Callable[[Job], None] = lambda job: None
        self._runtime = runtime
        self._journal = journal
        self._endpoint = endpoint
        self._nursery = nursery
        self._dispatcher = Dispatcher(runtime, journal)
        self._acknowledged: dict[str, None] = {}
        self._waited: set[Job] = set()

    async def recover(self) -> None:
        """Take up what the last run left: results not yet acknowledged, and handlers that it died in."""
        interrupted = []
        for command_id, action, state, result in self._journal.entries():
            if state == "acknowledged":
                self._acknowledged[command_id] = None
                continue
            job = self._add(command_id, action)
            job.journalled = job.blobs.spooled = True
            if state == "started":
                interrupted.append(job)
                error = OutcomeUnknown(
                    "interrupted", "the agent died while the command ran; it is not run again"
                )
                result = Verdict(command_id, True, error).message()
                log.warning("command %s: %s was interrupted", command_id, action)
            job.result = result
        async with trio.open_nursery() as nursery:
            for job in interrupted:
                nursery.start_soon(self._end_leftovers, job)
        for leftover in self.spool.iterdir():
            if leftover.name not in self.table:
                shutil.rmtree(leftover, ignore_errors=True)

    def accept(self, message: dict[str, Any]) -> None:
        """Take a delivered command. Raises `Refused` if it does not even have an id to answer to."""
        try:
            command, refusal = validate(Command, message), None
        except Refused as error:
            command = validate(Command, {"id": message.get("id"), "action": "invalid"})
            refusal = ActionError(error.code, f"the agent cannot read the command: {error}")
        if job := self.table.get(command.id):
            self.on_news(job)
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
        job = self._add(command.id, command.action)
        self._nursery.start_soon(self._run, job, command, refusal or self._dispatcher.admit(job, command))

    def _is_overrun(self) -> bool:
        """Twice the credits leaves room for the renewals of leases, which the server sends without one."""
        return len(self.table) - len(self._waited) >= 2 * self._runtime.config.max_commands

    def cancel(self, command_id: str) -> None:
        if job := self.table.get(command_id):
            job.stop("cancelled", "the command was cancelled")

    def acknowledge(self, command_id: str) -> None:
        """The server has committed the result, so all that was kept for it can go."""
        job = self.table.get(command_id)
        if job is None or job.result is None:
            return
        del self.table[command_id]
        self._waited.discard(job)
        job.acknowledged.set()
        if job.progress:
            job.progress.close()
        if job.blobs.spooled:
            self._nursery.start_soon(self._clear_spool, command_id)
        if job.journalled:
            self._journal.acknowledge(command_id)
        self._acknowledged[command_id] = None
        if len(self._acknowledged) >= 2 * REMEMBERED:
            self._acknowledged = dict.fromkeys(list(self._acknowledged)[REMEMBERED:])
        self.changed.notify()

    async def until_finished(self) -> None:
        while any(job.result is None for job in self.table.values()):
            await self.changed.wait()

    async def until_acknowledged(self) -> None:
        while self.table:
            await self.changed.wait()

    def close(self) -> None:
        for job in self.table.values():
            if job.progress:
                job.progress.close()

    def _add(self, command_id: str, action: str) -> Job:
        blobs = Blobs(command_id, self.spool, self._endpoint)
        job = self.table[command_id] = Job(command_id, action, blobs, self.spool, self._tell)
        return job

    def _tell(self, job: Job) -> None:
        if job.waited and job.id in self.table:
            self._waited.add(job)
        self.on_news(job)

    async def _run(self, job: Job, command: Command, admitted: Attempt | ActionError) -> None:
        level = logging.DEBUG if command.action in QUERIES else logging.INFO
        about = {"command": job.id, "action": job.action, "caller": command.caller}
        if log.isEnabledFor(level):
            log.log(level, "command %s: %s", job.id, self._summary(command), extra=about)
        if isinstance(admitted, Attempt):
            verdict = await self._dispatcher.dispatch(admitted)
        else:
            verdict = Verdict(job.id, False, admitted)
        with trio.CancelScope(shield=True):
            verdict, result = await seal(verdict, job.blobs)
        job.result = result
        code = f" ({verdict.error.code})" if verdict.error else ""
        log.log(
            level, "command %s: %s%s", job.id, verdict.status, code, extra={**about, "status": verdict.status}
        )
        job.kept = None
        verdict = replace(verdict, payload=None)
        job.offer()
        self.changed.notify()
        try:
            if not job.journalled:
                with trio.move_on_after(
                    _QUERY_JOURNAL_DELAY_S if job.action in QUERIES else _JOURNAL_DELAY_S
                ):
                    await job.acknowledged.wait()
        finally:
            if not job.acknowledged.is_set():
                await self._keep(job, result, verdict)
        if command.sensitive:
            await job.acknowledged.wait()
            await self._journal.scrub()

    async def _keep(self, job: Job, result: bytes, verdict: Verdict) -> None:
        job.journalled = True
        # If the whole result does not fit on the disk, its status still does. Memory keeps the whole.
        for _ in range(2):
            try:
                await self._journal.finish(job.id, job.action, result)
            except JournalError as error:
                log.error("command %s: cannot journal its result: %s", job.id, error)
                result = with_loss(verdict.message(), f"the agent could not journal it: {error}")
            else:
                break
        if job.acknowledged.is_set():
            self._journal.acknowledge(job.id)

    async def _clear_spool(self, command_id: str) -> None:
        await trio.to_thread.run_sync(lambda: shutil.rmtree(self.spool / command_id, ignore_errors=True))

    async def _end_leftovers(self, job: Job) -> None:
        for handler in self._runtime.composition.handlers.get(job.action, ()):
            if handler.action.recover:
                try:
                    with trio.fail_after(_RECOVERY_LIMIT_S):
                        await handler.action.recover(job.id)
                except Exception:
                    log.exception("command %s: could not end what it left running", job.id)

    def _summary(self, command: Command) -> str:
        words = [command.action]
        if not command.sensitive and (handlers := self._runtime.composition.handlers.get(command.action)):
            handler = handlers[0]
            logged = {key: command.params[key] for key in handler.action.log_params if key in command.params}
            words += [f"{key}={value!r}" for key, value in mask_params(logged, handler.descriptor).items()]
        return printable(f"{shorten(' '.join(words), 1000)} from {command.caller}")
