"""``cheetah bridge check``, and the two adapters."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from cheetah_core.testing import check_actions, check_capture_providers, check_targets
from cheetah_native_bridge._cli import bridge

ADAPTERS = Path(__file__).parents[1] / "adapters"


def program(name):
    if found := shutil.which(name):
        return found
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
        f"install {name} to run this test"
    )


@pytest.fixture(scope="module")
def sysmon(tmp_path_factory):
    built = tmp_path_factory.mktemp("c") / "sysmon"
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run([program("gcc"), *flags, "-o", built, ADAPTERS / "c/sysmon.c"], check=True)
    return [str(built)]


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "app.log").write_bytes(b"one\r\ntwo\r\n<b>&\r\n")
    (tmp_path / "link.log").symlink_to(tmp_path / "app.log")
    return [program("node"), str(ADAPTERS / "node/logs.js"), str(tmp_path)]


def check(command, *options):
    run = CliRunner().invoke(bridge, ["check", "--json", *options, "--", *command], catch_exceptions=False)
    findings = json.loads(run.stdout)["checks"]
    return run.exit_code, {one["check"]: one["outcome"] for one in findings if one["outcome"] != "pass"}


def test_the_c_adapter_conforms(sysmon):
    assert check(sysmon) == (0, {"capture": "skip"})


def test_the_node_adapter_conforms(logs):
    assert check(logs) == (0, {})


@pytest.mark.parametrize(
    ("flaws", "failures"),
    [
        (["gif", "chatty", "deaf"], ["examples", "capture", "cancel"]),
        (["wrong_code"], ["unknown messages", "large request", "examples", "concurrency", "cancel", "crash"]),
    ],
)
def test_a_flawed_bridge_fails_the_checks_that_concern_it(puppet, flaws, failures):
    assert check([*puppet, *flaws], "--grace", "0.3") == (1, dict.fromkeys(failures, "fail"))


def test_a_bridge_that_outstays_its_input_fails():
    offer = {"name": "a", "summary": "", "schema": None}
    answer = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"protocol": 1, "actions": [offer]}})
    script = f"read _; echo '{answer}'; read _ && exit; sleep 60"
    assert check(["sh", "-c", script], "--grace", "0.05")[1]["shutdown"] == "fail"


def test_a_program_that_is_no_bridge_fails_with_its_output():
    run = CliRunner().invoke(bridge, ["check", "--", "sh", "-c", r"printf 'hi\033\n'; sleep 60"])
    assert run.exit_code == 1
    assert run.stdout.startswith("fail  describe: bridge sh") and r"(stdout: hi\x1b)" in run.stdout


@pytest.mark.parametrize(
    ("adapter", "action", "params"),
    [("sysmon", "sample_cpu", {"samples": 9999, "interval_ms": 50}), ("logs", "log_wait", {"text": "never"})],
)
async def test_an_adapter_is_cancelled_and_crashes_under_an_agent(agent, request, adapter, action, params):
    command = request.getfixturevalue(adapter)
    async with agent(command=command) as harness:
        (process,) = [
            child
            for child in psutil.Process().children()
            if child.status() != "zombie" and child.cmdline() == command
        ]
        crashed = harness.send(action, params)
        await crashed.until_progress()
        process.kill()
        assert (await crashed.wait()).status == "unknown"
        cancelled = harness.send(action, params)
        await cancelled.until_progress()
        cancelled.cancel()
        assert (await cancelled.wait()).status == "cancelled"


async def test_sysmon_reports_on_the_machine(agent, sysmon):
    async with agent(command=sysmon) as harness:
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
            waiting = harness.send("wait_for_exit", {"pid": process.pid})
            await waiting.until_started()
            stats = await harness.run("system_stats")
            cpu = await harness.run("sample_cpu", {"samples": 2.0, "interval_ms": 50})
            assert len((await harness.run("get_state")).payload["running"]) == 1
        assert (await waiting.wait()).payload["pid"] == process.pid
        assert (await harness.run("wait_for_exit", {"pid": process.pid})).code == "not_found"
    assert stats.payload["memory_bytes"] == psutil.virtual_memory().total
    assert len(cpu.progress) == cpu.payload["samples"] == 2
    assert 0 <= cpu.payload["mean_percent"] <= cpu.payload["peak_percent"] <= 100


async def test_logs_are_tailed_captured_and_followed_through_rotation(agent, logs, tmp_path):
    async with agent(command=logs) as harness:
        tail = await harness.run("log_tail", {"lines": 2}, capture={"dom_content": True, "screenshot": True})
        assert (await harness.run("log_tail", target={"log_id": "link.log"})).code == "target_not_found"
        waiting = harness.send("log_wait", {"text": "two"})
        await waiting.until_progress()
        (tmp_path / "next").write_text("starting\ntwo again\n")
        (tmp_path / "next").replace(tmp_path / "app.log")
        assert (await waiting.wait()).payload == {"line": "two again"}
        (tmp_path / "new.log").touch()
        while {"id": "new.log"} not in harness.targets.get("log_id", ()):
            await harness.targets_reported.wait()
        assert await harness.until_event("log.added") == [{"id": "new.log"}]
    evidence = tail.payload["_capture"]
    assert tail.payload["lines"] == ["two", "<b>&"]
    assert "<li>&lt;b>&amp;</li>" in evidence["dom_content"]
    assert [error["code"] for error in evidence["capture_errors"]] == ["unsupported"]


async def test_the_plugin_passes_the_conformance_checks(agent, logs, sysmon):
    async with agent({"sysmon": {"command": sysmon}}, command=logs) as harness:
        await check_actions(harness)
        await check_targets(harness)
        await check_capture_providers(harness)
