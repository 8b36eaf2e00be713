"""A healthy bridge's actions, targets and capture behave as any plugin's do."""

import base64
import json
import subprocess
import sys

import psutil
import pytest

from cheetah_core import ConfigError


async def test_a_command_reaches_the_bridge_with_its_context(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("CHEETAH_TOKEN", "secret")
    monkeypatch.setenv("INHERITED", "1")
    async with agent(env={"OWN": "2"}) as harness:
        result = await harness.run("act", {"text": "é\n\u2028"})
    seen = result.payload
    assert (seen["params"], seen["target"], seen["caller"]) == ({"text": "é\n\u2028"}, None, "test")
    assert (seen["command_id"], seen["cwd"]) == (result.id, str(tmp_path))
    assert [seen["env"].get(name) for name in ("CHEETAH_TOKEN", "INHERITED", "OWN")] == [None, "1", "2"]


async def test_policy_and_the_schema_come_before_the_bridge(agent):
    async with agent(allow=["typed"]) as harness:
        results = [await harness.run("typed", params) for params in ({"n": 1}, {"n": "1"}, {})]
        results.append(await harness.run("act"))
    assert [(result.code, result.started) for result in results] == [
        (None, True),
        ("invalid_param", False),
        ("missing_param", False),
        ("policy_denied", False),
    ]
    descriptor = harness.descriptors["typed"]
    assert descriptor["argument_check"] == "schema"
    assert descriptor["metadata"].items() >= {"bridge": "one", "read_only": True, "timeout_ms": None}.items()


@pytest.mark.parametrize(
    ("answer", "code", "payload"),
    [
        ({"result": None}, None, None),
        ({"result": [1]}, "invalid_payload", None),
        (
            {"error": {"code": 1, "message": "m", "data": {"code": "jam", "payload": {"a": 1}}}},
            "jam",
            {"a": 1},
        ),
        ({"error": {"code": -32603, "message": "m", "data": "a traceback"}}, "bridge_error", None),
    ],
)
async def test_answers_become_results(agent, answer, code, payload):
    async with agent() as harness:
        result = await harness.run("act", {"do": "answer", "with": answer})
    assert (result.code, result.payload) == (code, payload)


async def test_output_as_windows_writes_it_is_read(agent):
    text = '\ufeff{"jsonrpc": "2.0", "id": ID, "result": {"a": 1}}\r\n\r\n'
    async with agent() as harness:
        assert (await harness.run("act", {"do": "write", "text": text})).payload == {"a": 1}


async def test_targets_are_resolved_and_captured(agent):
    capture = {"screenshot": True, "dom_content": True, "settle_strategy": "wait_complete"}
    async with agent() as harness:
        state = (await harness.run("get_state")).payload
        default = await harness.run("on_pane")
        second = await harness.run("on_pane", target={"pane_id": 2}, capture=capture)
        missing = await harness.run("on_pane", target={"pane_id": 3})
    assert state["targets"] == {"pane_id": [{"id": 1, "title": "one"}, {"id": 2}]}
    assert (default.payload["target"], missing.code) == ({"pane_id": 1}, "target_not_found")
    evidence = second.payload["_capture"]
    assert base64.b64decode(evidence["screenshot"]).endswith(b"pixels")
    assert (evidence["dom_content"], evidence["url"]) == ("<p>{'pane_id': 2}</p>", "app://pane")
    assert evidence["settle_status"] == "settled"


async def test_a_closed_target_stops_its_holder_but_not_its_closer(agent):
    async with agent() as harness:
        holder = harness.send("on_pane", {"do": "wait"}, target={"pane_id": 2})
        await holder.until_progress()
        queued = harness.send("on_pane", target={"pane_id": 2})
        closer = await harness.run("on_pane", {"do": "targets", "targets": {"pane_id": [{"id": 3}]}})
        assert (closer.status, closer.lease_lost) == ("applied", False)
        assert (await holder.wait()).code == "lease_lost"
        assert not (await queued.wait()).started
        while harness.targets != {"pane_id": [{"id": 3}]}:
            await harness.targets_reported.wait()


async def test_bridges_compose_and_fail_apart(agent, puppet):
    async with agent({"two": {"command": puppet, "env": {"PREFIX": "two."}}}) as harness:
        waiting = harness.send("two.on_pane", {"do": "finish_anyway"})
        await waiting.until_progress()
        assert (await harness.run("act", {"do": "exit"})).status == "unknown"
        waiting.cancel()
        assert (await waiting.wait()).status == "applied"


@pytest.fixture
def no_process_left():
    before = set(psutil.Process().children())
    yield
    assert set(psutil.Process().children()) <= before


async def test_a_clash_names_both_bridges(agent, puppet, no_process_left):
    with pytest.raises(ConfigError, match="'act' is offered by both bridge one and bridge two"):
        async with agent({"two": {"command": puppet}}):
            pass


def describing(**action):
    return {
        "env": {
            "DESCRIPTION": json.dumps({"actions": [{"name": "a", "summary": "", "schema": {}, **action}]})
        }
    }


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"command": ["sleep", "60"], "startup_timeout_s": 0.1}, "did not describe itself within 0.1 s"),
        ({"command": ["./absent"]}, "cannot be started: './absent': No such file"),
        ({"cwd": "absent"}, "cannot be started: .*absent"),
        ({"command": ["sh", "-c", "echo no licence >&2; exit 4"]}, "status 4.*no licence"),
        ({"command": ["sh", "-c", "echo Welcome; sleep 60"]}, "no JSON-RPC message.*Welcome"),
        ({"env": {"DESCRIPTION": '{"protocol": 2}'}}, "invalid description: protocol"),
        ({"env": {"DESCRIPTION": '{"targets": {"other": []}}'}}, "not among its target_kinds"),
        (describing(readonly=True), "unknown key 'actions.0.readonly'"),
        (describing(target="tab_id"), "not among target_kinds"),
        (describing(schema={"type": "nothing"}), "schema of a is not valid"),
        (describing(schema={"items": {"$ref": "http://127.0.0.1:9/s"}}), "refers to 'http://127.0.0.1:9/s'"),
    ],
)
async def test_a_bridge_that_cannot_describe_itself_stops_startup_by_name(
    agent, table, words, no_process_left
):
    with pytest.raises(ConfigError, match=f"bridge one.*{words}"):
        async with agent(**table):
            pass


def test_with_no_bridge_nothing_is_loaded():
    code = """
import sys, trio, cheetah_native_bridge as plugin
async def main():
    async with plugin.open_plugin(plugin.Settings(), None):
        print({"jsonschema", "referencing", "cheetah_native_bridge._bridge"} & set(sys.modules))
trio.run(main)
"""
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"
