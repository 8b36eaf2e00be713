"""Leases on targets, for one command and across several."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
import trio

from cheetah_core import Params, action, hookimpl
from cheetah_core.testing import open_harness

BOX = {"box_id": 1}


class WorkParams(Params):
    name: int | str = ""
    seconds: float = 1
    move_to: int | None = None
    guard_s: float = 0


@pytest.fixture
def open_workshop(boxes):
    @asynccontextmanager
    async def open_workshop(**policy):
        events = []

        @action(summary="Work on a box.", target="box_id", default_target=True)
        async def work(ctx, params: WorkParams):
            if params.move_to:
                await ctx.lease(params.move_to)
            events.append(("begin", params.name))
            await trio.sleep(params.seconds)
            events.append(("end", params.name))
            return {"on": ctx.target}

        async def dawdle(command, params):
            await trio.sleep(getattr(params, "guard_s", 0))

        guard = SimpleNamespace(name="guard", cheetah_register_guards=hookimpl(lambda: [dawdle]))
        async with open_harness(actions=[work], plugins=[boxes, guard], **policy) as harness:
            yield harness, events

    return open_workshop


async def test_commands_on_one_target_run_alone_in_the_order_that_they_came(open_workshop, autojump_clock):
    async with open_workshop() as (harness, events):
        commands = [harness.send("work", {"name": n}, target=BOX if n % 3 else None) for n in range(30)]
        assert {(await command.wait()).payload["on"] for command in commands} == {"box 1"}
        assert events == [(edge, n) for n in range(30) for edge in ("begin", "end")]
        assert (await harness.run("get_state")).payload["leases"] == []


async def test_different_targets_run_side_by_side(open_workshop, autojump_clock):
    async with open_workshop() as (harness, _):
        began = trio.current_time()
        for command in [harness.send("work", target={"box_id": n}) for n in (1, 2, 3)]:
            await command.wait()
        assert trio.current_time() - began == pytest.approx(1)


async def test_a_command_that_leaves_the_line_never_started_and_holds_nobody_up(
    open_workshop, autojump_clock
):
    async with open_workshop() as (harness, events):
        harness.send("work", {"name": "first", "seconds": 100})
        impatient, withdrawn = harness.send("work", timeout_s=5), harness.send("work")
        last = harness.send("work", {"name": "last"})
        withdrawn.cancel()
        results = [await command.wait() for command in (impatient, withdrawn, last)]
    assert [(r.status, r.started) for r in results] == [
        ("expired", False),
        ("cancelled", False),
        ("applied", True),
    ]
    assert {name for _, name in events} == {"first", "last"}


@pytest.mark.parametrize("target", [{"box_id": 9}, {"tab_id": 1}])
async def test_a_missing_target_fails_before_the_handler(open_workshop, autojump_clock, target):
    async with open_workshop() as (harness, _):
        result = await harness.run("work", target=target)
    assert (result.code, result.started) == ("target_not_found", False)


async def test_a_revoked_lease_stops_its_command(open_workshop, autojump_clock, boxes):
    async with open_workshop() as (harness, _):
        command = harness.send("work", {"seconds": 100})
        await command.until_started()
        boxes.host.revoke_lease("box_id", 1, "the box burnt down")
        result = await command.wait()
    assert (result.status, result.code, result.lease_lost) == ("failed", "lease_lost", True)


async def test_a_handler_can_move_its_lease(open_workshop, autojump_clock):
    async with open_workshop() as (harness, _):
        mover = harness.send("work", {"move_to": 2, "seconds": 100})
        await harness.run("work")
        assert (await harness.run("work", target={"box_id": 2}, timeout_s=5)).status == "expired"
        assert (await mover.wait()).payload == {"on": "box 2"}


async def test_a_held_lease_keeps_others_out_until_it_is_released(open_workshop, autojump_clock):
    async with open_workshop(allow=["work"]) as (harness, events):
        token = (await harness.run("acquire_lease", {"ttl_ms": 10_000}, target=BOX)).payload["token"]
        outsider = harness.send("work", {"name": "outsider"})
        for step in range(3):
            await harness.run("work", {"name": step, "seconds": 6}, target=BOX, lease=token)
            assert (await harness.run("renew_lease", {"token": token, "ttl_ms": 10_000})).status == "applied"
        assert (await harness.run("work", target={"box_id": 2}, lease=token)).code == "invalid_target"
        await harness.run("release_lease", {"token": token})
        await outsider.wait()
    assert [name for edge, name in events if edge == "begin"] == [0, 1, 2, "outsider"]


async def test_a_lease_that_runs_out_fences_its_holder(open_workshop, autojump_clock):
    async with open_workshop() as (harness, _):
        old = (await harness.run("acquire_lease", {"ttl_ms": 5000}, target=BOX)).payload
        running = harness.send("work", {"seconds": 100}, target=BOX, lease=old["token"])
        new = (await harness.run("acquire_lease", target=BOX)).payload
        assert new["fence"] > old["fence"]
        assert (await running.wait()).code == "lease_lost"
        late = await harness.run("work", target=BOX, lease=old["token"])
        assert (late.code, late.started) == ("lease_lost", False)


async def test_a_target_that_one_may_not_act_on_cannot_be_held(open_workshop, autojump_clock):
    async with open_workshop(allow=[]) as (harness, _):
        assert (await harness.run("acquire_lease", target=BOX)).status == "denied"


@pytest.mark.parametrize("slow", [BOX, None], ids=["named", "default"])
async def test_a_slow_guard_holds_up_only_its_own_target(open_workshop, autojump_clock, slow):
    async with open_workshop() as (harness, events):
        await harness.run("work")
        events.clear()
        commands = [
            harness.send("work", {"name": "slow", "guard_s": 10}, target=slow),
            harness.send("work", {"name": "named"}, target=BOX),
            harness.send("work", {"name": "elsewhere"}, target={"box_id": 2}),
            harness.send("work", {"name": "default"}),
        ]
        for command in commands:
            await command.wait()
    assert [name for edge, name in events if edge == "begin"] == ["elsewhere", "slow", "named", "default"]


async def test_each_spelling_of_an_id_is_one_target_with_one_lease(open_workshop, autojump_clock):
    async with open_workshop() as (harness, events):
        commands = [harness.send("work", target={"box_id": each}) for each in (2, "2", 2.0)]
        assert [(await command.wait()).payload for command in commands] == [{"on": "box 2"}] * 3
        assert [edge for edge, _ in events] == ["begin", "end"] * 3
        for wrong, code in (("02", "target_not_found"), (" 2", "target_not_found"), (2.5, "agent_too_old")):
            assert (await harness.run("work", target={"box_id": wrong})).code == code


async def test_those_that_wait_are_bounded_and_leave_the_holder_its_turn(open_workshop, autojump_clock):
    async with open_workshop() as (harness, _):
        token = (await harness.run("acquire_lease", target=BOX)).payload["token"]
        waiting = [harness.send("work", {"name": "x" * 1_000_000}, target=BOX) for _ in range(70)]
        refused = await waiting[-1].wait()
        assert (refused.status, refused.code, refused.started) == ("expired", "agent_busy", False)
        assert "64 MiB" in refused.error.message
        assert (await harness.run("work", target=BOX, lease=token)).status == "applied"
        assert (await waiting[60].wait()).status == "applied"
