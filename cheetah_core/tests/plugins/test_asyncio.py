"""`open_asyncio`, with asyncio's own streams, timeouts and task groups as the library."""

import asyncio
import concurrent.futures
import threading
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import pytest
import trio

from cheetah_core import ActionError, NoParams, action, hookimpl, open_asyncio
from cheetah_core._api import asyncio_loop
from cheetah_core.testing import open_harness


async def test_a_plugin_keeps_a_server_and_its_commands_share_the_loop():
    async def shout(reader, writer):
        writer.write((await reader.readline()).upper())
        writer.close()

    @asynccontextmanager
    async def open_plugin(settings):
        async with open_asyncio() as loop:
            server = await loop.run(asyncio.start_server, shout, host="127.0.0.1")
            async with loop.enter(lambda: server):
                yield loop, server.sockets[0].getsockname()

    @action(summary="Ask the server.")
    async def ask(ctx, params: NoParams):
        loop, address = ctx.state
        reader, writer = await loop.run(asyncio.open_connection, *address)
        await loop.run(writer.write, b"hello\n")
        async with loop.iterate(lambda: reader) as lines:
            heard = [line.decode() async for line in lines]
        await loop.run(writer.close)
        return {"heard": heard}

    plugin = SimpleNamespace(
        name="p", open_plugin=open_plugin, cheetah_register_actions=hookimpl(lambda: [ask])
    )
    async with open_harness(plugins=[plugin]) as harness:
        for command in [harness.send("ask") for _ in range(5)]:
            assert (await command.wait()).payload == {"heard": ["HELLO\n"]}
    assert "cheetah-asyncio" not in [thread.name for thread in threading.enumerate()]


@pytest.mark.parametrize(("finishes", "status"), [(False, "cancelled"), (True, "applied")])
async def test_a_cancel_reaches_the_library_and_the_outcome_is_what_it_did(finishes, status):
    cleaned = []

    @action(summary="Wait.")
    async def wait(ctx, params: NoParams):
        async def work():
            try:
                await loop.call_trio(ctx.progress, {"at": "work"})
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                await asyncio.sleep(0.01)
                cleaned.append(True)
                if not finishes:
                    raise
            return {"done": True}

        async with open_asyncio() as loop:
            return await loop.run(work)

    async with open_harness(actions=[wait]) as harness:
        command = harness.send("wait")
        assert await command.until_progress() == [{"at": "work"}]
        command.cancel()
        assert ((await command.wait()).status, cleaned) == (status, [True])


async def test_errors_come_out_as_they_were_raised():
    async def fail(error):
        raise error

    async def fail_in_a_group():
        async with asyncio.TaskGroup() as group:
            group.create_task(fail(ActionError("own_code", "no")))

    async with open_asyncio() as loop:
        with pytest.raises(ActionError, match="no"):
            await loop.run(fail_in_a_group)
        with pytest.raises(SystemExit):
            await loop.run(fail, SystemExit())
        with pytest.raises(concurrent.futures.CancelledError):
            await loop.run(fail, asyncio.CancelledError())
        with pytest.raises(KeyError):
            await loop.run(loop.call_trio, fail, KeyError())
        with pytest.raises(TypeError, match="not a coroutine"):
            await loop.run(asyncio.sleep(0))
        assert await loop.run(asyncio.sleep, 0, result=3) == 3
    with pytest.raises(trio.ClosedResourceError):
        await loop.run(asyncio.sleep, 0)


async def test_a_cancel_from_asyncio_stops_the_trio_side():
    stopped = []

    async def on_trio():
        try:
            await trio.sleep_forever()
        finally:
            stopped.append(True)

    async with open_asyncio() as loop:
        with pytest.raises(TimeoutError):
            await loop.run(lambda: asyncio.wait_for(loop.call_trio(on_trio), 0.01))
        with pytest.raises(TimeoutError):
            async with loop.enter(asyncio.timeout, 0.2):
                await on_trio()
    assert stopped == [True, True]


async def test_a_context_manager_sees_how_its_block_ended_in_the_task_that_entered_it():
    seen = []

    @asynccontextmanager
    async def transaction(*, refuse=False):
        if refuse:
            raise PermissionError
        task = asyncio.current_task()
        try:
            yield "open"
            seen.append("commit")
        except BaseException as error:
            await asyncio.sleep(0.01)
            seen.append(type(error).__name__)
            if not isinstance(error, KeyError):
                raise
        finally:
            assert asyncio.current_task() is task

    async with open_asyncio() as loop:
        async with loop.enter(transaction) as value:
            assert value == "open"
        async with loop.enter(transaction):
            raise KeyError
        with trio.CancelScope() as scope, pytest.raises(ValueError):
            async with loop.enter(transaction):
                scope.cancel()
                raise ValueError
        with trio.CancelScope() as scope:
            async with loop.enter(transaction):
                scope.cancel()
        with pytest.raises(PermissionError):
            async with loop.enter(transaction, refuse=True):
                pytest.fail("it was entered")
    assert (seen, scope.cancelled_caught) == (["commit", "KeyError", "ValueError", "CancelledError"], True)


async def test_an_iterator_is_read_on_demand_loses_nothing_to_a_cancel_and_is_closed():
    made, go = [], asyncio.Event()

    async def numbers(count):
        try:
            for number in range(count):
                await go.wait()
                made.append(number)
                yield number
            raise EOFError
        finally:
            made.append("closed")

    async with open_asyncio() as loop:
        async with loop.iterate(numbers, 100) as items:
            with trio.move_on_after(0.01):
                await anext(items)
            await loop.run(go.set)
            assert [await anext(items), await anext(items)] == [0, 1]
        assert made == [0, 1, "closed"]
        with pytest.raises(EOFError):
            async with loop.iterate(numbers, 2) as items:
                async for _ in items:
                    pass


async def test_nothing_is_left_running_even_if_it_ignores_a_cancel(monkeypatch):
    monkeypatch.setattr(asyncio_loop, "_CLEANUP_S", 0.01)
    tasks = []

    async def stubborn():
        tasks.append(asyncio.current_task())
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def start_and_forget():
        tasks.append(asyncio.create_task(stubborn()))
        await asyncio.to_thread(int)

    before = set(threading.enumerate())
    async with open_asyncio() as loop:
        await loop.run(start_and_forget)
        with trio.move_on_after(0.05):
            await loop.run(stubborn)
    assert {task.done() for task in tasks} == {True}
    assert set(threading.enumerate()) <= before
