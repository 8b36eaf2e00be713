"""Starts a bridge so that neither it nor its descendants can outlive the agent."""

import logging
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import trio

from cheetah_core.support.processes import Child, Mark, inherited_environment, kept_from_outliving, start

from ._protocol import BridgeFault
from ._settings import BridgeSettings

log = logging.getLogger("cheetah.bridge")


@dataclass(frozen=True)
class Program:
    """A running bridge."""

    process: Child
    stdin: trio.abc.SendStream
    stdout: trio.abc.ReceiveStream
    stderr: trio.abc.ReceiveStream

    async def exit_reason(self) -> str:
        await self.process.wait()
        status = self.process.status
        if status is None:
            return "exited"
        if status < 0:
            return f"died of signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"


@asynccontextmanager
async def open_program(
    settings: BridgeSettings, workdir: Path, inherit_env: Sequence[str]
) -> AsyncIterator[Program]:
    """On leaving, its input is closed, and it has ``grace_s`` to exit before all that it started is killed."""
    cwd = os.path.abspath(workdir / os.path.expanduser(settings.cwd))
    mark = Mark("CHEETAH_BRIDGE_RUN", os.urandom(12).hex())
    async with AsyncExitStack() as stack:
        try:
            keep = await stack.enter_async_context(kept_from_outliving(mark))
            process = await start(
                mark,
                [os.path.expanduser(settings.command[0]), *settings.command[1:]],
                cwd=cwd,
                env={**inherited_environment(inherit_env), "PWD": cwd, **settings.env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            stack.push_async_callback(_end, process)
            keep(process)
            program = Program(
                process, *(_stream(pipe, stack) for pipe in (process.stdin, process.stdout, process.stderr))
            )
        except OSError as error:
            where = "" if error.filename is None else f"{os.fsdecode(error.filename)!r}: "
            raise BridgeFault(f"cannot be started: {where}{error.strerror}") from None
        try:
            yield program
        finally:
            with trio.move_on_after(settings.grace_s, shield=True):
                await program.stdin.aclose()
                await process.wait()


def _stream(pipe: IO[bytes] | None, stack: AsyncExitStack) -> trio.lowlevel.FdStream:
    assert pipe
    with pipe:
        stream = trio.lowlevel.FdStream(os.dup(pipe.fileno()))
    stack.callback(stream.close)
    return stream


async def _end(process: Child) -> None:
    if survivors := await process.end():
        log.error("these processes of a bridge could not be ended: %s", survivors[:20])
    process.close()
