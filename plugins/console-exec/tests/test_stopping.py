"""Cancel, timeout and lease loss end all that a command started. A normal exit ends nothing."""

import os

import pytest
import trio
import trio.testing

ESCAPES = [
    "{sleep} &",
    "setsid {sleep} &",
    "(setsid {sleep} &);",
    "env -i {sleep} &",
    "(env -i setsid {sleep} >/dev/null 2>&1 &);",
    "(trap '' TERM; env -i setsid {sleep} &);",
]


@pytest.mark.parametrize("escape", ESCAPES)
async def test_a_cancel_ends_every_descendant_and_keeps_the_output(harness, sleepers, escape):
    line = f"{escape} echo so far; {{sleep}} & wait".format(sleep=sleepers.line)
    command = harness.send("exec", {"command": line})
    await sleepers.until(2)
    command.cancel()
    result = await command.wait()
    assert (result.status, result.payload["stdout"]) == ("cancelled", "so far")
    assert sleepers.alive() == []


@pytest.mark.parametrize("argv", [["sh", "script"], ["./script"]])
async def test_a_daemon_that_detaches_at_once_is_ended(harness, sleepers, tmp_path, argv):
    (tmp_path / "script").write_text(f"#!/bin/sh\n(env -i setsid {sleepers.line} &); echo; {sleepers.line}")
    (tmp_path / "script").chmod(0o755)
    command = harness.send("exec", {"argv": argv})
    await command.until_progress()
    command.cancel()
    assert (await command.wait()).status == "cancelled"
    assert sleepers.alive() == []


@pytest.mark.parametrize(("params", "options"), [({"timeout_ms": 500}, {}), ({}, {"timeout_s": 0.5})])
async def test_a_timeout_ends_every_descendant_and_keeps_the_output(harness, sleepers, params, options):
    line = f"{sleepers.line} & setsid {sleepers.line} & echo so far; wait"
    result = await harness.run("exec", {"command": line, **params}, **options)
    assert (result.status, result.code, result.payload["stdout"]) == ("failed", "timeout", "so far")
    assert sleepers.alive() == []


@pytest.mark.parametrize(
    ("params", "options", "limit_s"),
    [({}, {}, 30), ({"timeout_ms": None}, {}, None), ({}, {"timeout_s": 100}, 100)],
)
async def test_the_default_limit_is_30_seconds_unless_replaced(
    open_agent, mock_clock, params, options, limit_s
):
    async with open_agent() as harness:
        command = harness.send("exec", {"command": "echo; exec sleep 60", **params}, **options)
        await command.until_progress()
        mock_clock.jump((limit_s or 1e6) - 1)
        await trio.testing.wait_all_tasks_blocked()
        if limit_s is None:
            command.cancel()
        mock_clock.jump(2)
        result = await command.wait()
    if limit_s is None:
        assert result.status == "cancelled"
    else:
        assert (result.code, result.error.message.endswith(f" {limit_s} s")) == ("timeout", True)


async def test_losing_the_lease_ends_the_program(harness, sleepers):
    command = harness.send("exec", {"command": f"echo so far; setsid {sleepers.line}"}, target={"flow_id": 1})
    await sleepers.until(1)
    await harness.run("close_flow", {"flow_id": 1})
    result = await command.wait()
    assert (result.code, result.payload["stdout"], sleepers.alive()) == ("lease_lost", "so far", [])


async def test_term_comes_first_and_what_it_prints_is_kept(open_agent, sleepers):
    async with open_agent(kill_after_s=10) as harness:
        command = harness.send(
            "exec", {"command": f"trap 'echo bye; exit 7' TERM; while :; do {sleepers.line} & wait; done"}
        )
        await sleepers.until(1)
        command.cancel()
        payload = (await command.wait()).payload
    assert (payload["stdout"], payload["exit_code"]) == ("bye", 7)


async def test_a_program_may_print_more_than_a_pipe_holds_as_it_stops(open_agent):
    line = "trap 'head -c 300000 /dev/zero; exit 7' TERM; echo; while :; do sleep 0.05; done"
    async with open_agent(kill_after_s=3) as harness:
        command = harness.send("exec", {"command": line})
        await command.until_progress()
        command.cancel()
        payload = (await command.wait()).payload
    assert (payload["stdout_bytes"], payload["exit_code"]) == (300_001, 7)


async def test_a_cancel_spares_other_commands(harness, sleepers):
    first, _ = (harness.send("exec", {"command": f"setsid {sleepers.line}"}) for _ in range(2))
    await sleepers.until(2)
    first.cancel()
    await first.wait()
    assert len(sleepers.alive()) == 1


async def test_stopping_the_agent_ends_its_programs(open_agent, sleepers):
    async with open_agent() as harness:
        harness.send("exec", {"command": f"setsid {sleepers.line}"})
        await sleepers.until(1)
    assert sleepers.alive() == []


@pytest.mark.parametrize(("params", "options"), [({"timeout_ms": 1000}, {}), ({}, {"timeout_s": 1})])
async def test_a_background_child_lives_on_though_the_limit_falls_in_the_wait(
    harness, sleepers, params, options
):
    result = await harness.run("exec", {"command": f"{sleepers.line} & echo started", **params}, **options)
    assert (result.status, result.payload["stdout"], result.payload["output_open"]) == (
        "applied",
        "started",
        True,
    )
    assert len(sleepers.alive()) == 1


async def test_a_cancel_during_the_wait_for_output_ends_the_children(harness, sleepers):
    command = harness.send("exec", {"command": f"(sleep 0.1; echo; exec {sleepers.line}) &"})
    await command.until_progress()
    command.cancel()
    assert ((await command.wait()).status, sleepers.alive()) == ("cancelled", [])


@pytest.mark.parametrize("how", ["cancel", "timeout", "shutdown"])
async def test_256_commands_end_together(open_agent, sleepers, mock_clock, how):
    async with open_agent() as harness:
        line = f"setsid {sleepers.line} & echo; wait"
        commands = [harness.send("exec", {"command": line}) for _ in range(256)]
        for command in commands:
            await command.until_progress()
        if how == "timeout":
            mock_clock.jump(31)
        for command in commands if how == "cancel" else ():
            command.cancel()
        if how != "shutdown":
            codes = {(await command.wait()).code for command in commands}
            assert codes == {"cancelled" if how == "cancel" else "timeout"}
    assert sleepers.alive() == []


async def test_a_background_child_can_still_print(harness, sleepers, tmp_path):
    os.mkfifo(tmp_path / "gate")
    gate = os.open(tmp_path / "gate", os.O_RDWR)
    line = f"(read x < gate; head -c 300000 /dev/zero && echo >&2 && exec {sleepers.line}) &"
    assert (await harness.run("exec", {"command": line})).payload["stdout_bytes"] == 0
    os.write(gate, b"\n")
    await sleepers.until(1)
    os.close(gate)
