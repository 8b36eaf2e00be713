"""Agents that are newer or older than the server, and actions that it has never heard of."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from cheetah_core.protocol import MASK, calls, frames


def test_what_a_newer_agent_adds_disturbs_nothing(api):
    agent = api.agent(connected=False).connect(features=[*frames.FEATURES, "teleport"], battery=0.5)
    command = api.send(agent)
    agent.expect("command")
    for _ in range(200):
        agent.say("weather", outlook="fine")
    agent.say("started", id=command["id"], pid=7)
    error = {"code": "jammed", "message": "it jammed", "retry_after_ms": 5}
    agent.finish(
        command, "failed", error=error, cpu_ms=12, lost=[{"what": "hologram", "reason": "none", "hue": 3}]
    )
    record = api.record(command)
    assert (record["error"]["code"], record["lost"][0]["what"]) == ("jammed", "hologram")
    agent.assert_idle()


def test_the_welcome_names_the_servers_features(api):
    assert set(api.agent(connected=False).hello()["features"]) == frames.FEATURES


@pytest.mark.parametrize("is_queued", [False, True])
def test_a_command_that_its_agent_would_understand_only_in_part_is_never_sent(api, is_queued):
    agent, features = api.agent(connected=False), sorted(frames.FEATURES - {"command.timeout_ms"})
    if not is_queued:
        agent.connect(features=features)
    command = api.send(agent, timeout_ms=5, queue_ms=60_000)
    if is_queued:
        agent.connect(features=features)
    assert api.final(command) == ("failed", "agent_too_old")
    assert (api.outcome(command)["started"], "timeout_ms" in api.outcome(command)["error"]["message"]) == (
        False,
        True,
    )
    agent.expect("ack")
    agent.assert_idle()


def test_a_capture_option_at_its_default_is_left_out(api):
    agent = api.agent()
    api.send(agent, capture={"screenshot": True, "on_failure": False})
    assert agent.serve()["capture"] == {"screenshot": True}


def test_an_agent_of_protocol_1_that_cannot_read_a_command_is_too_old(api):
    agent = api.agent(connected=False).connect(protocol=1, features=[])
    command = api.send(agent, timeout_ms=5)
    error = {
        "code": "invalid_request",
        "message": "the agent cannot read the command: unknown key 'capture.x'",
    }
    agent.serve("failed", started=False, error=error)
    assert api.final(command) == ("failed", "agent_too_old")


@pytest.mark.parametrize("message", [{"op": "wait", "id": "0" * 24, "soon": True}, {"op": "teleport"}])
def test_what_a_caller_writes_stays_strict(api, message):
    socket = api.socket()
    socket.send(json.dumps({"ref": 1, **message}))
    assert calls.Reply.model_validate_json(socket.recv(30)).error.code == "invalid_request"


def test_a_descriptor_tells_the_server_all_that_it_needs_of_a_new_action(api):
    traits = {"exit_code": "rc", "gist": ["tool"], "file": ["payload.log"], "private": ["payload.key"]}
    action = {
        "name": "build",
        "summary": "",
        "metadata": {},
        "schema": {"properties": {"tool": {}}},
        "traits": traits,
    }
    agent, viewer = api.agent(connected=False), api.user("viewer")
    early = api.send(agent, "build", queue_ms=60_000)  # Before the agent has said what that is.
    agent.connect(actions=[action])
    payload = {"rc": 3, "log": "text", "key": "text", "note": "text"}
    agent.serve(payload=payload)
    assert viewer.record(early)["payload"] == payload | {"log": MASK, "key": MASK}
    assert (api.record(early)["exit_code"], api.record(early)["runs_program"]) == (3, True)

    job = api(
        "POST",
        "/v1/jobs",
        {"on": agent.name, "steps": [{"action": "build", "params": {"tool": ["cc", "a b"]}}]},
    )
    agent.serve(payload={})
    while not job["finished_at"]:
        job = api("GET", f"/v1/jobs/{job['id']}", since=job["version"], wait_ms=30_000)
    assert (job["status"], job["gists"]) == ("failed", ["cc 'a b'"])
    assert api("GET", "/v1/history", job=job["id"])["commands"][0]["gist"] == "cc 'a b'"


def test_a_typed_result_is_read_by_the_schema_that_its_agent_had_by_then(shared, api):
    agent = api.agent(connected=False)
    typed = shared.client().on(agent.name)
    with ThreadPoolExecutor() as pool:
        for fields in ({}, {"note": {"type": "string"}}):
            offer = {"name": "change", "summary": "", "metadata": {}, "result_schema": {"properties": fields}}
            agent.connect(actions=[offer])
            calling = pool.submit(typed.change)
            agent.serve(payload={})
            done = calling.result()
            agent.disconnect()
    assert done.note is None
