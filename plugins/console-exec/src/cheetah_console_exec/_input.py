"""Feeds a program. It sees the end of its input only if the caller has ended it."""

import os
import select
from contextlib import AsyncExitStack, suppress
from typing import IO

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


async def feed(process: Child, mark: Mark, pipe: IO[bytes], first: bytes, more: Input) -> None:
    """The program need not read it. If this fails, the pipe stays open until the program has been ended."""
    descriptor = pipe.fileno()
    os.set_blocking(descriptor, False)
    with suppress(BrokenPipeError):
        await write_all(descriptor, first)
        if chunk := await more.receive_some(select.PIPE_BUF):
            async with AsyncExitStack() as stack:
                with suppress(OSError):  # The agent's death would close the pipe, which looks like the end.
                    (await stack.enter_async_context(kept_from_outliving(mark, holding=descriptor)))(process)
                await write_all(descriptor, chunk)
                await _until_read_from(descriptor, len(chunk), more)
                if chunk := await more.receive_some():
                    widen(descriptor)
                while chunk:
                    await write_all(descriptor, chunk)
                    chunk = await more.receive_some()
    pipe.close()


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
