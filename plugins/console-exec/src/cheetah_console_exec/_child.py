"""Starts a program and waits for it, with one trip to a thread in all."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

import trio

from ._posix import Pipe, with_mark


class Child:
    """A started program. It has no terminal, and gets none of the agent's signals."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.pid = process.pid
        self.poll = process.poll
        self._process = process

    async def feed(self, data: bytes) -> None:
        """Write all its input and close it. A program need not read it."""
        assert self._process.stdin
        with self._process.stdin as pipe:
            os.set_blocking(pipe.fileno(), False)
            rest = memoryview(data)
            while rest:
                await trio.lowlevel.wait_writable(pipe.fileno())
                try:
                    rest = rest[os.write(pipe.fileno(), rest) :]
                except BrokenPipeError:
                    return

    async def wait(self) -> None:
        try:
            watch = os.pidfd_open(self.pid)
        except (AttributeError, OSError):  # The kernel has no such call, or no descriptor is left.
            await trio.to_thread.run_sync(
                os.waitid, os.P_PID, self.pid, os.WEXITED | os.WNOWAIT, abandon_on_cancel=True
            )
            return
        try:
            await trio.lowlevel.wait_readable(watch)
        finally:
            os.close(watch)


async def start(
    command_id: str,
    argv: list[str],
    cwd: Path,
    env: Mapping[str, str],
    stdout: Pipe,
    stderr: Pipe,
    *,
    with_input: bool,
) -> Child:
    """Raises `OSError`. Once the program exists, cancellation is not noticed until this has returned it."""

    def spawn() -> subprocess.Popen[bytes]:
        marked, prepare = with_mark(command_id, argv, cwd, env)
        return subprocess.Popen(
            marked,
            bufsize=0,
            stdin=subprocess.PIPE if with_input else subprocess.DEVNULL,
            stdout=stdout.child_end,
            stderr=stderr.child_end,
            cwd=cwd,
            env=env,
            start_new_session=True,
            preexec_fn=prepare,
        )

    child = Child(await trio.to_thread.run_sync(spawn, thread_name="exec"))
    stdout.close_child_end()
    stderr.close_child_end()
    return child
