"""The POSIX side of ``exec``: pipes, signals' names and the shell."""

import errno
import fcntl
import os
import pwd
import signal
import struct
import subprocess
import termios
from contextlib import suppress

import trio

_READ_BYTES = 64 * 1024
_BULK_BYTES = 1024 * 1024
MAX_ARGUMENT_BYTES = 128 * 1024 - 1  # Linux's limit for one argument or variable.


def unread_bytes(descriptor: int) -> int:
    """At either end of a pipe."""
    return int(struct.unpack("i", fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))[0])


def widen(pipe: int) -> None:
    """Only for a busy pipe, since each user's pipes share a small allowance."""
    with suppress(OSError, AttributeError):
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _BULK_BYTES)


class Pipe:
    """Carries one of a program's outputs to the agent."""

    def __init__(self, ends: tuple[int, int] | None = None) -> None:
        self.own_end, self.child_end = ends or os.pipe()
        self._open = [self.own_end, self.child_end]
        self._read_bytes = _READ_BYTES
        self.ended = False
        os.set_blocking(self.own_end, False)

    def close_child_end(self) -> None:
        self._open.remove(self.child_end)
        os.close(self.child_end)

    async def read(self) -> bytes:
        """Cancellation loses nothing."""
        while True:
            await trio.lowlevel.wait_readable(self.own_end)
            with suppress(BlockingIOError):
                return self._read_now()

    def read_rest(self) -> list[bytes]:
        """What is in the pipe now. A background child that keeps writing cannot prolong this."""
        chunks, left = [], 0 if self.ended else unread_bytes(self.own_end) + 2 * _READ_BYTES
        with suppress(BlockingIOError):
            while left > 0 and (chunk := self._read_now()):
                chunks.append(chunk)
                left -= len(chunk)
        return chunks

    def _read_now(self) -> bytes:
        try:
            chunk = os.read(self.own_end, self._read_bytes)
        except OSError as error:
            if error.errno != errno.EIO:  # How a terminal ends.
                raise
            chunk = b""
        if len(chunk) == self._read_bytes == _READ_BYTES:
            self._read_bytes = _BULK_BYTES
            widen(self.own_end)
        self.ended = not chunk
        return chunk

    async def leave_to_background(self) -> None:
        """Give a pipe that is still in use a reader that outlives us, or its writer would die of SIGPIPE."""
        if not self.ended:
            os.set_blocking(self.own_end, True)
            with suppress(OSError):
                await trio.run_process(
                    ["/bin/sh", "-c", "exec 3<&0; cat <&3 &"],
                    stdin=self.own_end,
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


def login_shell() -> str:
    """The user's, unless that is one of those that only turn a login away."""
    with suppress(KeyError):
        shell = pwd.getpwuid(os.getuid()).pw_shell
        if os.path.basename(shell) not in ("", "nologin", "false"):
            return shell
    return "/bin/sh"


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
