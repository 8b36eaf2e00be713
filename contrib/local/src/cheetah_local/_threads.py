"""The server needs asyncio and the agent trio, so each gets a thread."""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import trio

import cheetah_server
from cheetah_core import Agent, Unreachable
from cheetah_core.protocol import root_cause

if TYPE_CHECKING:
    from cheetah_server import Server, ServerConfig

T = TypeVar("T")

_START_S = 60


@contextmanager
def _in_thread(name: str, main: Callable[[Future[T]], object], stop: Callable[[T], object]) -> Iterator[T]:
    """``main`` resolves its future once it is up. If it fails before that, so does this."""
    ready: Future[T] = Future()

    def run() -> None:
        try:
            main(ready)
        except BaseException as error:
            if ready.done():
                raise
            ready.set_exception(root_cause(error))

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    handle = ready.result()
    try:
        yield handle
    finally:
        stop(handle)
        thread.join()


@dataclass(frozen=True)
class ServerThread:
    server: "Server"
    loop: asyncio.AbstractEventLoop
    stopping: asyncio.Event

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()


@contextmanager
def server_in_thread(config: "ServerConfig", state_dir: Path, realm: str = "") -> Iterator[ServerThread]:
    import uvloop

    async def serve(ready: Future[ServerThread]) -> None:
        async with cheetah_server.open_server(config, state_dir, realm=realm) as server:
            ready.set_result(running := ServerThread(server, asyncio.get_running_loop(), asyncio.Event()))
            await running.stopping.wait()

    def stop(running: ServerThread) -> None:
        running.loop.call_soon_threadsafe(running.stopping.set)

    with _in_thread("cheetah-server", lambda ready: uvloop.run(serve(ready)), stop) as running:
        yield running


@contextmanager
def agent_in_thread(agent: Agent, log_path: Path) -> Iterator[None]:
    """Enters once the agent is connected. On exit, what it is still running is cancelled."""

    async def serve(ready: Future[trio.lowlevel.TrioToken]) -> None:
        async with trio.open_nursery() as nursery:
            with trio.move_on_after(_START_S) as starting:  # Left alone, it would dial for ever.
                await nursery.start(agent.run)
            if starting.cancelled_caught:
                raise Unreachable(f"the embedded agent did not start within {_START_S} s; see {log_path}")
            ready.set_result(trio.lowlevel.current_trio_token())

    def stop(token: trio.lowlevel.TrioToken) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(lambda: agent.stop(drain=False))

    with _in_thread("cheetah-agent", lambda ready: trio.run(serve, ready), stop):
        yield
