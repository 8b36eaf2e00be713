"""What uploads and downloads share. Paths follow scp's conventions.

Each file is checked against its SHA-256 and published atomically. Links are followed. In a folder,
a file that cannot be copied does not stop the others, and all such are reported at the end.
"""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from cheetah_core.protocol import CheetahError, PolicyDenied, Refused, Unreachable, path_to_text, ungrouped

from ._command import AsyncCommand, Gateway
from ._types import Record, SendOptions

_FILES_AT_ONCE = 8
_MAX_LEVELS = 100
_HOPELESS = ("agent_offline", "agent_not_found", "unauthorized", "closed")  # For every other file too.

# Called with a file's name, how far its copy has come, and its size.
OnProgress = Callable[[str, int, int], None]


@dataclass
class Transfer:
    """What was copied: the destination's ``path``, and each file's ``path``, ``size`` and ``sha256``."""

    path: str = ""
    files: list[dict[str, Any]] = field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(file["size"] for file in self.files)


class TransferError(CheetahError):
    """Part of a folder was not copied. ``failures`` says why, and ``transfer`` has what was."""

    def __init__(self, failures: list[CheetahError], transfer: Transfer) -> None:
        more = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
        super().__init__("transfer_incomplete", f"{failures[0]}{more}")
        self.failures = failures
        self.transfer = transfer


@contextmanager
def local_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Refused("local_error", f"{path_to_text(path)}: {error.strerror}") from None
    except PolicyDenied:
        raise Refused(
            "local_error", f"{path_to_text(path)} is a link that leads out of the destination"
        ) from None


def local_text(path: str | os.PathLike[str]) -> str:
    # An empty one is most likely an unset variable, and would mean the working directory.
    if not (text := os.fspath(path)) or "\0" in text:
        raise Refused("local_error", "the local path is empty or holds NUL")
    return text


def check_descent(shown: str, folder: str, above: tuple[str, ...]) -> tuple[str, ...]:
    """The real paths of the folders entered so far, with ``folder`` added."""
    if folder in above:
        raise Refused("link_loop", f"{shown} is a link to a folder that holds it")
    if len(above) >= _MAX_LEVELS:
        raise Refused("too_many_levels", f"{shown} is more than {_MAX_LEVELS} folders deep")
    return (*above, folder)


class Copy:
    def __init__(
        self, gateway: Gateway, agent: str, options: SendOptions | None, on_progress: OnProgress | None
    ) -> None:
        self.done = Transfer()
        self._gateway = gateway
        self._agent = agent
        self._options = options or SendOptions()
        self._on_progress = on_progress or (lambda *_: None)
        self._failures: list[CheetahError] = []
        self._room = anyio.Semaphore(_FILES_AT_ONCE)

    async def _call(self, action: str, params: dict[str, Any], **options: Any) -> dict[str, Any]:
        reply = await self._gateway.send(
            "call", self._agent, action, params, replace(self._options, **options)
        )
        return (await self._gateway.whole(reply)).raise_for_status().payload or {}

    async def _call_watching(
        self, action: str, params: dict[str, Any], tick: Callable[[Any], None], **options: Any
    ) -> Record:
        reply = await self._gateway.send(
            "send", self._agent, action, params, replace(self._options, **options)
        )
        command = AsyncCommand(self._gateway, reply["outcome"]["id"], check=True)
        try:
            async for event in command.progress():
                if isinstance(event, dict) and isinstance(event.get("bytes"), int):
                    tick(event)
        except Unreachable:
            raise
        except BaseException:  # Cancelled, or the caller's own callback raised.
            with anyio.move_on_after(10, shield=True), suppress(CheetahError):
                await command.cancel()
                await command.wait()
            raise
        return await command.result()

    @asynccontextmanager
    async def _folder_work(self) -> AsyncIterator[TaskGroup]:
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                yield tasks

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except CheetahError as error:
            if isinstance(error, Unreachable) or error.code in _HOPELESS:
                raise
            self._failures.append(error)

    async def _beside_others(self, tasks: TaskGroup, copy: Callable[[], Awaitable[object]]) -> None:
        async def run() -> None:
            try:
                with self._noting_failure():
                    await copy()
            finally:
                self._room.release()

        await self._room.acquire()
        tasks.start_soon(run)

    def _finish(self) -> Transfer:
        if self._failures:
            raise TransferError(self._failures, self.done)
        return self.done
