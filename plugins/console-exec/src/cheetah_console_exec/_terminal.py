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
_END_AGAIN_S = 0.25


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
                    await self._end_input(is_mid_line=last[-1:] not in b"\r\n")

    async def _end_input(self, *, is_mid_line: bool) -> None:
        """An end that is typed in line mode lasts for one read, and is lost if a line editor takes over first.

        So it is typed again until it has arrived as a key. After part of a line, the first only hands that over.
        """
        while True:
            modes = termios.tcgetattr(self.own_end)
            await write_all(self.own_end, modes[6][termios.VEOF] * (1 + is_mid_line))
            if not modes[3] & termios.ICANON:
                return
            is_mid_line = False
            await trio.sleep(_END_AGAIN_S)

    async def leave_to_background(self) -> None:
        """Closing it hangs up on whatever still holds it."""
