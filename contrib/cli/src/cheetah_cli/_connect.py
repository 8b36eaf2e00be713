"""Chooses between the configured server and an embedded run, and runs a subcommand's async body."""

import asyncio
import functools
import os
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ParamSpec, Self

import click

from cheetah_core.protocol import ConfigError, Refused, ungrouped
from cheetah_core.support import duration_ms, find_login, loading
from cheetah_core.support.processes import prepare_process
from cheetah_sdk import AsyncClient

from ._show import say

P = ParamSpec("P")

EMBEDDED_AGENT = "local"
_USAGE_CODES = ("agent_not_found", "invalid_request", "invalid_json", "too_deep", "too_large")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else, on stdout.")
local_option = click.option("--local", is_flag=True, help="Use this machine's embedded runs, not the server.")


class Duration(click.ParamType[int]):
    """Converted to milliseconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        try:
            return duration_ms(str(value))
        except ValueError as error:
            self.fail(str(error), param, ctx)


def asynchronous(body: Callable[P, Coroutine[Any, Any, int | None]]) -> Callable[P, None]:
    """Make a click callback of a coroutine function that returns its exit status."""

    @functools.wraps(body)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        prepare_process()
        with usage_errors(), ungrouped():
            status = asyncio.run(body(*args, **kwargs))
        raise SystemExit(status or 0)

    return run


@contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.code in _USAGE_CODES:
            raise ConfigError(error.message) from None
        raise


class _Embedded(AsyncClient):
    @classmethod
    def embedded(cls, *, check: bool = False, **agent: Any) -> Self:
        with loading():
            return super().embedded(check=check, **agent)

    async def __aenter__(self) -> Self:
        with loading():
            return await super().__aenter__()


def reader(local: bool = False) -> AsyncClient:
    """For looking at history and the like. With no server configured, that of the embedded runs."""
    return _Embedded.embedded(enable=[], workdir="/") if local or find_login() is None else AsyncClient()


def sender(on: str | None, local: bool, config: Path | None = None) -> tuple[AsyncClient, str]:
    """For running something, with the selector to run it on. Nothing ever falls back to this machine."""
    if on is not None and local:
        raise ConfigError("give --on or --local, not both")
    configured = not local and find_login() is not None
    if on is None and configured:
        raise ConfigError("a server is configured, so say where: --on AGENT, or --local for this machine")
    if on is None:
        return _Embedded.embedded(config=config), EMBEDDED_AGENT
    if not configured:
        raise ConfigError(
            f"no server is configured to find {on!r} on; run `cheetah login`, or leave --on out"
        )
    if config:
        raise ConfigError("--config is for embedded runs; an agent has its own settings")
    return AsyncClient(), on


def remark(text: str) -> None:
    """`say`, where a terminal or pipe that has gone must not get in the way."""
    with suppress(OSError):
        say(text)


@contextmanager
def on_interrupt(cancel: Callable[[], Awaitable[object]], *, hangup_leaves: bool = False) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM cancels the work and waits to hear how it ended. The second leaves.

    SIGHUP is like the first, or with ``hangup_leaves`` like the second. Under nohup it does nothing.
    """
    loop, main = asyncio.get_running_loop(), asyncio.current_task()
    assert main
    cancelling: list[asyncio.Future[object]] = []

    def interrupt() -> None:
        if cancelling:
            main.cancel()
        else:
            cancelling.append(asyncio.ensure_future(cancel()))
            remark("cancelling; press Ctrl-C again to leave without waiting")

    def hang_up() -> None:
        _forget_closed_terminal()
        if not cancelling:  # A closing terminal sends it twice.
            main.cancel() if hangup_leaves else interrupt()

    handlers = {signal.SIGINT: interrupt, signal.SIGTERM: interrupt}
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        handlers[signal.SIGHUP] = hang_up
    for number, handler in handlers.items():
        loop.add_signal_handler(number, handler)
    try:
        yield
    except asyncio.CancelledError:
        raise click.Abort from None
    finally:
        for number in handlers:
            loop.remove_signal_handler(number)
        for task in cancelling:
            if not task.cancel():
                task.exception()  # The work's own outcome says whether the cancel got through.


def _forget_closed_terminal() -> None:
    """Writing to it would fail, and end this process before the cancel is through."""
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), descriptor)
