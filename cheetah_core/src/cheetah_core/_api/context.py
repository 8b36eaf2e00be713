"""What a handler is given."""

from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any, Protocol

import trio
from pydantic import BaseModel

from .._policy.files import Files
from .._policy.origins import Origins
from ..protocol import (
    MAX_DEPTH,
    ActionError,
    Command,
    Payload,
    Refused,
    TargetId,
    decode,
    encode,
    without_echoes,
)
from ..protocol.streams import NAMES, STDIN
from .blobs import Blobs
from .streams import Input, Lanes, Output

MAX_EVENT_BYTES = 512 * 1024


class Running(Protocol):
    """The part of a command's execution that its handler can reach."""

    blobs: Blobs
    target: Any
    deadline: float
    stopped: ActionError | None
    kept: Payload | None
    url_secrets: set[str]

    @property
    def lanes(self) -> Lanes: ...

    async def report(self, event: bytes) -> None: ...


class ActionContext:
    """One command's view of the agent. It is valid until the handler returns."""

    def __init__(
        self,
        command: Command,
        *,
        settings: Any,
        state: Any,
        files: Files,
        origins: Origins,
        execution: Running,
        lease: Callable[[TargetId], Awaitable[None]],
    ) -> None:
        self.command = command  # With its id, caller, target and raw params.
        self.settings = settings  # The plugin's.
        self.state = state  # What the plugin's `open_plugin` yielded.
        self.files = files  # Paths inside the roots.
        self.origins = origins  # Checks URLs against local policy.
        self.blobs: Blobs = execution.blobs  # For bytes too large for a payload.
        self._execution = execution
        self._lease = lease
        self._now = trio.lowlevel.current_clock().current_time
        self._saw_cancel = False

    @property
    def target(self) -> Any:
        """The handle of the leased target, or None if the command has no target."""
        return self._execution.target

    @cached_property
    def input(self) -> Input:
        """What the caller writes to the command."""
        return Input(self._execution.lanes)

    def output(self, name: str = "stdout") -> Output:
        """One of the command's outputs: ``stdout``, ``stderr``, or ``data`` for a file's content and the like."""
        if name not in NAMES or name == STDIN:
            raise ValueError(f"there is no output named {name!r}; use stdout, stderr or data")
        return Output(self._execution.lanes, name)

    def skip_digests(self) -> None:
        """For a handler that checks its own bytes. If nothing is recorded, the record has only the streams' sizes."""
        self._execution.lanes.skip_digests()

    @property
    def cancelled(self) -> bool:
        """Whether to stop: the command was cancelled, timed out or lost its lease. Safe in a thread.

        A handler that sees True and returns is taken to have stopped early, and its payload is kept.
        One that returns without ever seeing it is ``applied``.
        """
        self._saw_cancel = self.stop_reason is not None
        return self._saw_cancel

    @property
    def stop_reason(self) -> ActionError | None:
        """What is stopping the command, if anything, with a code such as ``timeout`` or ``lease_lost``."""
        if self._execution.stopped is None and self._now() >= self._execution.deadline:
            return ActionError("timeout", "the command did not finish within its time limit")
        return self._execution.stopped

    async def progress(self, event: Mapping[str, Any] | None = None) -> None:
        """Send callers a JSON object of up to 512 KiB.

        It waits while too many are unsent. The event is queued first, so cancellation does not lose it.
        """
        if event is not None and not isinstance(event, Mapping):
            raise ActionError("invalid_payload", f"progress must be an object, not {type(event).__name__}")
        try:
            data = encode(None if event is None else dict(event), max_depth=MAX_DEPTH)
        except Refused as error:
            raise ActionError("invalid_payload", f"progress: {error}") from None
        if self._execution.url_secrets:
            data = encode(without_echoes(decode(data), self._execution.url_secrets))
        if len(data) > MAX_EVENT_BYTES:
            raise ActionError("invalid_payload", f"a progress event is over {MAX_EVENT_BYTES:,} bytes")
        await self._execution.report(data)

    def progress_from_thread(self, event: Mapping[str, Any] | None = None) -> None:
        """`progress`, for a plain ``def`` handler."""
        trio.from_thread.run(self.progress, event)

    def keep(self, payload: Mapping[str, Any] | BaseModel) -> None:
        """Set the payload that the result carries if the handler fails, times out or is cancelled."""
        self._execution.kept = (
            payload.model_dump(mode="json") if isinstance(payload, BaseModel) else dict(payload)
        )

    async def lease(self, target_id: TargetId) -> Any:
        """Move the command to another target of the action's kind, such as one that it just made.

        The old lease ends, the new one is waited for, and capture follows it. Returns the new handle.
        """
        await self._lease(target_id)
        return self.target
