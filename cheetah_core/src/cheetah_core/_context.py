"""What a handler is given."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import trio

from ._blobs import Blobs
from ._errors import ActionError, Refused
from ._files import Files
from ._job import Job
from ._json import MAX_DEPTH, decode, encode
from ._messages import Command, TargetId
from ._origins import Origins
from ._url_secrets import without_echoes

MAX_EVENT_BYTES = 512 * 1024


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
        job: Job,
        lease: Callable[[TargetId], Awaitable[None]],
    ) -> None:
        self.command = command
        self.settings = settings
        self.state = state
        self.files = files
        self.origins = origins
        self.blobs: Blobs = job.blobs
        self._job = job
        self._lease = lease
        self._now = trio.lowlevel.current_clock().current_time
        self._saw_cancel = False

    @property
    def target(self) -> Any:
        """The handle of the leased target, or None if the command has no target."""
        return self._job.target

    @property
    def cancelled(self) -> bool:
        """Whether to stop: the command was cancelled, timed out or lost its lease. Safe in a thread.

        A handler that sees True and returns is taken to have stopped early, and its payload is kept.
        One that returns without ever seeing it is ``applied``.
        """
        self._saw_cancel = self._job.stopped is not None or self._now() >= self._job.deadline
        return self._saw_cancel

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
        if self._job.url_secrets:
            data = encode(without_echoes(decode(data), self._job.url_secrets))
        if len(data) > MAX_EVENT_BYTES:
            raise ActionError("invalid_payload", f"a progress event is over {MAX_EVENT_BYTES:,} bytes")
        await self._job.report(data)

    def progress_from_thread(self, event: Mapping[str, Any] | None = None) -> None:
        """`progress`, for a plain ``def`` handler."""
        trio.from_thread.run(self.progress, event)

    def keep(self, payload: Mapping[str, Any]) -> None:
        """Set the payload that the result carries if the handler fails, times out or is cancelled."""
        self._job.kept = dict(payload)

    async def lease(self, target_id: TargetId) -> Any:
        """Move the command to another target of the action's kind, such as one that it just made.

        The old lease ends, the new one is waited for, and capture follows it. Returns the new handle.
        """
        await self._lease(target_id)
        return self.target
