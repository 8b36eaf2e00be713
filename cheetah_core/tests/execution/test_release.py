"""A command's params and result leave memory once the server has it, and do not wait for the garbage collector."""

import gc
import weakref

import pytest
import trio
import trio.testing

from cheetah_core import ActionContext, ActionError, Params, action
from cheetah_core.testing import open_harness


class How(Params):
    how: str


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize(
    ("how", "code"),
    [
        ("return", None),
        ("print", None),
        ("report", None),
        ("refuse", "refused"),
        ("refuse in a task", "refused"),
        ("refuse in a thread", "refused"),
        ("break", "handler_error"),
        ("misreport", "invalid_payload"),
        ("hang", "timeout"),
    ],
)
async def test_nothing_of_a_command_is_left_in_a_cycle(how, code, no_collector, caplog, mock_clock, boxes):
    caplog.set_level(100, "cheetah.agent")  # Or pytest itself would keep the traceback.
    held = []

    def refuse():
        try:
            raise OSError("no")
        except OSError as error:
            raise ActionError("refused", "not today") from error

    async def refuse_later():
        refuse()

    @action(summary="End in one of many ways.")
    async def act(ctx: ActionContext, params: How):
        held.extend(map(weakref.ref, (ctx._execution, ctx.command, params)))
        match params.how:
            case "print":
                await ctx.output().send_all(b"text")
            case "report":
                await ctx.progress({"step": 1})
            case "refuse":
                refuse()
            case "refuse in a task":
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(refuse_later)
            case "refuse in a thread":
                await trio.to_thread.run_sync(refuse)
            case "break":
                raise KeyError(params)
            case "misreport":
                return 3
            case "hang":
                await trio.sleep_forever()
        return None

    async with open_harness(plugins=[boxes], actions=[act]) as harness:
        pending = harness.send("act", {"how": how}, target={"box_id": 1})
        if how == "hang":
            await trio.testing.wait_all_tasks_blocked()
            mock_clock.jump(301)
        assert (await pending.wait()).code == code
        for _ in range(2):  # Each loop of the agent's may still have its last command in a variable.
            await harness.run("ping")
            await trio.testing.wait_all_tasks_blocked()
            mock_clock.jump(1)
        await trio.testing.wait_all_tasks_blocked()
        assert [each() for each in held] == [None] * 3


async def test_an_error_that_a_plugin_keeps_still_has_its_cause():
    kept = ActionError("refused", "no connection")
    kept.__cause__ = cause = OSError("no route")
    cause.__cause__ = kept

    @action(summary="Fail as before.")
    async def act(ctx: ActionContext, params: How):
        raise kept

    async with open_harness(actions=[act]) as harness:
        assert (await harness.run("act", {"how": ""})).code == "refused"
    assert kept.__cause__ is cause
