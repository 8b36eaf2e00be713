"""A started program, from trio's side."""

import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, closing, suppress
from functools import partial

import trio

from ..waiting import in_thread
from . import _ending
from ._ending import Mark, begin_ending
from ._launch import launch

# The kernel closes its input however the agent dies.
_KEEPER = 'trap "" HUP INT TERM; read pid; read _; exec "$PYTHON" -I -S "$SCRIPT" "$NAME" "$ID" "$pid"'


class Child:
    """A program in a session of its own. Its id stays reserved until `close`, which its owner must call."""

    def __init__(self, process: subprocess.Popen[bytes], mark: Mark) -> None:
        self.pid = process.pid
        self.stdin, self.stdout, self.stderr = process.stdin, process.stdout, process.stderr
        self._process = process
        self._mark = mark
        self._survivors: Future[list[int]] | None = None
        self._status: int | None = None

    @property
    def status(self) -> int | None:
        """Its exit code, or minus its signal. None while it runs, or if something else has reaped it."""
        if self._status is None and self._process.returncode is None:
            with suppress(ChildProcessError):
                if end := os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG):
                    self._status = end.si_status if end.si_code == os.CLD_EXITED else -end.si_status
        return self._status

    async def wait(self) -> None:
        """Until the program itself has exited."""
        try:
            watch = os.pidfd_open(self.pid)
        except (AttributeError, OSError):  # The kernel has no such call, or no descriptor is left.
            wait = partial(os.waitid, os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
            with suppress(ChildProcessError):
                await trio.to_thread.run_sync(wait, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1))
            return
        try:
            await trio.lowlevel.wait_readable(watch)
        finally:
            os.close(watch)

    def begin_ending(self, kill_after_s: float = 0) -> Future[list[int]]:
        """Start what `end` waits for. Only the first call counts."""
        self._survivors = self._survivors or begin_ending(self._mark, self.pid, kill_after_s)
        return self._survivors

    async def end(self, kill_after_s: float = 0) -> list[int]:
        """TERM, then KILL, it and all its descendants. Returns any survivors' ids, and cannot be cancelled."""
        survivors = self.begin_ending(kill_after_s)
        with trio.CancelScope(shield=True):
            await _outcome(survivors)
        return survivors.result()

    def close(self) -> None:
        """Close its pipes, and reap it if it has exited."""
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            pipe.close()
        self._status = self.status
        self._process.poll()


async def start(
    mark: Mark,
    argv: Sequence[str],
    *,
    cwd: str,
    env: Mapping[str, str],
    stdin: int = subprocess.DEVNULL,
    stdout: int = subprocess.DEVNULL,
    stderr: int | None = subprocess.DEVNULL,
    on_terminal: bool = False,
) -> Child:
    """Start a program with default signals and only the three descriptors given, as to `Popen`.

    It has no terminal, unless it is ``on_terminal``, which ``stdin`` must then be.
    Raises `OSError`. Once the program exists, cancellation is not noticed until this has returned it.
    """
    spawn = partial(
        launch, mark, argv, cwd, env, on_terminal=on_terminal, stdin=stdin, stdout=stdout, stderr=stderr
    )
    await trio.lowlevel.checkpoint_if_cancelled()
    return Child(await in_thread(spawn), mark)


async def end_leftovers(mark: Mark, kill_after_s: float) -> list[int]:
    """`Child.end`, for a program that an earlier run of the agent started."""
    return await _outcome(begin_ending(mark, None, kill_after_s))


@asynccontextmanager
async def kept_from_outliving(
    mark: Mark, *, holding: int = subprocess.DEVNULL
) -> AsyncIterator[Callable[[Child], object]]:
    """Should this process die inside the block, a small shell has all that carries ``mark`` killed.

    Start the program inside, and pass it to the function that this yields. Until the kill, the descriptor
    ``holding`` stays open. Raises `OSError`.
    """
    env = {"PYTHON": sys.executable, "SCRIPT": _ending.__file__, "NAME": mark.variable, "ID": mark.id}
    env |= {name: value for name, value in os.environ.items() if name in ("LD_LIBRARY_PATH", "PYTHONHOME")}
    own = Mark(mark.variable, os.urandom(12).hex())
    keeper = await start(
        own, ["/bin/sh", "-c", _KEEPER], cwd="/", env=env, stdin=subprocess.PIPE, stdout=holding
    )
    with closing(keeper):
        assert keeper.stdin
        pipe = keeper.stdin
        try:
            yield lambda child: pipe.write(b"%d\n" % child.pid)
        finally:
            os.kill(keeper.pid, signal.SIGKILL)  # It has no children. Nor can it then be left stopped.
            with trio.CancelScope(shield=True):
                await keeper.wait()


async def _outcome(survivors: Future[list[int]]) -> list[int]:
    done, token = trio.Event(), trio.lowlevel.current_trio_token()

    def wake(_: object) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(done.set)

    survivors.add_done_callback(wake)
    await done.wait()
    return survivors.result()
