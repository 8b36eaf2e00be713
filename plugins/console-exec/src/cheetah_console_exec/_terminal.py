"""A program's terminal."""

import os
import termios
from contextlib import suppress

import trio

from cheetah_core import Input

from ._input import write_all
from ._params import TerminalParams
from ._posix import Pipe

_IUTF8 = 0o40000  # Backspace then erases a whole character.


class Terminal(Pipe):
    """It is the program's input and both of its outputs."""

    def __init__(self, asked: TerminalParams) -> None:
        super().__init__(os.openpty())
        termios.tcsetwinsize(self.own_end, (asked.rows, asked.columns))
        modes = termios.tcgetattr(self.child_end)
        termios.tcsetattr(self.child_end, termios.TCSANOW, [modes[0] | _IUTF8, *modes[1:]])

    async def type_in(self, first: bytes, more: Input) -> None:
        async def follow_size() -> None:
            while True:
                termios.tcsetwinsize(self.own_end, await more.resized())

        async with trio.open_nursery() as nursery:
            nursery.start_soon(follow_size)
            with suppress(OSError):  # The program has closed it.
                await write_all(self.own_end, last := first)
                async for chunk in more:
                    await write_all(self.own_end, last := bytes(chunk))
                if first or more.is_given:
                    # After part of a line, the first of these only hands that part over.
                    end = termios.tcgetattr(self.own_end)[6][termios.VEOF]
                    await write_all(self.own_end, end * (1 if last[-1:] in b"\r\n" else 2))

    async def leave_to_background(self) -> None:
        """Closing it hangs up on whatever still holds it."""
