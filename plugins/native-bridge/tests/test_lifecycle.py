"""Cancels, crashes, floods and shutdown."""

import json
import logging
import subprocess
import sys

import pytest
import trio


async def test_a_cancel_is_passed_on_and_the_bridge_lives(agent):
    async with agent() as harness:
        stops, finishes = (harness.send("act", {"do": do}) for do in ("wait", "finish_anyway"))
        for command in (stops, finishes):
            (event,) = await command.until_progress()
            command.cancel()
        stopped, finished = await stops.wait(), await finishes.wait()
        timed_out = await harness.run("act", {"do": "wait"}, timeout_s=0.2)
        assert (await harness.run("act")).payload["pid"] == event["pid"]
    assert (stopped.status, stopped.payload) == ("cancelled", {"so_far": 1})
    assert (finished.status, finished.cancel_requested) == ("applied", True)
    assert (timed_out.status, timed_out.code) == ("failed", "timeout")


async def test_an_ignored_cancel_kills_the_bridge_and_its_children(agent, until_dead):
    async with agent(grace_s=0.2) as harness:
        bystander = harness.send("on_pane", {"do": "wait"})
        stubborn = harness.send("act", {"do": "ignore_cancel", "child": True})
        await bystander.until_progress()
        (event,) = await stubborn.until_progress()
        stubborn.cancel()
        assert (await stubborn.wait()).status == "cancelled"
        await until_dead(event["pid"], event["child"])
        lost = await bystander.wait()
        assert lost.status == "unknown" and "did not answer a cancel" in lost.error.message
        assert (await harness.run("act")).status == "applied"


async def test_a_crash_makes_running_commands_unknown_and_the_bridge_returns(agent, until_dead):
    async with agent() as harness:
        running = harness.send("on_pane", {"do": "wait", "child": True})
        (event,) = await running.until_progress()
        for result in (await harness.run("act", {"do": "exit"}), await running.wait()):
            assert (result.status, result.code) == ("unknown", "bridge_lost")
            assert "bridge one exited with status 3" in result.error.message
        await until_dead(event["child"])
        assert (await harness.run("on_pane")).payload["pid"] != event["pid"]


async def test_an_answer_written_just_before_exiting_counts(agent):
    async with agent() as harness:
        result = await harness.run("act", {"do": "answer", "with": {"result": {"a": 1}}, "then_exit": True})
    assert (result.status, result.payload) == ("applied", {"a": 1})


async def test_a_restart_must_describe_the_same_actions(agent, tmp_path, monkeypatch):
    pauses = []

    def backoff():
        while True:
            pauses.append(0.01 * 2 ** len(pauses))
            yield pauses[-1]

    monkeypatch.setattr("cheetah_native_bridge._bridge.backoff", backoff)
    async with agent() as harness:
        (tmp_path / "upgraded").touch()
        await harness.run("act", {"do": "exit"})
        refused = await harness.run("act")
        assert (refused.status, refused.code) == ("failed", "bridge_unavailable")
        assert "describes itself differently" in refused.error.message
        (tmp_path / "upgraded").unlink()
        while (await harness.run("act")).status != "applied":
            await trio.sleep(0.02)
        assert (await harness.run("extra")).code == "unknown_action"
    assert len(pauses) >= 2


async def test_a_request_that_a_hung_bridge_never_got_is_not_unknown(agent):
    async with agent(grace_s=0.2) as harness:
        hung = harness.send("act", {"do": "hang"})
        await hung.until_progress()
        fills_the_pipe = harness.send("act", {"text": "x" * 500_000})
        await fills_the_pipe.until_started()
        unsent, withdrawn = harness.send("act"), harness.send("act")
        await unsent.until_started()
        await withdrawn.until_started()
        withdrawn.cancel()
        assert (await withdrawn.wait()).status == "cancelled"
        assert (await harness.run("ping")).status == "applied"
        hung.cancel()
        codes = [(await command.wait()).code for command in (hung, fills_the_pipe, unsent)]
    assert codes == ["cancelled", "bridge_lost", "bridge_unavailable"]


