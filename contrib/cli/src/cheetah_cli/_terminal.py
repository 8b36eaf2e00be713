"""This process's terminal, lent to a remote program."""

import asyncio
import os
import re
import signal
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from cheetah_core.protocol import Refused
from cheetah_sdk import AsyncCommand

from ._stdin import readable

# No mouse, no bracketed paste, a cursor, plain keys and plain text; and the first screen, with the cursor where it is.
_PLAIN = b"\x1b[?1000;1002;1003;1006;2004l\x1b[?25h\x1b[?1l\x1b>\x1b[m\x1b[?1047l\r\n"
_LEAVE = b"~."


class Left(Exception):
    """The user has typed the keys that leave a terminal."""


def size() -> tuple[int, int]:
    for descriptor in range(3):
        with suppress(termios.error):
            rows, columns = termios.tcgetwinsize(descriptor)
            if rows and columns:
                return rows, columns
    return 24, 80


def as_params() -> dict[str, Any]:
    term = os.environ.get("TERM", "")
    rows, columns = size()
    return {
        "rows": rows,
        "columns": columns,
        "term": term if re.fullmatch(r"[A-Za-z0-9_.+-]{1,64}", term) else "dumb",
    }


def undo_program() -> None:
    """For one that was stopped before it could."""
    if os.isatty(1):
        with suppress(OSError):
            os.write(1, _PLAIN)


@contextmanager
def raw() -> Iterator[None]:
    loop, modes = asyncio.get_running_loop(), termios.tcgetattr(0)
    loop.add_signal_handler(signal.SIGQUIT, signal.raise_signal, signal.SIGTERM)
    try:
        tty.setraw(0, termios.TCSADRAIN)  # What was typed ahead is kept.
        yield
    finally:
        with suppress(termios.error):  # It has been closed.
            termios.tcsetattr(0, termios.TCSANOW, modes)
        loop.remove_signal_handler(signal.SIGQUIT)


async def follow_size(command: AsyncCommand) -> None:
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGWINCH, changed.set)
    try:
        while True:
            changed.clear()
            await command.resize(*size())
            await changed.wait()
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)


async def type_in(command: AsyncCommand) -> None:
    """Until the terminal is closed. Raises `Left` for ``~.`` at the start of a line."""
    held, starts_line = b"", True
    with suppress(OSError, Refused):  # Reading the output meets the same refusal.
        while True:
            await readable(0)
            if not (typed := os.read(0, 64 * 1024)):
                return
            keys, held = held + typed, b""
            if starts_line and keys == _LEAVE:  # Never from the middle of pasted text.
                raise Left
            if starts_line and keys == _LEAVE[:1]:
                held = keys
            else:
                starts_line = keys.endswith((b"\r", b"\n"))
                await command.write(keys)
