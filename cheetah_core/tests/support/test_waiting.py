"""The lock and the hop to a thread that every command passes."""

import threading

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from cheetah_core.support.waiting import QuickLock, in_thread


async def test_the_lock_goes_to_each_in_turn_and_past_one_that_gave_up():
    lock, scopes, seen = QuickLock(), [trio.CancelScope() for _ in range(3)], []

    async def hold(number, scope):
        with scope:
            async with lock:
                seen.append(number)
                await trio.lowlevel.checkpoint()
                seen.append(number)

    async with trio.open_nursery() as nursery:
        async with lock:
            for number, scope in enumerate(scopes):
                nursery.start_soon(hold, number, scope)
                await wait_all_tasks_blocked()
            scopes[1].cancel()
        await hold(3, trio.CancelScope())
    assert seen == [0, 0, 2, 2, 3, 3]


async def test_what_a_thread_returns_or_raises_arrives_even_if_its_task_is_cancelled():
    with trio.CancelScope() as scope:
        scope.cancel()
        elsewhere = await in_thread(threading.get_ident)
        with pytest.raises(ZeroDivisionError):
            await in_thread(lambda: 1 / 0)
    assert elsewhere != threading.get_ident()