def notification(method, **params):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params}) + "\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("password=hunter2\n", "no JSON-RPC message"),
        ("[" * 5000 + "\n", "no JSON-RPC message"),
        ('{"jsonrpc": "2.0", "id": ID}\n', "neither a result nor an error"),
        ('{"jsonrpc": "2.0", "id": 99, "result": null}\n', "never made"),
        (notification("targets", targets={"pane_id": [{"id": 1, "x": "x" * 70_000}]}), "over 65,536 bytes"),
    ],
    ids=range(5),
)
async def test_garbage_ends_the_run_and_stays_on_the_machine(agent, text, words):
    async with agent() as harness:
        result = await harness.run("act", {"do": "write", "text": text})
    assert result.status == "unknown" and words in result.error.message
    assert "hunter2" not in result.model_dump_json()


async def test_an_endless_line_is_cut_off(agent):
    async with agent() as harness:
        result = await harness.run("act", {"do": "flood", "fd": 1, "text": "x" * 100})
    assert result.status == "unknown" and "max_message_bytes" in result.error.message


async def test_oversized_progress_fails_its_command_and_stops_the_work(agent):
    text = notification("progress", id="ID", event={"x": "x" * 600_000}).replace('"ID"', "ID")
    async with agent(grace_s=0.1) as harness:
        before = (await harness.run("act")).payload["pid"]
        assert (await harness.run("act", {"do": "write", "text": text})).code == "invalid_payload"
        assert (await harness.run("act")).payload["pid"] != before


@pytest.mark.parametrize(
    ("fd", "text"),
    [
        (1, notification("noise")),
        (1, notification("progress", id="ID").replace('"ID"', "ID")),
        (2, "noise\n"),
    ],
    ids=["notifications", "progress", "stderr"],
)
async def test_a_flood_leaves_other_commands_and_the_log_alone(agent, caplog, fd, text):
    caplog.set_level(logging.INFO, "cheetah.bridge")
    async with agent(grace_s=0.2) as harness:
        flood = harness.send("act", {"do": "flood", "fd": fd, "text": text})
        await flood.until_progress()
        for _ in range(20):
            assert (await harness.run("ping")).status == "applied"
        flood.cancel()
        assert (await flood.wait()).status == "cancelled"
    assert caplog.messages.count("bridge one: noise") == (200 if fd == 2 else 0)


async def test_stopping_the_agent_ends_a_bridge_that_will_not_leave(agent, puppet, until_dead):
    async with agent(command=[*puppet, "lingers"], grace_s=0.1) as harness:
        (event,) = await harness.send("act", {"do": "wait", "child": True}).until_progress()
    await until_dead(event["pid"], event["child"])


async def test_killing_the_agent_ends_a_bridge_that_will_not_leave(puppet, until_dead):
    code = """
import sys, trio
from cheetah_core.testing import open_harness
async def main():
    settings = {"native-bridge": {"bridges": {"one": {"command": sys.argv[1:]}}}}
    async with open_harness(plugins=["native-bridge"], settings=settings) as harness:
        (event,) = await harness.send("act", {"do": "wait", "child": True}).until_progress()
        print(event["pid"], event["child"], flush=True)
        await trio.sleep(60)
trio.run(main)
"""
    with subprocess.Popen([sys.executable, "-c", code, *puppet, "lingers"], stdout=subprocess.PIPE) as agent:
        bridge, child = map(int, agent.stdout.readline().split())
        agent.kill()
    await until_dead(bridge, child)


async def test_a_bridge_gets_only_the_secrets_that_are_listed(agent, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "withheld")
    monkeypatch.setenv("APP_TOKEN", "listed")
    async with agent(inherit_env=["APP_*"]) as harness:
        env = (await harness.run("act")).payload["env"]
    assert (env.get("DB_PASSWORD"), env["APP_TOKEN"]) == (None, "listed")
