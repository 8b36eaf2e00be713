"""Takes connections from the kernel no faster than they can be served.

The loop's own server takes all that there are. When a large fleet dials at once, reading their requests then lasts
longer than any of them waits, and they dial again. One that the kernel leaves unanswered costs nothing.
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

BACKLOG = 512  # In a longer queue, those at its head would have given up.

_AT_ONCE = 16
_PAUSE_S = 0.2

log = logging.getLogger("cheetah.server")


class Acceptor:
    """``connect`` takes a socket over. While it ``is_crowded``, connections come in at a trickle."""

    def __init__(
        self,
        listener: socket.socket,
        connect: Callable[[socket.socket], Awaitable[object]],
        is_crowded: Callable[[], bool],
    ) -> None:
        self._listener, self._connect, self._is_crowded = listener, connect, is_crowded
        self._loop = asyncio.get_running_loop()
        self._connecting: set[asyncio.Task[None]] = set()
        self._pause: asyncio.TimerHandle | None = None
        self._is_failing = False
        listener.setblocking(False)
        self._listen()

    async def aclose(self) -> None:
        self._loop.remove_reader(self._listener)
        self._listener.close()
        if self._pause:
            self._pause.cancel()
        await asyncio.sleep(0)  # For each task to have handed its socket over.
        for task in self._connecting:
            task.cancel()
        await asyncio.gather(*self._connecting, return_exceptions=True)

    def _listen(self) -> None:
        self._loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        was_failing, self._is_failing = self._is_failing, False
        try:
            for _ in range(_AT_ONCE):
                task = self._loop.create_task(self._hand_over(self._listener.accept()[0]))
                self._connecting.add(task)
                task.add_done_callback(self._connecting.discard)
        except (BlockingIOError, ConnectionError):
            pass
        except OSError as error:  # Most likely it has run out of descriptors.
            self._is_failing = True
            if not was_failing:
                log.error("cannot accept connections for now: %s", error.strerror)
        if self._is_failing or self._is_crowded():
            self._loop.remove_reader(self._listener)
            self._pause = self._loop.call_later(_PAUSE_S, self._listen)

    async def _hand_over(self, connection: socket.socket) -> None:
        with suppress(OSError):  # A TLS handshake that fails.
            await self._connect(connection)
