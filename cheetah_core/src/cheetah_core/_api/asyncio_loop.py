"""Lets trio code use asyncio libraries, whose loop runs on a thread of its own.

Each piece of work is one asyncio task, which the trio side always waits for: none outlives the call that began it.
A context manager or an iterator stays in one task from start to end, as task groups and timeouts need.
"""

import asyncio
import concurrent.futures
import inspect
import math
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, overload

import trio

from ..protocol import ungrouped

P = ParamSpec("P")
T = TypeVar("T")

# A cancelled asyncio task may go on awaiting, to clean up. It gets this long before it is cancelled again.
_CLEANUP_S = 5


class _Task(Generic[T]):
    """An asyncio task, as trio sees it."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, work: Callable[[], Awaitable[T]], on_done: Callable[[], object]
    ) -> None:
        self._loop, self._work, self._on_done = loop, work, on_done
        self._token = trio.lowlevel.current_trio_token()
        self._done = trio.Event()
        self._error: BaseException | None = asyncio.CancelledError()  # Unless it gets to run.
        self._value: T

    def begin(self) -> None:
        """On the loop's thread."""
        self._task = self._loop.create_task(self._run())
        self._task.add_done_callback(lambda _: self._token.run_sync_soon(self.finish))

    async def _run(self) -> None:
        try:
            self._value, self._error = await self._work(), None
        except BaseException as error:  # Even SystemExit, which would stop the loop for all who share it.
            self._error = error

    def finish(self) -> None:
        self._done.set()
        self._on_done()

    def _cancel(self) -> None:
        if self._task.cancel():
            self._loop.call_later(_CLEANUP_S, self._cancel)

    async def stop(self, *, after_s: float = 0) -> None:
        """Cancel it and wait for its end. Raises only an error that it had of its own."""
        with suppress(RuntimeError):  # The loop has closed, and so the task has ended.
            self._loop.call_soon_threadsafe(self._loop.call_later, after_s, self._cancel)
        with trio.CancelScope(shield=True):
            await self._done.wait()
        if not isinstance(self._error, asyncio.CancelledError):
            self.result()

    async def wait(self, *, cancel_after_s: float = 0) -> T:
        """Its outcome. If it was cancelled too late, that is what it returned."""
        try:
            await self._done.wait()
        except BaseException as interruption:
            await self.stop(after_s=cancel_after_s)
            if self._error is not None or not isinstance(interruption, trio.Cancelled):
                raise
        return self.result()

    def result(self) -> T:
        if isinstance(self._error, asyncio.CancelledError):  # Trio has no place for another's cancellation.
            raise concurrent.futures.CancelledError("the asyncio task was cancelled") from self._error
        if self._error is not None:
            with ungrouped():
                raise self._error
        return self._value


class _Items(Generic[T]):
    """The trio end of an asyncio iterator. An item is fetched when it is asked for, and a cancel loses none."""

    def __init__(
        self, task: _Task[None], ask: Callable[[], object], items: trio.MemoryReceiveChannel[T]
    ) -> None:
        self._task, self._ask, self._items = task, ask, items
        self._has_asked = False
        self.has_ended = False

    def __aiter__(self) -> AsyncIterator[T]:
        return self

    async def __anext__(self) -> T:
        if not self._has_asked:
            self._has_asked = True
            with suppress(RuntimeError):  # The loop has closed, and so has the channel.
                self._ask()
        with suppress(trio.EndOfChannel):
            item = await self._items.receive()
            self._has_asked = False
            return item
        if not self.has_ended:
            self.has_ended = True
            self._task.result()
        raise StopAsyncIteration


