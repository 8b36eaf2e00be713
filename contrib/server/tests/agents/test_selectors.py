"""Negation and facts, and what is said of a mistake."""

import json

import pytest
import sqlalchemy as sa

from cheetah_core import ConfigError
from cheetah_server import ServerConfig
from cheetah_server._selector import parse_selector
from cheetah_server._store.sql.migrations.versions.format_2 import _keep_scopes

AGENTS = [
    {
        "name": "web-1",
        "labels": {"role": "web", "zone": "a"},
        "facts": {"os": "debian", "cpus": 2, "gpu": True},
    },
    {"name": "web-2", "labels": {"role": "web", "zone": "b"}, "facts": {"os": "ubuntu", "cpus": 16}},
    {"name": "web-3", "labels": {"role": "web"}, "facts": {"os": "debian"}},
    {"name": "db-1", "labels": {"role": "db", "os": "a*"}, "facts": None},
]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("role=web,zone!=a,!web-3", "web-2"),
        ("zone != a", "web-2 web-3 db-1"),
        ("!web-*", "db-1"),
        ("web-[!2],db-1,!web-1", "web-3 db-1"),
        ("@os=debian", "web-1 web-3"),
        ("@os!=debian", "web-2 db-1"),
        ("@os=*u,@cpus=16", "web-2"),
        ("@gpu=true", "web-1"),
        ("os=a*", "db-1"),
        ("role=w*", ""),
        ("retired!=true,db-1", "db-1"),
        ("zone!=c,role!=cache,@cpus!=160,db-1", "db-1"),
    ],
)
def test_what_a_selector_matches(text, names):
    selector = parse_selector(text)
    assert [agent["name"] for agent in AGENTS if selector.matches(agent)] == names.split()
    assert selector.slip_among(AGENTS) is None


@pytest.mark.parametrize(
    ("part", "meant"),
    [
        ("role==web", "role=web"),
        ("role:web", "role=web"),
        ("!zone=a", "zone!=a"),
        ("zone<>a", "zone!=a"),
        ("role=web zone=a", "role=web,zone=a"),
        ("role=web and zone=a", "role=web,zone=a"),
        ("@os", "@os=VALUE"),
    ],
)
def test_a_part_that_cannot_be_read_is_named_with_its_place(part, meant):
    with pytest.raises(ValueError, match=rf"'{part}' in the selector \(part 2\).*did you mean '{meant}'"):
        parse_selector(f"web-1,{part}")


@pytest.mark.parametrize(
    ("text", "wrong", "meant"),
    [
        ("role=web,!wbe-3", "wbe-3", "web-3"),
        ("role=web,zoen!=a", "zoen", "zone"),
        *((f"role!={slip}", f"role!={slip}", "role!=web") for slip in ("wbe", "Web", "w*", "webs", "'web'")),
        ("@os!=debain", "@os!=debain", "@os!=debian"),
        ("role=web,@oss!=debian", "@oss", "@os"),
        ("role=web,@os=debain", "@os=debain", "@os=debian"),
        ("zone=a,rol=web", "rol=web", "role=web"),
        ("role=web,cpus=2", "cpus=2", "@cpus=2"),
    ],
)
def test_a_misspelling_is_named_with_what_is_nearest(text, wrong, meant):
    selector = parse_selector(text)
    message = selector.slip_among(AGENTS) or selector.why_none(text, AGENTS)
    assert repr(wrong) in message and message.endswith(f"did you mean {meant!r}?")


def test_only_a_name_or_a_label_keeps_an_agent_from_choosing_itself():
    for text in ("@os=debian", "*,@os=debian", "web-1,?*,@os=debian", "@os!=a,zone!=a,!web-1"):
        assert parse_selector(text).rests_on_facts
    for text in ("*", "web-*,@os=debian", "role=web,@os=debian"):
        assert not parse_selector(text).rests_on_facts


def test_facts_select_and_never_decide_a_scope_or_an_approval(api, tmp_path):
    agent = api.agent(connected=False).connect(facts={"os": "plan9", "cpus": 3})
    (found,) = api("GET", "/v1/agents", on="@os=plan9")["agents"]
    assert (found["name"], found["facts"]) == (agent.name, {"os": "plan9", "cpus": 3})
    refusal = api("POST", "/v1/tokens", {"name": "x", "role": "operator", "on": "a=b,@os!=plan9"}, status=400)
    assert "'@os' is a fact" in refusal["error"]["message"]
    (tmp_path / "server.toml").write_text('[[approvals]]\non = "@os=plan9"\n')
    with pytest.raises(ConfigError, match="'@os' is a fact"):
        ServerConfig.load(tmp_path / "server.toml")


def test_a_misspelt_negation_makes_no_token_for_the_agents_that_it_was_to_leave_out(api):
    api.agent(connected=False, env="production")
    for on in ("env!=prod", "envs!=production"):
        refusal = api("POST", "/v1/tokens", {"name": "x", "role": "operator", "on": on}, status=400)
        assert "did you mean 'env" in refusal["error"]["message"]
    api.user(on="env!=staging,role=not-there-yet")


def test_a_job_that_carries_something_needs_more_than_facts(api):
    api.agent()
    candid = {
        "name": "change",
        "summary": "",
        "metadata": {},
        "schema": {"properties": {"password": {}, "text": {}}},
    }
    agent = api.agent(connected=False, kind="claimant").connect(facts={"os": "beos"}, actions=[candid])
    blob = api.http.post("/v1/blobs", content=b"x").json()["sha256"]
    for path in ("/v1/jobs", "/v1/dry-run"):
        for cargo in ({"params": {"password": "x"}}, {"input": True}, {"blobs": [blob]}):
            refusal = api(
                "POST", path, {"on": "@os=beos", "steps": [{"action": "change", **cargo}]}, status=400
            )
            assert "add a name or a label" in refusal["error"]["message"]
    idle = {"action": "change", "params": {"text": "a"}, "input": True, "input_optional": True}
    api("POST", "/v1/jobs", {"on": "@os=beos", "steps": [idle]})
    assert "input" not in agent.serve()
    api("POST", "/v1/jobs", {"on": "@os=beos,kind=claimant", "steps": [idle]})
    assert agent.serve()["input"]


def test_a_stored_scope_does_not_widen_now_that_its_mark_means_negation():
    with sa.create_engine("sqlite://").connect() as database:
        database.exec_driver_sql("CREATE TABLE tokens (id TEXT, terms BLOB)")
        for on in ("!web-3", "role=web, !web-3", "web-[!1],!web-3"):
            database.exec_driver_sql(
                "INSERT INTO tokens VALUES (?, ?)", (on, json.dumps({"on": on}).encode())
            )
        _keep_scopes(database)
        scopes = [
            json.loads(terms)["on"] for (terms,) in database.exec_driver_sql("SELECT terms FROM tokens")
        ]
    matched = [[agent["name"] for agent in AGENTS if parse_selector(on).matches(agent)] for on in scopes]
    assert matched == [[], [], ["web-2", "web-3"]]
