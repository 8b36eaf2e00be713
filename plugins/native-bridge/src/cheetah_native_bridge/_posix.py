"""Starts a bridge in a process group that cannot outlive the agent.

The group's leader is a shell that waits on a pipe from the agent, then kills the group. The kernel
closes that pipe however the agent dies. The leader also keeps the group's id from being reused.
"""

import os
import signal
import subprocess
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trio

from ._protocol import BridgeFault
from ._settings import BridgeSettings

_KEEPER = ["/bin/sh", "-c", "trap '' HUP INT TERM TSTP TTIN TTOU; read _; kill -s KILL 0"]
_REAP_S = 3


@dataclass(frozen=True)
class Program:
    """A running bridge."""

    process: trio.Process
    group: int
    stdin: trio.abc.SendStream
    stdout: trio.abc.ReceiveStream
    stderr: trio.abc.ReceiveStream

    def kill(self) -> None:
        """End it and its children at once."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.group, signal.SIGKILL)
        with suppress(PermissionError):
            self.process.kill()  # It may have left the group.

    async def exit_reason(self) -> str:
        status = await self.process.wait()
        if status < 0:
            return f"died of signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"


@asynccontextmanager
async def open_program(settings: BridgeSettings, workdir: Path) -> AsyncIterator[Program]:
    """On leaving, its input is closed, and it has ``grace_s`` to exit before the group is killed."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CHEETAH_")}
    cwd = os.path.abspath(workdir / os.path.expanduser(settings.cwd))
    async with AsyncExitStack() as stack:
        try:
            keeper = await _spawn(stack, _KEEPER, subprocess.DEVNULL, cwd="/", env={}, process_group=0)
            process = await _spawn(
                stack,
                [os.path.expanduser(settings.command[0]), *settings.command[1:]],
                subprocess.PIPE,
                cwd=cwd,
                env={**inherited, "PWD": cwd, **settings.env},
                process_group=keeper.pid,
            )
        except OSError as error:
            where = "" if error.filename is None else f"{os.fsdecode(error.filename)!r}: "
            raise BridgeFault(f"cannot be started: {where}{error.strerror}") from None
        assert process.stdin and process.stdout and process.stderr
        program = Program(process, keeper.pid, process.stdin, process.stdout, process.stderr)
        try:
            yield program
        finally:
            with trio.move_on_after(settings.grace_s, shield=True):
                await program.stdin.aclose()
                await process.wait()
            program.kill()


async def _spawn(stack: AsyncExitStack, argv: list[str], output: int, **options: Any) -> trio.Process:
    process = await trio.lowlevel.open_process(
        argv, stdin=subprocess.PIPE, stdout=output, stderr=output, **options
    )
    stack.push_async_callback(_reap, process)
    return process


async def _reap(process: trio.Process) -> None:
    with trio.move_on_after(_REAP_S, shield=True):
        for stream in (process.stdin, process.stdout, process.stderr):
            if stream:
                await stream.aclose()
        await process.wait()
