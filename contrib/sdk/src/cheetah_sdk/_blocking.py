"""The blocking client: `AsyncClient` on an event loop in a thread of its own. Threads may share one."""

import atexit
import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import AbstractAsyncContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

import anyio
from anyio.from_thread import BlockingPortal, start_blocking_portal
from anyio.to_thread import run_sync

from cheetah_core.protocol import ConfigError, Outcome

from ._client import AsyncClient
from ._command import AsyncCommand
from ._history import AsyncHistory
from ._job import AsyncJob
from ._lease import AsyncLease
from ._types import SendOptions

if TYPE_CHECKING:
    from .actions import Actions
    from .typed import ActionsBase

P = ParamSpec("P")
T = TypeVar("T")
A = TypeVar("A")
W = TypeVar("W")
B = TypeVar("B", bound="ActionsBase")

_END: Any = object()


def _way_in() -> tuple[Callable[[Any], Future[Any]], int]:
    """How another thread starts a coroutine on the running loop, and that loop's thread."""
    import asyncio

    submit = functools.partial(asyncio.run_coroutine_threadsafe, loop=asyncio.get_running_loop())
    return submit, threading.get_ident()


class _Loop:
    """Starts on first use, and opens the client on it."""

    def __init__(self, client: AsyncClient) -> None:
        self.needs_with = False
        self._client = client
        self._stack = ExitStack()
        self._portal: BlockingPortal | None = None
        self._starting = threading.Lock()

    @property
    def portal(self) -> BlockingPortal:
        with self._starting:
            if self.needs_with:
                raise ConfigError("use an embedded client inside `with`, so that its agent is stopped")
            if self._portal is None:
                with ExitStack() as stack:
                    portal = stack.enter_context(start_blocking_portal())
                    stack.callback(portal.call, portal.stop, True)  # Or a lease left held would never end.
                    stack.enter_context(portal.wrap_async_context_manager(self._client))
                    self._submit, self._thread = portal.call(_way_in)
                    self._portal, self._stack = portal, stack.pop_all()
                atexit.register(self.close)
            return self._portal

    def run(self, function: Callable[[], Awaitable[T]]) -> T:
        unwound = threading.Event()

        async def work() -> T:
            try:
                return await function()
            finally:
                unwound.set()

        self.portal  # noqa: B018
        if threading.get_ident() == self._thread:
            raise ConfigError("a callback cannot call the blocking client that is calling it")
        # Not through the portal, which crosses between the threads twice more.
        future: Future[T] = self._submit(work())
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            unwound.wait(15)  # Long enough for it to cancel its command.
            raise

    @contextmanager
    def holding(self, context: AbstractAsyncContextManager[T]) -> Iterator[T]:
        """Keep ``context`` entered for the block, in a task of its own."""
        entered: Future[T] = Future()
        portal = self.portal
        entering, released = portal.call(lambda: (anyio.CancelScope(), anyio.Event()))

        async def hold() -> None:
            with entering:
                async with context as value:
                    entered.set_result(value)
                    await released.wait()

        def leave() -> BaseException | None:
            if not holder.done():  # Ctrl-C while it waits its turn must also give up its place.
                portal.call(lambda: released.set() if entered.done() else entering.cancel())
                wait([holder])
            return None if holder.cancelled() else holder.exception()

        holder: Future[Any] = portal.start_task_soon(hold)
        try:
            wait([entered, holder], return_when="FIRST_COMPLETED")
            yield entered.result() if entered.done() else holder.result()
        except BaseException as error:
            if (also := leave()) and also is not error:
                error.add_note(f"also: {also}")
            raise
        if failure := leave():
            raise failure

    def close(self) -> None:
        atexit.unregister(self.close)
        self._portal = None
        self._stack.close()


class _Wrapper(Generic[A]):
    def __init__(self, loop: _Loop, inner: A) -> None:
        self._loop = loop
        self._inner = inner


def _blocking(method: Callable[Concatenate[A, P], Awaitable[T]]) -> Callable[Concatenate[_Wrapper[A], P], T]:
    return _wrapping(method, lambda _, result: result)


def _wrapping(
    method: Callable[Concatenate[A, P], Awaitable[T]], wrap: Callable[[_Loop, T], W]
) -> Callable[Concatenate[_Wrapper[A], P], W]:
    @functools.wraps(method)
    def call(self: _Wrapper[A], /, *args: P.args, **kwargs: P.kwargs) -> W:
        return wrap(self._loop, self._loop.run(lambda: method(self._inner, *args, **kwargs)))

    return call


