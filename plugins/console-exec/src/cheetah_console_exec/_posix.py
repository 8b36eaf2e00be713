"""The POSIX side of ``exec``: pipes, signals' names and the shell."""

import fcntl
import os
import signal
import struct
import subprocess
import termios
from contextlib import suppress
from typing import IO

import trio

from cheetah_core import Input

_READ_BYTES = 64 * 1024
MAX_ARGUMENT_BYTES = 128 * 1024 - 1  # Linux's limit for one argument or variable.


class Pipe:
    """Carries one of a program's outputs to the agent."""

    def __init__(self) -> None:
        self._read, self.child_end = os.pipe()
        self._open = [self._read, self.child_end]
        self.ended = False
        os.set_blocking(self._read, False)

    def close_child_end(self) -> None:
        self._open.remove(self.child_end)
        os.close(self.child_end)

    async def read(self) -> bytes:
        """Cancellation loses nothing."""
        while True:
            await trio.lowlevel.wait_readable(self._read)
            with suppress(BlockingIOError):
                chunk = os.read(self._read, _READ_BYTES)
                self.ended = not chunk
                return chunk

    def read_rest(self) -> list[bytes]:
        """What is in the pipe now. A background child that keeps writing cannot prolong this."""
        chunks = []
        if not self.ended:
            (waiting,) = struct.unpack("i", fcntl.ioctl(self._read, termios.FIONREAD, bytes(4)))
            with suppress(BlockingIOError):
                for _ in range(waiting // _READ_BYTES + 2):
                    chunks.append(os.read(self._read, _READ_BYTES))
                    self.ended = not chunks[-1]
        return [chunk for chunk in chunks if chunk]

    async def leave_to_background(self) -> None:
        """Give a pipe that is still in use a reader that outlives us, or its writer would die of SIGPIPE."""
        if not self.ended:
            os.set_blocking(self._read, True)
            with suppress(OSError):
                await trio.run_process(
                    ["/bin/sh", "-c", "exec 3<&0; cat <&3 &"],
                    stdin=self._read,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={"PATH": os.environ.get("PATH", os.defpath)},
                    start_new_session=True,
                    check=False,
                )

    def close(self) -> None:
        while self._open:
            os.close(self._open.pop())


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"SIG{number}"


async def feed(pipe: IO[bytes], data: bytes, more: Input) -> None:
    """Write all of a program's input and close it. The program need not read it."""
    with pipe:
        os.set_blocking(pipe.fileno(), False)
        rest = memoryview(data)
        while rest or (rest := memoryview(await more.receive_some())):
            await trio.lowlevel.wait_writable(pipe.fileno())
            try:
                rest = rest[os.write(pipe.fileno(), rest) :]
            except BrokenPipeError:
                return


def shell_argv(line: str) -> list[str]:
    """A line too long for one argument goes in several, which the shell joins and then forgets."""
    data = os.fsencode(line)
    if len(data) <= MAX_ARGUMENT_BYTES:
        return ["/bin/sh", "-c", "--", line]
    parts = [
        os.fsdecode(data[at : at + MAX_ARGUMENT_BYTES]) for at in range(0, len(data), MAX_ARGUMENT_BYTES)
    ]
    joined = "".join(f"${{{number + 1}}}" for number in range(len(parts)))
    return ["/bin/sh", "-c", f'eval "set --; {joined}"', "/bin/sh", *parts]