class AsyncioLoop:
    """What `open_asyncio` yields. Its methods take a function and its arguments, and call it on the loop.

    Cancelling the trio side cancels the asyncio side, and waits for it to end. Errors come out as they were
    raised, and out of their group if they are alone in it. Work that something on the asyncio side cancels raises
    ``concurrent.futures.CancelledError``.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, nursery: trio.Nursery) -> None:
        self._loop, self._nursery = loop, nursery
        self._token = trio.lowlevel.current_trio_token()
        self._tasks: set[_Task[Any]] = set()
        self._closing = asyncio.Event()
        self._is_open = True
        self._closed = trio.Event()

    @overload
    async def run(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T: ...

    @overload
    async def run(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...

    async def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call ``function``, await what it returns if that can be awaited, and return the result."""
        call = _bound(function, args, kwargs)

        async def work() -> Any:
            return await result if inspect.isawaitable(result := call()) else result

        await trio.lowlevel.checkpoint_if_cancelled()
        return await self._start(work).wait()

    @asynccontextmanager
    async def enter(
        self, function: Callable[P, AbstractAsyncContextManager[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncIterator[T]:
        """Be inside the async context manager that ``function`` returns.

        It sees the block's exception or cancellation. If it cancels its own task, as a timeout or a failing task
        group does, the block is cancelled and its error is raised.
        """
        make, body = _bound(function, args, kwargs), trio.CancelScope()
        entered, values = trio.Event(), list[T]()
        leaving: asyncio.Queue[Exception | None] = asyncio.Queue()

        async def hold() -> None:
            async with make() as value:
                values.append(value)
                self._token.run_sync_soon(entered.set)
                if (error := await leaving.get()) is not None:
                    raise error

        await trio.lowlevel.checkpoint_if_cancelled()
        task, failure = self._start(hold, body.cancel), None
        try:
            with body:
                await entered.wait()
                yield values[0]
                await trio.lowlevel.checkpoint_if_cancelled()
        except BaseException as error:
            if not isinstance(error, Exception):
                await task.stop()
                raise
            failure = error
        if body.cancel_called and failure is not None:  # It has been left already, and cannot be told.
            await task.stop()
            raise failure
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(leaving.put_nowait, failure)
        await task.wait(cancel_after_s=_CLEANUP_S)

    @asynccontextmanager
    async def iterate(
        self, function: Callable[P, AsyncIterable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncIterator[AsyncIterator[T]]:
        """Gives the items of what ``function`` returns, for one task's ``async for``. Leaving the block closes it."""
        make, wanted = _bound(function, args, kwargs), asyncio.Semaphore(0)
        sending, receiving = trio.open_memory_channel[T](math.inf)  # It never holds more than one.

        async def fetch() -> None:
            await wanted.acquire()
            iterator = aiter(make())
            try:
                async for item in iterator:
                    self._token.run_sync_soon(sending.send_nowait, item)
                    await wanted.acquire()
            finally:
                if hasattr(iterator, "aclose"):
                    await iterator.aclose()

        task = self._start(fetch, sending.close)
        items = _Items(task, partial(self._loop.call_soon_threadsafe, wanted.release), receiving)
        try:
            yield items
        finally:
            if not items.has_ended:
                await task.stop()

    async def call_trio(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """The way back: asyncio code awaits this to use ``ctx.progress``, ``host.emit`` and the like.

        Cancelling its task cancels the trio side, and waits for it to end.
        """
        call, scope = _bound(function, args, kwargs), trio.CancelScope()
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        async def work() -> None:
            try:
                with scope:
                    outcome.set_result(await call())
            except Exception as error:
                outcome.set_exception(error)
            finally:
                outcome.cancel()

        answer = asyncio.wrap_future(outcome)
        self._token.run_sync_soon(self._nursery.start_soon, work)
        try:
            return await asyncio.shield(answer)
        finally:
            if not answer.done():
                self._token.run_sync_soon(scope.cancel)
                await asyncio.wait([answer])

    def _start(
        self, work: Callable[[], Awaitable[T]], on_done: Callable[[], object] = lambda: None
    ) -> _Task[T]:
        def forget() -> None:
            self._tasks.discard(task)
            on_done()

        task = _Task(self._loop, work, forget)
        if not self._is_open or self._loop.is_closed():
            raise trio.ClosedResourceError("this asyncio loop has closed")
        self._loop.call_soon_threadsafe(task.begin)
        self._tasks.add(task)
        return task

    def _serve(self) -> None:
        async def main() -> None:
            await self._closing.wait()
            while others := asyncio.all_tasks() - {asyncio.current_task()}:
                for task in others:
                    task.cancel()
                await asyncio.wait(others, timeout=_CLEANUP_S)

        try:
            with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
                asyncio.set_event_loop(self._loop)
                runner.run(main())
        finally:
            self._token.run_sync_soon(self._note_closed)

    def _note_closed(self) -> None:
        for task in list(self._tasks):  # Only if a library has stopped the loop.
            task.finish()
        self._closed.set()

    async def _close(self) -> None:
        self._is_open = False
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._closing.set)
        with trio.CancelScope(shield=True):
            await self._closed.wait()


def _bound(function: Callable[..., T], args: Any, kwargs: Any) -> Callable[[], T]:
    if not callable(function):
        if inspect.iscoroutine(function):
            function.close()
        raise TypeError(
            f"expected a function, not a {type(function).__name__}: write (f, x) for f(x), or use a lambda"
        )
    return partial(function, *args, **kwargs)


@asynccontextmanager
async def open_asyncio() -> AsyncIterator[AsyncioLoop]:
    """Run an asyncio loop for the length of a handler, or of ``open_plugin``.

    Leaving the block cancels every task that is still on the loop, and waits for them and for the loop's threads.
    A task that ignores a cancel gets another every 5 seconds. The loop keeps real time, also under a virtual clock.
    """
    with ungrouped():
        async with trio.open_nursery() as nursery:
            loop = AsyncioLoop(asyncio.new_event_loop(), nursery)
            thread = threading.Thread(target=loop._serve, name="cheetah-asyncio", daemon=True)
            thread.start()
            try:
                yield loop
            finally:
                await loop._close()
                thread.join()
                nursery.cancel_scope.cancel()
