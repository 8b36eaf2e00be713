"""Feeds a program. It sees the end of its input only if the caller has ended it."""

import os
import select
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from io import FileIO

import trio

from cheetah_core import Input
from cheetah_core.support.processes import Child, Mark, kept_from_outliving

from ._posix import unread_bytes, widen

_FIRST_LOOK_S, _LAST_LOOK_S = 0.001, 0.1


async def write_all(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            await trio.lowlevel.wait_writable(descriptor)


class Feed:
    """The pipe to a program's input. Unless `give` ends it, it stays open until `aclose`."""

    def __init__(self, first: bytes, more: Input) -> None:
        self._first, self._more = first, more
        self._stack = AsyncExitStack()
        self._guard: Callable[[Child], object] = lambda child: None

    async def open(self, mark: Mark) -> int:
        """Returns the program's end. Raises `OSError`."""
        child_end, own_end = os.pipe()
        self._unpassed = self._stack.enter_context(FileIO(child_end))
        self._pipe = self._stack.enter_context(FileIO(own_end, "w")).fileno()
        os.set_blocking(self._pipe, False)
        if self._more.is_given or len(self._first) > select.PIPE_BUF:
            # The agent's death would close the pipe, which looks like the end.
            self._guard = await self._stack.enter_async_context(kept_from_outliving(mark, holding=self._pipe))
        elif self._first:
            self._first = self._first[os.write(self._pipe, self._first) :]
        return child_end

    def note_started(self, child: Child) -> None:
        self._unpassed.close()
        self._guard(child)

    async def give(self) -> None:
        """The program need not read it."""
        with suppress(BrokenPipeError):
            await write_all(self._pipe, self._first)
            if chunk := await self._more.receive_some(select.PIPE_BUF):
                await write_all(self._pipe, chunk)
                await _until_read_from(self._pipe, len(chunk), self._more)
                if chunk := await self._more.receive_some():
                    widen(self._pipe)
                while chunk:
                    await write_all(self._pipe, chunk)
                    chunk = await self._more.receive_some()
        await self.aclose()

    async def aclose(self) -> None:
        await self._stack.aclose()


async def _until_read_from(descriptor: int, size: int, given: Input) -> None:
    """The caller leaves its own input unread until it hears that the program wants some."""
    pause_s = _FIRST_LOOK_S
    try:
        while unread_bytes(descriptor) >= size:
            await trio.sleep(pause_s)
            pause_s = min(2 * pause_s, _LAST_LOOK_S)
    finally:
        if unread_bytes(descriptor) < size:
            given.confirm()
