"""The POSIX side of ``exec``: pipes, and finding and ending everything that a command started.

A descendant can leave its session, lose its parent or clear its environment, so it is known by any
of four marks: its session, its ancestry, ``CHEETAH_COMMAND_ID`` in its environment, and on Linux a
number in RLIMIT_LOCKS. The kernel ignores that limit, and it is inherited whatever else is dropped.
The last two need only the command's id, so they also work after the agent has crashed.
"""

import fcntl
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    import psutil

ID_VARIABLE = "CHEETAH_COMMAND_ID"

_RLIMIT_LOCKS = 10
_READ_BYTES = 64 * 1024
_POLL_S = 0.01
_GIVE_UP_S = 3


class Pipe:
    """Carries one of a program's outputs to the agent."""

    def __init__(self) -> None:
        self._read, self.child_end = os.pipe()
        self._open = [self._read, self.child_end]
        self._ended = False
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
                self._ended = not chunk
                return chunk

    def read_rest(self) -> list[bytes]:
        """What is in the pipe now. A background child that keeps writing cannot prolong this."""
        chunks = []
        if not self._ended:
            (waiting,) = struct.unpack("i", fcntl.ioctl(self._read, termios.FIONREAD, bytes(4)))
            with suppress(BlockingIOError):
                for _ in range(waiting // _READ_BYTES + 2):
                    chunks.append(os.read(self._read, _READ_BYTES))
                    self._ended = not chunks[-1]
        return [chunk for chunk in chunks if chunk]

    async def leave_to_background(self) -> None:
        """Give a pipe that is still in use a reader that outlives us, or its writer would die of SIGPIPE."""
        if not self._ended:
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


def _tag(command_id: str) -> int:
    return int(command_id[-15:], 16) | 1 << 60


def with_mark(
    command_id: str, argv: list[str], cwd: Path, env: Mapping[str, str]
) -> tuple[list[str], Callable[[], None] | None]:
    """The argv and ``preexec_fn`` that start a program already marked. Blocks.

    A mark set from outside could come after the program's first fork. A ``preexec_fn`` always works, but
    makes Python copy the whole agent, which takes several times as long as the rest of a command. So
    prlimit(1) does it where it can: for a binary, which unlike a script has no interpreter to be missing,
    a fault that prlimit would turn into an exit code.
    """
    if sys.platform != "linux" or resource.getrlimit(_RLIMIT_LOCKS)[1] != resource.RLIM_INFINITY:
        return argv, None
    if (prlimit := _prlimit()) and _is_binary(argv[0], cwd, env):
        return [prlimit, f"--locks={_tag(command_id)}:", "--", *argv], None
    # One C call that takes no lock, which keeps it safe in a process that has threads.
    return argv, partial(resource.setrlimit, _RLIMIT_LOCKS, (_tag(command_id), resource.RLIM_INFINITY))


@cache
def _prlimit() -> str | None:
    return shutil.which("prlimit", path=os.defpath)


def _is_binary(program: str, cwd: Path, env: Mapping[str, str]) -> bool:
    for folder in [""] if "/" in program else os.get_exec_path(env):
        path = os.path.join(cwd, folder, program)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            with suppress(OSError), open(path, "rb") as file:
                return file.read(4) == b"\x7fELF"
            break
    return False


def _is_marked(process: "psutil.Process", command_id: str, session: int | None) -> bool:
    import psutil

    with suppress(OSError, psutil.Error):
        if os.getsid(process.pid) == session:
            return True
    if sys.platform == "linux":
        with suppress(OSError):
            if resource.prlimit(process.pid, _RLIMIT_LOCKS)[0] == _tag(command_id):
                return True
    with suppress(OSError, psutil.Error):
        return process.environ().get(ID_VARIABLE) == command_id
    return False


def _members(command_id: str, session: int | None, known: "set[psutil.Process]") -> "set[psutil.Process]":
    import psutil

    # If the command started this very agent, the agent is spared.
    children: dict[int, list[psutil.Process]] = {}
    found = []
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                children.setdefault(process.ppid(), []).append(process)
                if process in known or _is_marked(process, command_id, session):
                    found.append(process)
    for process in found:
        found += children.pop(process.pid, [])
    return set(found)


def end_all(command_id: str, session: int | None, kill_after_s: float) -> list[int]:
    """TERM, then KILL, until nothing of the command's is left. Blocks, and returns any survivors' ids."""
    import psutil

    kill_at = time.monotonic() + kill_after_s
    warned: set[psutil.Process] = set()
    while members := _members(command_id, session, warned):
        late_s = time.monotonic() - kill_at
        if late_s > _GIVE_UP_S:
            return sorted(process.pid for process in members)
        for process in members:
            with suppress(psutil.Error):
                if late_s > 0:
                    process.kill()
                elif process not in warned:
                    process.terminate()
                    process.resume()  # A stopped process acts on TERM only once it continues.
        warned |= members
        time.sleep(_POLL_S)
    return []
