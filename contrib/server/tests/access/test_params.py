"""Tokens that are limited by params."""

import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cheetah_core.protocol import CommandRequest, validate
from cheetah_core.protocol.streams import Kind, read_frame, read_refusal
from cheetah_server import ServerConfig
from cheetah_server._access.caller import Caller
from cheetah_server._access.policy import decide
from cheetah_server._access.tokens import TokenRequest

SERVER_TOML = """
[[approvals]]
changes = true
on = "tier=prod"
"""

RELOAD = {"exec": {"argv": [["systemctl", "reload", "*"]]}}
TEXT = {"change": {"text": ["ok-*"]}}
CONFIG = ServerConfig()
ACTIONS = {
    name: {"name": name, "metadata": {"plugin": "fs"}, "traits": {"covered_by": covers}}
    for name, covers in {"exec": [], "read_file": [], "list_dir": [], "stat_path": ["read_file"]}.items()
}


def _allows(limits, action, params, actions=None, **fields):
    terms = validate(
        TokenRequest, {"name": "bot", "role": "operator", "params": limits, "actions": actions}
    ).terms
    request = CommandRequest(agent="a", action=action, params=params, **fields)
    return decide(CONFIG, Caller("id", "bot", **terms), {"name": "a"}, request, ACTIONS).effect == "allow"


def _usually(usual, otherwise):
    return st.integers(0, 7).flatmap(lambda number: otherwise if number == 7 else usual)


_PIECES = [
    "systemctl",
    "reload",
    "stop",
    "nginx",
    "-",
    "--root=",
    "..",
    "/",
    " ",
    ";",
    "\n",
    "*",
    "$(id)",
    "'",
]
_WORDS = st.lists(st.sampled_from(_PIECES), max_size=3).map("".join) | st.text(max_size=4)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=2),
    max_leaves=4,
)
_KEYS = ["command", "env", "cwd", "stdin", "stdin_encoding", "terminal", "timeout_ms", "ARGV", "argv ", ""]
_ARGV = st.builds(
    lambda *words: [*words[:3], *words[3]],
    _usually(st.just("systemctl"), _WORDS),
    _usually(st.just("reload"), _WORDS),
    _WORDS,
    _usually(st.just([]), st.lists(_WORDS, max_size=2)),
)
_FIELDS = st.fixed_dictionaries(
    {},
    optional={
        "input": st.sampled_from([True, "a" * 64]),
        "blobs": st.just(["a" * 64]),
        "also": st.lists(st.sampled_from(list(ACTIONS)), max_size=2),
        "capture": st.just({"screenshot": True}),
    },
)


def test_a_token_for_systemctl_reload_can_run_nothing_else():
    verdicts = []

    @settings(max_examples=500, derandomize=True, deadline=None, database=None)
    @given(
        _usually(st.just("exec"), st.sampled_from([*ACTIONS, "check_policy", "acquire_lease", "EXEC"])),
        _usually(_ARGV, _VALUES),
        _usually(st.just({}), st.dictionaries(st.sampled_from(_KEYS), _VALUES, max_size=2)),
        _usually(st.just({}), _FIELDS),
    )
    def check(action, argv, others, fields):
        verdicts.append(_allows(RELOAD, action, {"argv": argv, **others}, **fields))
        if verdicts[-1]:
            program, verb, unit = argv
            assert (action, program, verb) == ("exec", "systemctl", "reload")
            assert not str(unit).startswith("-") and ".." not in str(unit).split("/")
            assert others.keys() <= {"timeout_ms"}
            assert not any(fields.get(key) for key in ("input", "blobs", "capture"))
            assert set(fields.get("also", ())) <= {"exec"}

    check()
    assert min(verdicts.count(True), verdicts.count(False)) > 50


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(_WORDS)
def test_a_wildcard_in_a_line_of_shell_is_one_plain_word(word):
    limits = {"exec": {"command": ["systemctl reload * && echo done"]}}
    assert _allows(limits, "exec", {"command": "systemctl reload app@1.service && echo done"})
    if _allows(limits, "exec", {"command": f"systemctl reload {word} && echo done"}) and word:
        assert shlex.quote(word) == word and not word.startswith("-")


@pytest.mark.parametrize(
    ("pattern", "value", "fits"),
    [
        ("/var/log/*", "/var/log/nginx/a..b.log", True),
        ("/var/log/*", "/var/log/../../etc/shadow", False),
        ("/var/log/*", "/var/log/..", False),
        ("/var/log/.*", "/var/log/../x", False),
        ("/var/log/*", ["/var/log/a"], False),
        ("https://a.test/app/*", "https://a.test/app/%2E%2e/admin", False),
        ("https://a.test/app/*", "https://a.test/app/.\t.\\admin", False),
        ("/a/[bc]?", "/a/bx", False),
        ("/a/[bc]?", "/a/[bc]?", True),
        ("1*", 100, True),
        ("false", True, False),
        ({"A": "*"}, {"A": "1"}, True),
        ({"A": "*"}, {"A": "1", "LD_PRELOAD": "x"}, False),
    ],
)
def test_values_are_matched_as_text(pattern, value, fits):
    assert _allows({"read_file": {"path": ["another", pattern]}}, "read_file", {"path": value}) == fits


