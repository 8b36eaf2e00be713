"""Renaming, rotating and replacing an agent."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

from support.scripted import ScriptedAgent

from cheetah_core import Credential

SERVER_TOML = """
[[approvals]]
on = "prod-*"
"""


def _rename(api, agent, name, status=200, **more):
    answer = api("POST", f"/v1/agents/{agent.name}/rename", {"name": name, **more}, status=status)
    agent.name = name if status == 200 else agent.name
    return answer


def _history(api, name):
    found = api("GET", "/v1/history", agent=name)["commands"]
    assert {command["agent"] for command in found} <= {name}
    return [command["id"] for command in reversed(found)]


def _join(api, status=201, name=None, **request):
    join = Credential.from_join_string(api("POST", "/v1/join-strings", request)["join"])
    return api.as_(join.token)("POST", "/v1/enroll", {"name": name}, status=status)


def test_history_follows_a_rename_and_not_the_name(api):
    agent, other = api.agent(a="b"), api.agent()
    first, sent = agent.name, []
    for name in ("second", "third"):
        sent.append(api.send(agent)["id"])
        command = agent.expect("command")
        _rename(api, agent, name)
        agent.finish(command)
    _rename(api, other, first)
    theirs = api.send(other)["id"]
    sent.append(api.send(agent)["id"])
    assert (agent.serve()["id"], other.serve()["id"]) == (sent[-1], theirs)
    assert (_history(api, "third"), _history(api, "second"), _history(api, first)) == (sent, [], [theirs])
    assert api.record({"id": sent[0]})["agent"] == "third"
    assert api("GET", "/v1/agents/third")["labels"] == {"a": "b"}
    assert _rename(api, agent, first, 409)["error"]["code"] == "name_taken"
    _rename(api.user(), agent, "mine", 403)
    assert (
        api("GET", "/v1/audit", event="agent.rename", subject="third")["events"][0]["details"]["was"]
        == "second"
    )


def test_a_rename_that_changes_what_matches_has_to_be_forced(api):
    agent = api.agent(connected=False)
    bot = api.user(on=agent.name)
    queued = bot.send(agent, queue_ms=60_000)
    message = _rename(api, agent, "prod-9", 409)["error"]["message"]
    assert "within approvals[1]" in message and f"outside the scope of token '{bot.name}'" in message
    assert api.outcome(queued)["status"] == "queued"
    assert len(_rename(api, agent, "prod-9", force=True)["changes"]) == 2
    assert api.final(queued) == ("denied", "policy_denied")
    assert api.send(agent)["status"] == "pending_approval"


def test_a_job_goes_on_through_a_rename(api):
    agent = api.agent()
    job = api("POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "change"}, {"action": "look"}]})
    command = agent.expect("command")
    _rename(api, agent, "midway")
    agent.finish(command)
    assert agent.serve("failed")["action"] == "look"
    while not job["finished_at"]:
        job = api("GET", f"/v1/jobs/{job['id']}", since=job["version"], wait_ms=30_000)
    assert [each["state"] for each in job["agents"]] == ["failed"]
    assert len(api("GET", "/v1/history", job=job["id"], agent=job["agents"][0]["name"])["commands"]) == 2
    agent.assert_idle()
    api("POST", f"/v1/jobs/{job['id']}/retry")
    assert agent.serve()["action"] == "change"


def test_a_rotation_voids_the_old_credential_and_what_was_dialled_with_it(api):
    agent, path = api.agent(), "/v1/agent/commands/x/blobs"
    early = agent.api.socket("/v1/agent/connect")
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(api, "POST", f"/v1/agents/{agent.name}/rotate")
        agent.expect("rotate")
        agent.say("next_credential", sha256=hashlib.sha256(agent.name.encode()).hexdigest())
        agent.expect("rotated")
        assert asking.result() == {"rotated": True}
    agent.api("POST", path, status=401)
    api.as_(agent.name)("POST", path, status=404)
    agent.assert_idle()
    agent.api.socket = lambda path: early
    assert agent.hello()["type"] == "error"


def test_an_agent_rotates_only_when_asked_and_on_its_return_if_it_was_away(api):
    agent = api.agent()
    agent.say("next_credential", sha256="a" * 64)
    agent.expect("error")
    agent.disconnect()
    assert api("POST", f"/v1/agents/{agent.name}/rotate") == {"rotated": False}
    assert api("GET", f"/v1/agents/{agent.name}")["rotation_due"]
    agent.hello()
    agent.expect("rotate")


def test_an_agent_that_cannot_rotate_keeps_its_credential(api):
    old, stuck = api.agent(connected=False).connect(protocol=1), api.agent()
    assert api("POST", f"/v1/agents/{old.name}/rotate", status=409)["error"]["code"] == "agent_too_old"
    assert api("GET", f"/v1/agents/{old.name}")["facts"] == {"version": "0", "arch": "test"}
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(api, "POST", f"/v1/agents/{stuck.name}/rotate", status=409)
        stuck.expect("rotate")
        stuck.say("next_credential")
        assert "keeps the old one" in asking.result()["error"]["message"]
    stuck.disconnect()
    stuck.connect()


def test_only_a_replacement_inherits_labels(api):
    agent = api.agent(role="web")
    name, running = agent.name, api.send(agent)
    agent.expect("command")
    assert f"--name {name}" in _join(api, 403, "another", replace=name)["error"]["message"]
    rebuilt = _join(api, name=name, replace=name, labels={"built": "2"})
    assert api.final(running) == ("unknown", "agent_revoked")
    agent.api("POST", "/v1/agent/commands/x/blobs", status=401)
    ScriptedAgent(name, api.as_(rebuilt["token"]), api).connect()
    for request, labels in (({"replace": name}, {"role": "web", "built": "2"}), ({}, {})):
        api("DELETE", f"/v1/agents/{name}")
        _join(api, name=name, **request)
        assert api("GET", f"/v1/agents/{name}")["labels"] == labels
    assert _history(api, name) == [running["id"]]
    api("POST", "/v1/join-strings", {"replace": "nobody"}, status=404)


def test_an_agent_was_last_seen_before_its_server_crashed(deployment, start):
    api = start()
    agent, server = api.agent(), deployment.servers[0]
    server.kill()
    crashed_at = time.time() * 1000
    server.start()
    found = api("GET", f"/v1/agents/{agent.name}")
    assert not found["online"] and found["seen_at"] <= crashed_at


def test_a_rename_and_a_rotation_reach_an_agent_on_another_node(deployment, start, postgres):
    database = ("--database", postgres.new_database(), "--blobs", deployment.folder / "blobs")
    near, far = start(*database), start(*database)
    agent = far.agent()
    _rename(near, agent, "elsewhere")
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(near, "POST", "/v1/agents/elsewhere/rotate")
        agent.expect("rotate")
        agent.say("next_credential", sha256="b" * 64)
        assert asking.result() == {"rotated": True}
    agent.expect("rotated")
    assert far("GET", "/v1/audit", event="agent.rotated")["events"][0]["subject"] == "elsewhere"
    agent.assert_idle()