def _iterating(
    method: Callable[Concatenate[A, P], AsyncIterator[T]],
) -> Callable[Concatenate[_Wrapper[A], P], Iterator[T]]:
    @functools.wraps(method)
    def iterate(self: _Wrapper[A], /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        items: AsyncIterator[Any] = method(self._inner, *args, **kwargs)
        while (item := self._loop.run(lambda: anext(items, _END))) is not _END:
            yield item

    return iterate


class Command(_Wrapper[AsyncCommand]):
    """See `AsyncCommand`."""

    wait = _blocking(AsyncCommand.wait)
    result = _blocking(AsyncCommand.result)
    progress = _iterating(AsyncCommand.progress)
    write = _blocking(AsyncCommand.write)
    close_input = _blocking(AsyncCommand.close_input)
    until_read = _blocking(AsyncCommand.until_read)
    resize = _blocking(AsyncCommand.resize)
    take_over = _blocking(AsyncCommand.take_over)
    cancel = _blocking(AsyncCommand.cancel)
    output = _iterating(AsyncCommand.output)
    approve = _blocking(AsyncCommand.approve)
    reject = _blocking(AsyncCommand.reject)
    reveal = _blocking(AsyncCommand.reveal)

    @property
    def id(self) -> str:
        return self._inner.id

    @property
    def accepted(self) -> Outcome | None:
        return self._inner.accepted


def _job(loop: _Loop, job: AsyncJob) -> "Job":
    return Job(loop, job)


class Job(_Wrapper[AsyncJob]):
    """See `AsyncJob`."""

    get = _blocking(AsyncJob.get)
    changes = _iterating(AsyncJob.changes)
    records = _iterating(AsyncJob.records)
    grid = _blocking(AsyncJob.grid)
    groups = _blocking(AsyncJob.groups)
    wait = _blocking(AsyncJob.wait)
    cancel = _blocking(AsyncJob.cancel)
    approve = _blocking(AsyncJob.approve)
    reject = _blocking(AsyncJob.reject)
    reveal = _blocking(AsyncJob.reveal)
    retry = _wrapping(AsyncJob.retry, _job)

    @property
    def id(self) -> str:
        return self._inner.id


class Lease(_Wrapper[AsyncLease]):
    """See `AsyncLease`."""

    call = _blocking(AsyncLease.call)
    send = _wrapping(AsyncLease.send, Command)

    def bound(self, options: SendOptions | None = None) -> SendOptions:
        """See `AsyncLease.bound`."""
        return self._inner.bound(options)

    @property
    def fence(self) -> int:
        return self._inner.fence


class History(_Wrapper[AsyncHistory]):
    """See `AsyncHistory`."""

    get = _blocking(AsyncHistory.get)
    list = _iterating(AsyncHistory.list)
    read_blob = _blocking(AsyncHistory.read_blob)

    def stream_blob(self, command_id: str, sha256: str, write: Callable[[bytes], object]) -> None:
        """See `AsyncHistory.stream_blob`. ``write`` is a plain function, which is called in another thread."""
        self._loop.run(
            lambda: self._inner.stream_blob(command_id, sha256, lambda chunk: run_sync(write, chunk))
        )


class Client(_Wrapper[AsyncClient]):
    """`AsyncClient`'s arguments and methods, without ``await``. Use it in ``with``, or `close` it."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, check: bool = False, retry_s: float = 60
    ) -> None:
        self._adopt(AsyncClient(url, token, check=check, retry_s=retry_s))

    @classmethod
    def embedded(cls, *, check: bool = False, **agent: Any) -> Self:
        """See `AsyncClient.embedded`."""
        client = cls()
        client._adopt(AsyncClient.embedded(check=check, **agent))
        client._loop.needs_with = True
        return client

    def _adopt(self, inner: AsyncClient) -> None:
        super().__init__(_Loop(inner), inner)
        self.history = History(self._loop, inner.history)

    def __enter__(self) -> Self:
        self._loop.needs_with = False
        self._loop.portal  # noqa: B018
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._loop.close()

    call = _blocking(AsyncClient.call)
    send = _wrapping(AsyncClient.send, Command)
    store_input = _blocking(AsyncClient.store_input)
    upload = _blocking(AsyncClient.upload)
    download = _blocking(AsyncClient.download)
    upload_step = _blocking(AsyncClient.upload_step)
    download_step = _blocking(AsyncClient.download_step)
    save_download = _blocking(AsyncClient.save_download)
    start_job = _wrapping(AsyncClient.start_job, _job)
    fan_out = _iterating(AsyncClient.fan_out)
    dry_run = _blocking(AsyncClient.dry_run)
    agents = _blocking(AsyncClient.agents)
    agent = _blocking(AsyncClient.agent)
    add_parser = _blocking(AsyncClient.add_parser)
    parser_request = _blocking(AsyncClient.parser_request)
    events = _iterating(AsyncClient.events)
    request = _blocking(AsyncClient.request)

    def command(self, command_id: str) -> Command:
        """A handle on a command that was sent earlier."""
        return Command(self._loop, self._loop.portal.call(self._inner.command, command_id))

    def job(self, job_id: str) -> Job:
        """Attach to a job that was started earlier."""
        return Job(self._loop, self._loop.portal.call(self._inner.job, job_id))

    @overload
    def on(self, agent: str) -> "Actions": ...
    @overload
    def on(self, agent: str, types: type[B]) -> B: ...
    def on(self, agent: str, types: "type[ActionsBase] | None" = None) -> "ActionsBase":
        """See `AsyncClient.on`."""
        from .actions import Actions

        return (types or Actions)(self._inner._caller(agent), self._loop)

    @contextmanager
    def lease(
        self, agent: str, target: Mapping[str, int | str], *, ttl_ms: int = 30_000, wait_ms: int | None = None
    ) -> Iterator[Lease]:
        """See `AsyncClient.lease`."""
        with self._loop.holding(self._inner.lease(agent, target, ttl_ms=ttl_ms, wait_ms=wait_ms)) as lease:
            yield Lease(self._loop, lease)
