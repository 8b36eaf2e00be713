"""What uploads and downloads share: this machine's side of a copy, in a thread, joined to a command's streams."""

import os
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import anyio
from anyio import from_thread
from anyio.streams.memory import MemoryObjectReceiveStream

from cheetah_core import Files
from cheetah_core.copying import Meter, Rules, Side, Wire
from cheetah_core.protocol import (
    ActionError,
    CheetahError,
    Outcome,
    PolicyDenied,
    Refused,
    Unreachable,
    new_command_id,
    path_from_text,
    path_to_text,
    ungrouped,
)

from ._command import AsyncCommand, Gateway
from ._transfer import CopyOptions, CopyProgress, OnProgress, Transfer, TransferError
from ._types import Record, SendOptions

T = TypeVar("T")

_REPORT_EVERY_S = 0.1
_CANCEL_S = 10


class _EndedError(Exception):
    """The command's streams have ended before the copy. Its record says why."""


class _Pipe:
    """A command's streams, as files for a thread."""

    def __init__(self, command: AsyncCommand, output: MemoryObjectReceiveStream[bytes]) -> None:
        self._command = command
        self._output = output

    def read1(self) -> bytes:
        try:
            return from_thread.run(self._output.receive)
        except (anyio.EndOfStream, anyio.ClosedResourceError):
            raise _EndedError from None

    def write(self, data: bytes) -> None:
        try:
            from_thread.run(self._command.write, data)
        except Refused as error:
            if error.code in ("command_ended", "agent_too_old"):
                raise _EndedError from None
            raise


def local_text(path: str | os.PathLike[str]) -> str:
    # An empty one is most likely an unset variable, and would mean the working directory.
    if not (text := os.fspath(path)) or "\0" in text:
        raise Refused("local_error", "the local path is empty or holds NUL")
    return text


def own_name(path: str) -> str | None:
    """None for "folder/.", which means what is in the folder."""
    name = os.path.basename(path.rstrip("/"))
    return None if name in ("", ".", "..") else name


def explain(path: str, error: OSError | CheetahError) -> CheetahError:
    if isinstance(error, OSError):
        return Refused("local_error", f"{path}: {error.strerror or error}")
    if isinstance(error, PolicyDenied) and Path(path_from_text(path)).is_fifo():  # As /dev/stdin may be.
        return Refused("not_regular_file", f"{path} is a pipe; send what is in it through `cheetah exec`")
    if isinstance(error, PolicyDenied):
        return Refused(
            "local_error", f"{path} is a link that leads out of the destination, or round in a loop"
        )
    return Refused(error.code, error.message)


def inside(path: str, name: str) -> str:
    return f"{path.rstrip('/')}/{path_to_text(name)}" if name else path


