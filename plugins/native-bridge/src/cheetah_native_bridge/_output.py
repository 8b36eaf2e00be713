"""Reads a bridge's two outputs in bounded memory, and with a bounded share of the agent's time."""

import logging
import time
from collections.abc import Awaitable, Callable

import trio

from cheetah_core.protocol import shorten
from cheetah_core.support import printable

from ._protocol import BridgeFault

_READ_BYTES = 64 * 1024
_BUSY_S = 0.005  # After this much work, a reader rests for three times as long.
_LOG_LINES, _LOG_WINDOW_S, _LOG_LINE_BYTES = 200, 10, 2000

log = logging.getLogger("cheetah.bridge")


class _Pace:
    """Holds a flood to a quarter of the event loop. The pipe then fills, and the bridge waits."""

    def __init__(self) -> None:
        self._busy_s = 0.0

    async def charge(self, since: float) -> None:
        self._busy_s += time.thread_time() - since
        if self._busy_s > _BUSY_S:
            await trio.sleep(3 * self._busy_s)
            self._busy_s = 0


async def read_lines(
    stream: trio.abc.ReceiveStream,
    limit: int,
    handle: Callable[[bytes], Callable[[], Awaitable[None]] | None],
) -> None:
    """Pass each line to ``handle`` until the stream ends. It may return something to wait for."""
    pace, line = _Pace(), bytearray()

    def extend(piece: bytes | bytearray) -> None:
        line.extend(piece)
        if len(line) > limit:
            raise BridgeFault(f"wrote a line of over {limit:,} bytes (max_message_bytes)")

    while chunk := await stream.receive_some(_READ_BYTES):
        since = time.thread_time()
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            extend(ending)
            wait = handle(bytes(line)) if line and not line.isspace() else None
            line.clear()
            await pace.charge(since)
            if wait:
                await wait()
            since = time.thread_time()
        extend(rest)


class ErrorLog:
    """Copies a bridge's stderr to the agent's log, up to a rate."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._tail = b""
        self._window_ends = -float("inf")
        self._allowance = 0

    @property
    def last_words(self) -> str:
        return " | ".join(filter(None, map(as_text, self._tail.splitlines())))

    async def copy(self, stream: trio.abc.ReceiveStream) -> None:
        pace, partial = _Pace(), b""
        while chunk := await stream.receive_some(_READ_BYTES):
            since = time.thread_time()
            self._tail = (self._tail + chunk)[-1000:]
            *lines, partial = (partial + chunk).split(b"\n")
            partial = partial[:_LOG_LINE_BYTES]
            self._log(lines)
            await pace.charge(since)
        self._log([partial] if partial else [])

    def _log(self, lines: list[bytes]) -> None:
        if trio.current_time() >= self._window_ends:
            self._window_ends, self._allowance = trio.current_time() + _LOG_WINDOW_S, _LOG_LINES
        for line in lines[: self._allowance]:
            log.info("bridge %s: %s", self._name, as_text(line))
            self._allowance -= 1
            if not self._allowance:
                log.warning(
                    "bridge %s: too much on stderr; dropping it for up to %d s", self._name, _LOG_WINDOW_S
                )


def as_text(line: bytes) -> str:
    return shorten(printable(line[:_LOG_LINE_BYTES].decode(errors="replace").strip()), 1000)
