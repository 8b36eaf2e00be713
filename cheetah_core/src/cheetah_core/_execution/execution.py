"""One command on the agent, from its arrival until the server has its result."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import trio

from .._api.blobs import Blobs
from ..protocol import ActionError, Payload
from .leases import Place, TargetKey
from .progress import ProgressLog
from .signal import Signal
from .streams import Streams


class Execution:
    """What the dispatcher, the handler's context and the link share about one command."""

    def __init__(
        self, command_id: str, action: str, blobs: Blobs, spool: Path, offer: Callable[["Execution"], None]
    ):
        self.id = command_id
        self.action = action
        self.blobs = blobs
        self._offer = offer
        self._spool = spool

        self.scope = trio.CancelScope()
        self.deadline = math.inf
        self.stopped: ActionError | None = None
        self.started = False
        self.kept: Payload | None = None

        self.url_secrets: set[str] = set()  # Those that the command came with.
        self.sensitive = True  # Unless its command says otherwise. The journal does not.
        self.size = 0  # Of its message.

        self.waited = False  # For its target. It then takes no credit from the commands that could run.
        self.place: Place | None = None
        self.key: TargetKey | None = None
        self.target: Any = None

        self.has_input = self.passes_output = False
        self.streams: Streams | None = None  # Until the handler first uses one.
        self.progress: ProgressLog | None = None
        self.is_reporting = False  # Whether a connection is taking its progress.
        self.changed = Signal()
        self.result: bytes | None = None
        self.lost: set[str] = set()  # The blobs that the result names as lost.
        self.journalled = False
        self.acknowledged = trio.Event()

    @property
    def lanes(self) -> Streams:
        self.streams = self.streams or Streams(
            self._spool / self.id,
            self.changed,
            self.offer,
            has_input=self.has_input,
            is_passed=self.passes_output,
        )
        return self.streams

    @property
    def is_spooled(self) -> bool:
        return self.blobs.spooled or bool(self.streams and self.streams.spool.is_used)

    def close(self) -> None:
        if self.progress:
            self.progress.close()
        if self.streams:
            self.streams.close()

    def offer(self) -> None:
        """Tell the link, if there is one, that there is news."""
        self._offer(self)

    def stop(self, code: str, message: str) -> None:
        """Interrupt the work. The first reason is the one reported."""
        if self.stopped is None:
            self.stopped = ActionError(code, message)
            self.scope.cancel()

    def note_waiting(self) -> None:
        if not self.waited:
            self.waited = True
            self.offer()

    def lose_lease(self, reason: str) -> None:
        self.stop("lease_lost", reason)

    async def report(self, event: bytes) -> None:
        if self.result is not None:
            return  # From a task that outlived its handler.
        if self.progress is None:
            self.progress = ProgressLog(self.id, self._spool)
        self.progress.append(event)
        self.offer()
        await trio.lowlevel.checkpoint()
        # A slow link makes the handler wait. A broken one does so only once the spool is full too.
        while self.progress.full:
            if not self.is_reporting:
                self.progress.spill()
            if self.progress.full:
                await self.changed.wait()