class Copy:
    """``source`` is how the first entry is named to ``on_progress``."""

    def __init__(
        self,
        gateway: Gateway,
        source: str,
        options: SendOptions | None,
        copy: CopyOptions | None,
        on_progress: OnProgress | None,
    ) -> None:
        self._gateway = gateway
        self._source = source
        self._options = options or SendOptions()
        self._copy = copy or CopyOptions()
        self._on_progress = on_progress
        self._ticks: list[tuple[str, int, int]] = []
        self._due = 0.0
        self._is_left = False
        self._is_repeat = False  # The last command was an earlier one with the same idempotency key.
        if isinstance(self._copy.exclude, str):
            raise Refused("invalid_request", "exclude is a list of patterns, not one text")

    def _params(self, *names: str) -> dict[str, Any]:
        chosen = {
            name: value
            for name in (*names, "archive", "exclude", "dry_run")
            if (value := getattr(self._copy, name))
        }
        return {"stream": True, **chosen}

    @property
    def _is_plain(self) -> bool:
        """Whether a released agent, which moves one file as a blob, could do as it is asked."""
        return not (self._copy.archive or self._copy.dry_run)

    def _side(self, files: Files) -> Side:
        rules = Rules(**{name: getattr(self._copy, name) for name in Rules.__dataclass_fields__})
        return Side(files, rules, explain, Meter(self._tick, each_step=self._on_progress is not None))

    def _tick(self, meter: Meter) -> None:
        """Callbacks run on the event loop, so those for small files go there together."""
        from_thread.check_cancelled()
        if self._is_left:
            raise _EndedError
        if meter.name is None or not (self._on_progress or self._copy.on_totals):
            return
        if self._on_progress:
            self._ticks.append((inside(self._source, meter.name), meter.done, meter.size))
        is_urgent = meter.files == meter.total_files or (self._on_progress and meter.done < meter.size)
        if is_urgent or time.monotonic() >= self._due:
            self._due = time.monotonic() + _REPORT_EVERY_S
            from_thread.run_sync(self._report, meter)

    def _report(self, meter: Meter) -> None:
        ticks, self._ticks = self._ticks, []
        for tick in ticks:
            assert self._on_progress
            self._on_progress(*tick)
        if self._copy.on_totals:
            self._copy.on_totals(CopyProgress(meter.files, meter.total_files, meter.bytes, meter.total_bytes))

    async def _in_thread(self, work: Callable[[], T]) -> T:
        try:
            return await anyio.to_thread.run_sync(work, limiter=anyio.CapacityLimiter(1))
        except ActionError as error:
            raise Refused(error.code, error.message) from None
        except anyio.get_cancelled_exc_class():
            self._is_left = True  # asyncio's own cancellation does not wait for the thread, nor reach it.
            raise

    async def _run(
        self,
        agent: str,
        action: str,
        params: Mapping[str, Any],
        work: Callable[[Wire], object] | None = None,
        **options: Any,
    ) -> Record:
        """One command, to its end. ``work`` is this side of a live copy."""
        options |= {"input": True, "pass_output": True} if work else {}
        sent, command_id = replace(self._options, **options), new_command_id()
        outcome = Outcome.from_json(
            (await self._gateway.send("send", agent, action, params, sent, command_id))["outcome"]
        )
        self._is_repeat = outcome.id != command_id
        is_live = work is not None and outcome.error is None and not self._is_repeat
        command = AsyncCommand(self._gateway, outcome.id, check=False, options=sent if is_live else None)
        try:
            if self._copy.on_accepted:
                self._copy.on_accepted(outcome)
            return await (
                self._converse(command, work, is_live=True) if work and is_live else command.result()
            )
        except Unreachable:
            raise
        except BaseException:  # Cancelled, or this side has failed.
            with anyio.move_on_after(_CANCEL_S, shield=True), suppress(CheetahError):
                await command.cancel()
                await command.wait()
            raise

    async def _converse(
        self, command: AsyncCommand, work: Callable[[Wire], object], *, is_live: bool
    ) -> Record:
        sink, source = anyio.create_memory_object_stream[bytes](2)
        pipe, is_whole = _Pipe(command, source), False

        async def pump() -> None:
            """Always reading, since a command that has failed does not end until its output is taken."""
            with sink:
                try:
                    async with aclosing(command.output()) as pieces:
                        async for piece in pieces:
                            with suppress(anyio.BrokenResourceError):
                                await sink.send(piece.data)
                except Refused as error:
                    if error.code != "output_lost":
                        raise

        def converse() -> None:
            with Wire(pipe, pipe if is_live else None) as wire:
                work(wire)

        with ungrouped(), sink:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(pump)
                with source, suppress(_EndedError):
                    await self._in_thread(converse)
                    is_whole = True
                if is_live:
                    await command.close_input()
        record = await command.result()
        if record.status == "applied" and not is_whole:
            raise Refused(
                "transfer_failed", f"command {record.id} has ended, but this side did not get all of it"
            )
        return record


async def unless_too_old(record: Record, as_blob: Callable[[], Awaitable[T]] | None) -> T | None:
    """A released agent takes no stream, but can still be given or asked for one file."""
    is_too_old = record.error is not None and record.error.code == "agent_too_old" and not record.started
    return await as_blob() if is_too_old and as_blob else None


def is_incomplete(record: Record) -> bool:
    return record.error is not None and record.error.code == "transfer_incomplete"


def concluded(
    transfer: Transfer, whole: Mapping[str, tuple[int, str]], failures: Iterable[tuple[str, str]]
) -> Transfer:
    path_of = partial(inside, transfer.path)
    transfer.files = [
        {"path": path_of(name), "sha256": sha256, "size": size}
        for name, (size, sha256) in sorted(whole.items())
    ]
    if errors := [Refused(*failure) for failure in failures]:
        raise TransferError([*errors], transfer)
    return transfer
