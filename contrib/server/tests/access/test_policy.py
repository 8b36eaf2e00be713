"""Roles, scopes, approvals and the audit trail."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cheetah_core import ConfigError
from cheetah_core.protocol import CommandRequest, frames
from cheetah_server import ServerConfig
from cheetah_server._access.caller import Caller
from cheetah_server._access.policy import decide

SERVER_TOML = """
[[approvals]]
actions = ["change"]
on = "tier=prod"

[[approvals]]
actions = ["plugin:script*"]
on = "tier=plugged"

[[approvals]]
on = "tier=hasty"
expires = "1ms"

[[approvals]]
actions = ["bridge:pump"]
on = "tier=bridged"
"""


def _rule(outcome):
    assert (outcome["status"], outcome["started"]) == ("denied", False)
    assert outcome["error"]["details"]["by"] == "central_policy"
    return outcome["error"]["details"]["rule"]


def test_each_role_can_do_only_its_part(api):
    agent, operator, viewer = api.agent(), api.user("operator"), api.user("viewer")
    command = operator.send(agent)
    assert _rule(viewer.send(agent, "look")) == "token.role"
    assert viewer.record(command)["caller"] == operator.name
    viewer("POST", f"/v1/commands/{command['id']}/cancel", status=403)
    viewer("POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "look"}]}, status=403)
    viewer("POST", "/v1/blobs", status=403)
    for method, path, body in (
        ("POST", "/v1/tokens", {"name": "me", "role": "admin"}),
        ("GET", "/v1/tokens", None),
        ("DELETE", "/v1/tokens/admin", None),
        ("POST", "/v1/join-strings", {}),
        ("PATCH", f"/v1/agents/{agent.name}", {"labels": {}}),
        ("DELETE", f"/v1/agents/{agent.name}", None),
        ("GET", "/v1/audit", None),
    ):
        assert operator(method, path, body, status=403)["error"]["code"] == "forbidden"


def test_a_scope_limits_actions_agents_and_changes(api):
    web, db = api.agent(role="web"), api.agent(role="db")
    assert _rule(api.user(actions=["lo*"]).send(web, "change")) == "token.actions"
    assert (
        _rule(api.user(actions=["look"]).send(web, "look", capture={"screenshot": True})) == "token.actions"
    )
    assert _rule(api.user(on="role=web").send(db)) == "token.on"
    reader = api.user(read_only=True)
    assert _rule(reader.send(web, "change")) == _rule(reader.send(web, "undeclared")) == "token.read_only"
    assert reader.send(web, "look")["id"] == web.serve()["id"]
    db.assert_idle()
    api("POST", "/v1/tokens", {"name": "x", "role": "admin", "on": "role=web"}, status=400)


def test_scopes_and_approval_rules_can_name_a_bridge(api):
    agent = api.agent(connected=False, tier="bridged")
    assert api.send(agent, "fan", queue_ms=60_000)["status"] == "pending_approval"  # It might be the pump's.
    offers = [
        {"name": name, "summary": "", "metadata": {"plugin": "b", "bridge": name}} for name in ("pump", "fan")
    ]
    agent.connect(actions=offers)
    user = api.user(actions=["bridge:fan"])
    assert _rule(user.send(agent, "pump")) == "token.actions"
    assert user.send(agent, "fan")["id"] == agent.serve()["id"]
    assert api.send(agent, "pump")["status"] == "pending_approval"


def test_a_scoped_token_sees_only_its_agents_and_its_own_commands(api):
    mine, other = api.agent(team="red"), api.agent(team="blue")
    user, foreign = api.user(on=f"team=red,{mine.name}"), api.send(mine)
    own = user.send(mine)
    assert [agent["name"] for agent in user("GET", "/v1/agents")["agents"]] == [mine.name]
    assert [command["id"] for command in user("GET", "/v1/history")["commands"]] == [own["id"]]
    user("GET", f"/v1/agents/{other.name}", status=404)
    for path in ("/v1/history/{}", "/v1/commands/{}", "/v1/commands/{}/progress"):
        user("GET", path.format(foreign["id"]), status=404)
    user("POST", f"/v1/commands/{foreign['id']}/cancel", status=404)
    api("PATCH", f"/v1/agents/{mine.name}", {"labels": {"team": None, "zone": "a"}})
    assert _rule(user.send(mine)) == "token.on"


def test_a_held_command_needs_a_different_unscoped_person(api):
    agent, sender = api.agent(tier="prod"), api.user()
    command = sender.send(agent, params={"text": "exactly this"})
    assert command["status"] == "pending_approval"
    agent.assert_idle()
    approve = f"/v1/commands/{command['id']}/approve"
    assert "someone else" in sender("POST", approve, status=403)["error"]["message"]
    for unfit in (api.user(name=sender.name), api.user("viewer"), api.user(on="tier=prod")):
        unfit("POST", approve, status=403)
    api("POST", approve)
    assert agent.serve()["params"] == {"text": "exactly this"}
    assert api.record(command)["approved_by"] == "admin"
    api("POST", approve, status=409)
    assert sender.send(agent, params={"text": "exactly this"})["status"] == "pending_approval"


def test_a_held_command_can_be_rejected_cancelled_or_left_to_expire(api):
    agent, hasty, sender = api.agent(tier="prod"), api.agent(tier="hasty"), api.user()
    rejected = api("POST", f"/v1/commands/{sender.send(agent)['id']}/reject")
    assert (rejected["status"], rejected["error"]["details"]) == ("denied", {"by": "approver"})
    assert sender("POST", f"/v1/commands/{sender.send(agent)['id']}/cancel")["status"] == "cancelled"
    late = sender.send(hasty)
    assert api.final(late) == ("expired", "approval_expired")
    api("POST", f"/v1/commands/{late['id']}/approve", status=409)
    assert sender.send(hasty, "ping")["status"] != "pending_approval"
    agent.assert_idle()


def test_rules_and_scopes_can_name_a_whole_plugin(api):
    agent = api.agent(tier="plugged")
    assert api.send(agent)["status"] == api.send(agent, "not_advertised")["status"] == "pending_approval"
    user, plain = api.user(actions=["plugin:scripted"]), api.agent()
    assert user.send(plain)["status"] == "sent"
    assert _rule(user.send(plain, "not_advertised")) == "token.actions"


def test_a_held_job_is_approved_once_for_all_its_commands(api):
    agents, sender = [api.agent(tier="prod") for _ in range(2)], api.user()
    plan = {
        "on": ",".join(agent.name for agent in agents),
        "steps": [{"action": "look"}, {"action": "change"}],
    }
    job, refused = sender("POST", "/v1/jobs", plan), sender("POST", "/v1/jobs", plan)
    assert job["status"] == "pending_approval"
    sender("POST", f"/v1/jobs/{job['id']}/approve", status=403)
    api("POST", f"/v1/jobs/{refused['id']}/reject")
    agents[0].assert_idle()
    api("POST", f"/v1/jobs/{job['id']}/approve")
    assert [agent.serve()["action"] for agent in agents for _ in range(2)] == ["look", "change"] * 2
    assert api("GET", f"/v1/jobs/{refused['id']}", since=99, wait_ms=30_000)["status"] == "denied"


def test_each_further_action_of_a_command_is_judged_as_its_action_is(api):
    agent, guarded = api.agent(), api.agent(tier="prod")
    assert _rule(api.user(actions=["look"]).send(agent, "look", also=["change"])) == "token.actions"
    assert _rule(api.user(read_only=True).send(agent, "look", also=["change"])) == "token.read_only"
    held = api.user().send(guarded, "look", also=["change"])
    assert (held["status"], api.record(held)["also"]) == ("pending_approval", ["change"])
    api("POST", f"/v1/commands/{held['id']}/approve")
    assert guarded.serve()["also"] == ["change"]
    steps = [{"action": "look", "also": ["change"]}]
    job = api("POST", "/v1/jobs", {"on": guarded.name, "steps": steps})
    assert (job["status"], job["steps"][0]["also"]) == ("pending_approval", ["change"])


def test_an_agent_that_does_not_know_further_actions_is_too_old_for_them(api):
    agent = api.agent(connected=False).connect(features=sorted(frames.FEATURES - {"command.also"}))
    assert api.final(api.send(agent, "look", also=["change"])) == ("failed", "agent_too_old")


def test_a_rule_for_an_old_action_holds_a_new_one_that_it_covers_and_a_scope_does_not_grant_it(api):
    agent = api.agent(connected=False, tier="prod")
    early = api.send(agent, "wipe", queue_ms=60_000)
    agent.connect(
        actions=[{"name": "wipe", "summary": "", "metadata": {}, "traits": {"covered_by": ["change"]}}]
    )
    assert _rule(api.outcome(early, 30_000)) == "approvals[1]"
    assert api.send(agent, "wipe")["status"] == "pending_approval"
    assert api.send(agent, "other", also=["wipe"])["status"] == "pending_approval"
    assert _rule(api.user(actions=["change"]).send(agent, "wipe")) == "token.actions"


def test_an_agent_is_told_which_further_effects_would_not_have_been_let_through(api):
    actions = [{"name": "fill", "summary": "", "metadata": {}, "traits": {"may_also": ["change"]}}]
    free, guarded = api.agent(connected=False), api.agent(connected=False, tier="prod")
    api.send(guarded, "fill", queue_ms=60_000)  # Before its agent has described it.
    for agent in (free, guarded):
        agent.connect(actions=actions)
    assert guarded.serve()["withheld"] == ["change"]
    for sender, agent, withheld in [
        (api, free, None),
        (api, guarded, ["change"]),
        (api.user(actions=["fill"]), free, ["change"]),
        (api.user(actions=["fill", "change"]), free, None),
    ]:
        sender.send(agent, "fill")
        assert agent.serve().get("withheld") == withheld
    api.send(free, "fill", withhold=["change"])
    assert free.serve()["withheld"] == ["change"]
    api("POST", "/v1/jobs", {"on": free.name, "steps": [{"action": "fill", "withhold": ["change"]}]})
    assert free.serve()["withheld"] == ["change"]
    with ThreadPoolExecutor() as pool:
        plan = {"on": free.name, "steps": [{"action": "fill", "withhold": ["change"]}]}
        trial = pool.submit(api, "POST", "/v1/dry-run", plan)
        assert free.serve().get("withheld") == ["change"]
        trial.result()
    assert _rule(api.send(free, "wipe", also=["change"], withhold=["change"])) == "withhold"
    held = api.user().send(guarded, "fill", also=["change"])
    api("POST", f"/v1/commands/{held['id']}/approve")
    assert "withheld" not in guarded.serve()
    for agent, withheld in [(free, None), (guarded, ["change"])]:
        api("POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "fill"}]})
        assert agent.serve().get("withheld") == withheld


def test_the_audit_trail_says_who_did_what(api):
    boss, agent = api.user("admin"), api.agent()
    boss("PATCH", f"/v1/agents/{agent.name}", {"labels": {"a": "b"}})
    user = boss.user()
    boss("POST", f"/v1/commands/{user.send(agent)['id']}/cancel")
    boss("DELETE", f"/v1/tokens/{user.name}")
    boss("DELETE", f"/v1/agents/{agent.name}")
    events = api("GET", "/v1/audit", limit=5)["events"]
    assert {event["actor"] for event in events} == {boss.name}
    expected = ["agent.label", "caller_token.create", "command.cancel", "caller_token.revoke", "agent.revoke"]
    assert [event["event"] for event in reversed(events)] == expected


def test_a_policy_that_cannot_be_evaluated_denies():
    caller = Caller("id", "someone", "operator", on="a selector from a later version!?")
    agent, request = {"name": "a", "labels": {}}, CommandRequest(agent="a", action="change")
    assert decide(ServerConfig(), caller, agent, request, {}).effect == "deny"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[[approvals]]\naction = ['exec']", "unknown key 'approvals.0.action'; did you mean 'actions'"),
        ("[[aprovals]]", "did you mean 'approvals'"),
        ("[[approvals]]\non = 'role web'", "not a name, a name glob or key=value"),
        ("[[approvals]]\nactions = ['exec, write_file']", "approvals.0.actions.0"),
        ("[retention]\nhistory = 90", "give a unit"),
        ("listen = 'localhost'", "not an address and port"),
        ("public_url = 'http://example.com'", "https://"),
    ],
)
def test_a_typo_in_the_settings_is_refused_with_the_reason(tmp_path, text, complaint):
    (path := tmp_path / "server.toml").write_text(text)
    with pytest.raises(ConfigError) as refusal:
        ServerConfig.load(path)
    assert str(path) in str(refusal.value)
    assert complaint in str(refusal.value)
