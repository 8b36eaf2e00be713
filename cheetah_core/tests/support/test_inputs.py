"""What people type and save: settings, join strings, origins and durations. And what is masked."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cheetah_core import (
    ActionError,
    AgentConfig,
    ConfigError,
    Credential,
    Origins,
    Params,
    PolicyDenied,
    Secret,
)
from cheetah_core.protocol import FINAL, MASK, TRANSITIONS, decode, encode, mask_params, sources, take_frame
from cheetah_core.support import duration_ms, printable

TOML = 'workdir = "app"\n[policy]\nallow = ["exec"]\nroots = ["/srv/café"]\n'


@pytest.mark.parametrize("saved", [TOML, "\ufeff" + TOML, TOML.replace("\n", "\r\n"), TOML.rstrip()])
def test_a_settings_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (path := tmp_path / "agent.toml").write_bytes(saved.encode())
    config = AgentConfig.load(path)
    assert (config.workdir, config.policy.allow, str(config.policy.roots[0])) == (
        tmp_path / "app",
        ["exec"],
        "/srv/café",
    )


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (b"[policy]\nalow = []", "unknown key 'policy.alow'; did you mean 'allow'"),
        (b"allow = []", "unknown key 'allow'; did you mean 'policy.allow'"),
        (b"[polcy]", "did you mean 'policy'"),
        (b"[policy]\nallow = 'exec'", "policy.allow: Input should be a valid list"),
        (b"[policy]\nroots = ['']", "policy.roots.0: a path cannot be empty"),
        (b"[policy]\norigins = ['example.com']", "write a scheme and host"),
        (b"[policy]\norigins = ['https://example.com/shop']", "no path"),
        (b"[policy\n", "line 1"),
        ("name =\u00a0'a'".encode(), "NO-BREAK SPACE"),
        (b"params = {\n  a = 1\n}", "put it on one line"),
        (b"params = { a = 1, # first\r\n  b = 2 }", "put it on one line"),
        (b"params = { a = 1\n}", "put it on one line"),
        ("name = \u201ca\u201d".encode(), "LEFT DOUBLE QUOTATION MARK"),
        (TOML.encode("utf-16"), "not UTF-8"),
        (TOML.encode("cp1252"), "not UTF-8"),
        (b"a = " + b"[" * 100_000, "nested too deeply"),
        (b"#" * 2_000_000, "at most"),
    ],
    ids=range(17),
)
def test_a_bad_settings_file_is_refused_with_the_file_and_the_cause(tmp_path, saved, complaint):
    (path := tmp_path / "agent.toml").write_bytes(saved)
    with pytest.raises(ConfigError) as refusal:
        AgentConfig.load(path)
    assert str(refusal.value).startswith(str(path))
    assert complaint in str(refusal.value)


def test_a_join_string_survives_wrapping_and_anything_else_is_refused():
    credential = Credential("https://example.com:8470", "chj_secret." + "a" * 64)
    text = credential.to_join_string()
    assert Credential.from_join_string(f"  {text[:50]}\r\n{text[50:]}\n") == credential
    assert "secret" not in repr(credential)
    for damaged in ("", text[:20], text[:-5], credential.token, "cheetah-join.é.x"):
        with pytest.raises(ConfigError):
            Credential.from_join_string(damaged)


def test_a_token_is_never_sent_in_the_clear():
    with pytest.raises(ConfigError, match="unencrypted"):
        Credential("http://example.com", "token")


async def _resolver(host, port):
    return {"rebound.example.com": ["93.184.216.34", "169.254.169.254"], "intranet": ["10.0.0.5"]}.get(
        host, ["93.184.216.34"]
    )


@pytest.mark.parametrize(
    ("pattern", "url", "allowed"),
    [
        ("https://example.com", "https://EXAMPLE.com:443/a?b", True),
        ("https://example.com", "http://example.com/", False),
        ("https://example.com", "https://example.com:8443/", False),
        ("https://example.com", "https://example.com@evil.test/", False),
        ("https://*.example.com", "https://a.b.example.com/", True),
        ("https://*.example.com", "https://example.com/", False),
        ("https://*.example.com", "https://badexample.com/", False),
        ("https://*.example.com", "https://rebound.example.com/", False),
        ("https://bücher.example", "https://xn--bcher-kva.example/", True),
        ("http://127.0.0.1:*", "http://127.0.0.1:9/", True),
        ("http://intranet", "http://intranet/", True),
        ("any", "http://intranet/", True),
        ("*", "https://example.org/", True),
        *(
            ("*", f"http://{host}/", False)
            for host in (
                *("intranet", "localhost", "a.localhost.", "127.1", "2130706433", "0x7f.0.0.1", "0.0.0.0"),
                *(
                    "169.254.169.254",
                    "100.64.0.1",
                    "[::1]",
                    "[::ffff:10.0.0.1]",
                    "[64:ff9b::a00:1]",
                    "[fd00::1]",
                ),
            )
        ),
    ],
)
async def test_origins_cover_what_they_say_and_wildcards_only_public_addresses(pattern, url, allowed):
    origins = Origins([pattern], _resolver)
    if allowed:
        assert await origins.resolve(url)
    else:
        with pytest.raises(PolicyDenied, match=r"policy\.origins"):
            await origins.resolve(url)


@pytest.mark.parametrize(
    "url", ["file:///etc/passwd", "example.com", "http://", "http://a:b/", "http://a.test\\@b.test/"]
)
def test_a_url_that_is_not_plainly_http_is_invalid(url):
    with pytest.raises(ActionError) as refusal:
        Origins(["any"]).check(url)
    assert refusal.value.code == "invalid_url"


class Login(Params):
    user: str
    password: Secret[str]


class Deploy(Params):
    logins: list[Login] = []
    keys: dict[str, Secret[str]] = {}
    token: Secret[str] | None = None
    free: dict = {}
    url: str = ""


def test_secrets_are_masked_at_any_depth_and_so_is_whatever_is_not_declared():
    descriptor = {"schema": Deploy.model_json_schema()}
    params = {
        "logins": [{"user": "a", "password": "s", "extra": "s"}],
        "keys": {"k": "s"},
        "token": "s",
        "free": {"a": [1]},
        "url": "https://u:s@example.com/a@b",
        "stray": "s",
    }
    assert mask_params(params, descriptor) == {
        "logins": [{"user": "a", "password": MASK, "extra": MASK}],
        "keys": {"k": MASK},
        "token": MASK,
        "free": {"a": [1]},
        "url": f"https://{MASK}@example.com/a@b",
        "stray": MASK,
    }
    for unusable in (None, {"schema": None}, {"schema": {"$ref": "#"}}, {"schema": {"properties": 3}}):
        assert mask_params({"free": 1}, unusable) == {"free": MASK}


def test_a_secret_behind_an_anchor_is_masked():
    schema = {
        "properties": {"key": {"$ref": "#key"}},
        "$defs": {"key": {"$anchor": "key", "writeOnly": True}},
    }
    assert mask_params({"key": "hunter2"}, {"schema": schema}) == {"key": MASK}


def test_a_secret_in_the_wrong_shape_is_masked_too():
    descriptor = {"schema": Deploy.model_json_schema()}
    assert "hunter2" not in json.dumps(
        mask_params({"logins": {"password": "hunter2"}, "keys": ["hunter2"]}, descriptor)
    )


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(VALUES, min_size=1))
def test_any_json_survives_a_frame(values):
    assert [decode(line) for line in take_frame([encode(value) for value in values]).split(b"\n")] == values


def test_a_frame_holds_what_fits_in_a_mebibyte():
    messages = [b"x" * 400_000] * 3
    assert (len(take_frame(messages)), len(messages)) == (800_001, 1)


def test_only_unknown_can_follow_a_final_status_and_nothing_sent_goes_back_to_approval():
    assert FINAL & TRANSITIONS.keys() == {"unknown"}
    assert sources("pending_approval") == []
    assert sources("applied") == ["sent", "running", "unknown"]


def test_durations_need_a_unit():
    assert [duration_ms(text) for text in ("500ms", "1.5s", "1h30m", "7d")] == [
        500,
        1500,
        5_400_000,
        604_800_000,
    ]
    for text in ("5", "", "0s", "-1s", "1w", "1e3s"):
        with pytest.raises(ValueError, match=r"duration|between"):
            duration_ms(text)


def test_text_for_a_terminal_cannot_steer_it():
    assert printable("é\x1b[31m\r\n\x9b\u202e") == r"é\x1b[31m\r\n\x9b\u202e"
