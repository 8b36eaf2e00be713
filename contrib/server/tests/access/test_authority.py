"""Authority ends when it is taken away."""

import os

import pytest
from support.deployment import Deployment, until
from support.scripted import Api, ScriptedAgent

from cheetah_core import Credential
from cheetah_core.protocol import new_command_id

SERVER_TOML = """
[[approvals]]
on = "tier=prod"
"""


def test_nothing_that_a_revoked_token_sent_starts(api):
    away, guarded, full = api.agent(connected=False), api.agent(tier="prod"), api.agent(connected=False)
    full.connect(credits=2)
    user = api.user()
    twin = api.user(name=user.name)
    running, arrived, behind = user.send(full), user.send(full), user.send(full)
    full.expect("command")
    full.expect("command")
    full.say("progress", id=running["id"], seq=0, event={})
    full.expect("progress_ack")
    queued, held, kept = (
        user.send(away, queue_ms=60_000),
        user.send(guarded),
        twin.send(away, queue_ms=60_000),
    )
    job = user("POST", "/v1/jobs", {"on": guarded.name, "steps": [{"action": "change"}]})

    api("DELETE", f"/v1/tokens/{user('GET', '/v1/whoami')['token_id']}")
    assert {api.final(each) for each in (behind, queued, held)} == {("denied", "token_revoked")}
    assert api("GET", f"/v1/jobs/{job['id']}", since=10**9, wait_ms=30_000)["status"] == "denied"
    assert full.expect("cancel")["id"] == arrived["id"]
    assert api.outcome(running)["cancel_requested"] is False
    assert away.connect().serve()["id"] == kept["id"]


def test_nor_what_an_expired_one_did(api):
    away = api.agent(connected=False)
    assert api.final(api.user(ttl_ms=2000).send(away, queue_ms=60_000)) == ("denied", "token_revoked")


def test_nor_what_waits_for_an_agent_that_has_left_the_tokens_scope(api):
    away = api.agent(connected=False, zone="a")
    scoped, kept = api.user(on="zone=a").send(away, queue_ms=60_000), api.send(away, queue_ms=60_000)
    api("PATCH", f"/v1/agents/{away.name}", {"labels": {"zone": "b"}})
    assert api.final(scoped) == ("denied", "policy_denied")
    assert away.connect().serve()["id"] == kept["id"]


def test_an_enrolment_can_be_repeated_only_by_whoever_began_it(api):
    join = api.as_(Credential.from_join_string(api("POST", "/v1/join-strings", {})["join"]).token)

    def enrol(name, key):
        return join.http.post(
            "/v1/enroll", json={"name": name}, headers={"Idempotency-Key": key} if key else {}
        )

    key = os.urandom(16).hex()
    first = enrol("repeater", key).json()
    assert enrol("repeater", key).json() == first
    for name, other in (("repeater", os.urandom(16).hex()), ("repeater", None), ("second", key)):
        assert "used up" in enrol(name, other).json()["error"]["message"]
    api("DELETE", "/v1/agents/repeater")
    assert enrol("repeater", key).status_code == 401


@pytest.fixture
def restore(shared, new_database, tmp_path):
    """Backs the server up now. Calling it restores that, and gives the new deployment and its admin."""
    stores = shared.servers[0].arguments[3:]
    with Deployment(tmp_path / "restored") as restored:

        def back_up():
            shared.cli("server", "backup", tmp_path / "backup", *stores)
            return bring_back

        def bring_back(api):
            arguments = new_database()
            token = restored.cli("server", "restore", tmp_path / "backup", *arguments).stdout.strip()
            return restored, Api(restored.start_server(*arguments).url, token, api.stack)

        yield back_up