def test_no_other_action_gets_a_limited_ones_effect():
    limits, path = {"read_file": {"path": ["/var/log/*"]}}, {"path": "/etc"}
    assert not _allows(limits, "list_dir", path)
    assert _allows(limits, "list_dir", path, ["plugin:fs"])
    assert not _allows(limits, "list_dir", path, ["plugin:fs"], also=["read_file"])
    assert not _allows(limits, "stat_path", path, ["plugin:fs"])
    assert not _allows(limits, "undescribed", path, ["*"])
    assert _allows(limits, "stat_path", path, ["read_file", "stat_path"])


def _rule(outcome):
    assert (outcome["status"], outcome["started"]) == ("denied", False)
    return outcome["error"]["details"]["rule"]


def test_the_limit_holds_on_every_way_of_sending(api):
    agent, bot = api.agent(), api.user(params=TEXT)
    good, bad = {"text": "ok-1"}, {"text": "ok-1", "env": {"A": "b"}}
    assert bot("GET", "/v1/whoami")["params"] == TEXT
    assert bot.send(agent, params=good | {"timeout_ms": 5})["id"] == agent.serve()["id"]

    stored = bot.http.post("/v1/inputs", content=b"x").json()["id"]
    blob = bot.http.post("/v1/blobs", content=b"x").json()["sha256"]
    for fields in ({"params": bad}, {"input": True}, {"input": stored}, {"blobs": [blob]}):
        assert _rule(bot.send(agent, **{"params": good, **fields})) == "token.params"
    assert _rule(bot.send(agent, params=bad, lease="held", target={"flow_id": 1})) == "token.params"
    for action, fields in (("check_policy", {}), ("acquire_lease", {}), ("change", {"also": ["look"]})):
        assert _rule(bot.send(agent, action, **fields)) == "token.actions"

    socket = bot.socket()
    socket.send(
        json.dumps(
            {"op": "send", "ref": 1, "request": {"agent": agent.name, "action": "change", "params": bad}}
        )
    )
    assert _rule(json.loads(socket.recv(30))["outcome"]) == "token.params"

    request = {"on": agent.name, "steps": [{"action": "change", "params": {"text": "no"}}]}
    assert "only for a change.text" in bot("POST", "/v1/jobs", request, status=403)["error"]["message"]
    agent.assert_idle()
    agent.disconnect()
    (step,) = bot("POST", "/v1/dry-run", request)["agents"][0]["steps"]
    assert step["central"]["rule"] == "token.params"


def test_idle_input_is_dropped_and_a_namesakes_command_cannot_be_typed_into(api):
    agent, bot = api.agent(), api.user(params=TEXT)
    own = bot.send(agent, params={"text": "ok-1"}, input=True, input_optional=True)
    assert "input" not in agent.expect("command")
    other = api.user(name=bot.name).send(agent, input=True)
    for command, code in ((own, "policy_denied"), (other, "forbidden")):
        socket = bot.socket(f"/v1/commands/{command['id']}/streams?drive=true")
        while (found := read_frame(socket.recv(30)))[0] != Kind.REFUSED:
            pass
        assert read_refusal(found[1]).code == code


def test_a_repeated_key_is_refused(api):
    agent = api.agent()
    request = f'{{"agent":"{agent.name}","action":"change","params":{{"text":"a","t\\u0065xt":"b"}}}}'
    assert api.http.post("/v1/commands", content=request).json()["error"]["code"] == "invalid_json"
    socket = api.socket()
    socket.send(f'{{"op":"send","ref":7,"request":{request}}}')
    reply = json.loads(socket.recv(30))
    assert (reply["ref"], reply["error"]["code"]) == (7, "invalid_json")
    agent.assert_idle()


def test_a_limit_that_would_not_bite_is_refused(api):
    api.agent()
    for terms, words in (
        ({"params": {"chnage": {"text": ["a"]}}, "actions": ["change"]}, "did you mean 'change'"),
        ({"params": {"chnage": {"text": ["a"]}}, "actions": ["*"]}, "did you mean 'change'"),
        ({"params": {"change": {"txt": ["a"]}}}, "did you mean 'text'"),
        ({"params": {"change": {"text": ["../*"]}}}, "never matches"),
        ({"params": {"change": {"terminal": ["*"]}}}, "never gets a terminal"),
        ({"params": TEXT, "role": "admin"}, "would mean nothing"),
    ):
        refusal = api("POST", "/v1/tokens", {"name": "x", "role": "operator", **terms}, status=400)
        assert words in refusal["error"]["message"]


def test_a_rule_for_changes_holds_all_that_is_not_known_to_be_read_only(api):
    agent = api.agent(tier="prod")
    for action, fields in (("change", {}), ("from_a_later_plugin", {}), ("look", {"also": ["change"]})):
        assert api.send(agent, action, **fields)["status"] == "pending_approval"
    assert api.send(agent, "look", capture={"screenshot": True})["id"] == agent.serve()["id"]


def test_a_revoked_admins_join_strings_go_with_it(api):
    leaver = api.user("admin")
    theirs, other = (each("POST", "/v1/join-strings", {})["id"] for each in (leaver, api))
    assert theirs in [each["id"] for each in api("DELETE", f"/v1/tokens/{leaver.name}")["tokens"]]
    assert {theirs, other} & {each["id"] for each in api("GET", "/v1/tokens")["tokens"]} == {other}