def test_a_restore_suspends_tokens_and_join_strings_until_each_is_resumed(api, restore):
    leaver, stayer, twin = api.user(), api.user(), api.user()
    api.user(name=twin.name)
    join = api("POST", "/v1/join-strings", {})
    bring_back = restore()
    api("DELETE", f"/v1/tokens/{leaver.name}")
    restored, admin = bring_back(api)

    enrolling = admin.as_(Credential.from_join_string(join["join"]).token)
    enrolling("POST", "/v1/enroll", {"name": "new"}, status=401)
    for user in (api, leaver, stayer):
        assert "token resume" in admin.as_(user.token)("GET", "/v1/whoami", status=401)["error"]["message"]
    assert "suspended" in restored.cli("token", "list").stdout
    restored.cli("token", "resume", stayer.name)
    restored.cli("token", "resume", join["id"])
    admin("POST", f"/v1/tokens/{twin.name}/resume", status=409)
    admin.as_(stayer.token)("POST", f"/v1/tokens/{leaver.name}/resume", status=403)
    admin.as_(leaver.token)("GET", "/v1/whoami", status=401)
    enrolling("POST", "/v1/enroll", {"name": "new"})


def test_a_command_that_only_its_agent_knows_enters_history_and_can_be_cancelled(api):
    """As after the restore of a backup that is older than the command."""
    agent, other = api.agent(connected=False), api.agent()
    running, gone, foreign = {"id": new_command_id()}, {"id": new_command_id()}, api.send(other)
    agent.connect([running, gone, foreign])
    listed = api("GET", "/v1/history", agent=agent.name, tag="recovered")["commands"]
    assert {(each["id"], each["action"], each["caller"]) for each in listed} == {
        (each["id"], "change", "(unknown)") for each in (running, gone)
    }
    (operator := api.user())("POST", f"/v1/commands/{running['id']}/cancel")
    assert agent.expect("cancel")["id"] == running["id"]
    agent.finish(running, "cancelled", payload={"stdout": "whose?"})
    assert [user.record(running)["payload"] for user in (api, operator)] == [{"stdout": "whose?"}, None]
    agent.disconnect()
    agent.connect().assert_idle()
    assert api.final(gone) == ("unknown", "interrupted")


@pytest.mark.parametrize("how", ["expiry", "labels"])
def test_what_waits_on_an_agent_is_cancelled_when_its_authority_ends(api, how):
    agent = api.agent(zone="a")
    user = api.user(on="zone=a", **({"ttl_ms": 2000} if how == "expiry" else {}))
    running, waiting = user.send(agent), user.send(agent)
    agent.say("started", id=running["id"])
    until(lambda: api.outcome(running)["status"] == "running")
    if how == "labels":
        api("PATCH", f"/v1/agents/{agent.name}", {"labels": {"zone": "b"}})
    while (message := agent.next())["type"] != "cancel":
        pass
    assert (message["id"], api.outcome(running)["cancel_requested"]) == (waiting["id"], False)


def test_a_restore_suspends_agents_settles_jobs_and_keeps_sensitive_commands_so(api, restore):
    agent = api.agent()
    job = api(
        "POST",
        "/v1/jobs",
        {"on": agent.name, "steps": [{"action": "change", "params": {"text": "a"}}], "sensitive": True},
    )
    agent.expect("command")
    _, admin = restore()(api)
    job = admin("GET", f"/v1/jobs/{job['id']}")
    assert (job["status"], job["counts"]["failed"], job["steps"][0]["params"]) == ("cancelled", 1, {})

    back, later = ScriptedAgent(agent.name, admin.as_(agent.api.token), admin), {"id": "a" * 24}
    back.hello()
    back.say("inventory", commands={"change": [later["id"]]}, sensitive=[later["id"]])
    back.expect("ready")
    back.finish(later, payload={"text": "secret"})
    assert (admin.record(later)["sensitive"], admin.record(later)["payload"]) == (True, None)

    assert admin.send(back)["error"]["details"]["rule"] == "agent.suspended"
    assert admin("POST", "/v1/agents/resume", {"on": agent.name}) == {"agents": [agent.name]}
    assert admin.send(back)["status"] == "sent"
