import hashlib
import json
import re
import stat

from support.deployment import free_port

ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b31m[bold]\u202e"


def without_colours(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


def test_escapes_are_shown_as_text(fleet, cli):
    cli("exec", "--on", "web-1", "--tag", "escapes", "--", "echo", ESCAPES)
    (command,) = cli("history", "--tag", "escapes", "--json").json["commands"]
    for arguments, status in [
        (("history", "--tag", "escapes"), 0),
        (("history", command["id"]), 0),
        (("exec", "--on", "role=web", "--", "echo", ESCAPES), 0),
        (("jobs", "-n", 1), 0),
        (("run", "exec", f"command=echo '{ESCAPES}'", "--on", "web-1"), 0),
        (("run", "read_file", f"path={ESCAPES}", "--on", "web-1"), 1),
    ]:
        done = cli(*arguments, status=status)
        assert "]0;owned" in done.out + done.err
        assert not set("\x1b\x07\x9b\u202e") & set(done.out + done.err)


def test_a_table_fits_80_columns_and_cuts_nothing(fleet, cli, on_terminal):
    words = ["漢字漢字漢字"] * 8 + ["[bold]", "last"]
    record = cli("exec", "--on", "web-1", "--tag", "wide", "--json", "--", "echo", *words).json
    screen = without_colours(on_terminal("history", "--tag", "wide"))
    assert max(len(re.sub("[漢字]", "xx", line)) for line in screen.splitlines()) <= 80
    assert [screen.count(text) for text in (record["id"], "漢", "[bold]", "last")] == [1, 24, 1, 1]


def test_an_export_holds_records_oldest_first_and_their_files(fleet, cli, tmp_path):
    for word in ("first", "a\\377b"):
        cli("exec", "--on", "web-1", "--tag", "export", "--", "printf", word)
    assert "Exported 2 commands" in cli("history", "export", "out", "--tag", "export").err
    first, second = map(json.loads, (tmp_path / "out/history.jsonl").read_text().splitlines())
    assert first["payload"]["stdout"] == "first"
    assert (
        tmp_path / "out" / second["files"][hashlib.sha256(b"a\xffb").hexdigest()]
    ).read_bytes() == b"a\xffb"
    assert "exists" in cli("history", "export", "out", status=2).err
    assert len(cli("history", "export", "--tag", "export", "--since", "1h").out.splitlines()) == 2
    assert cli("history", "export", "--tag", "export", "--until", "1h").out == ""


def test_agents_and_actions_are_listed(fleet, cli):
    agents = cli("agents", "--json").json["agents"]
    assert {agent["name"]: agent["online"] for agent in agents} == {
        "web-1": True,
        "web-2": True,
        "web-3": False,
    }
    assert cli("agents", "label", "web-3", "zone=b").out == "web-3: role=spare zone=b\n"
    assert re.findall(r"web-\d", cli("agents", "--on", "zone=b").out) == ["web-3"]
    assert re.search(r"^exec +console-exec ", cli("actions").out, re.MULTILINE)
    assert re.search(r"^path +string +required", cli("actions", "read_file").out, re.MULTILINE)
    assert "did you mean 'exec'" in cli("actions", "exce", status=2).err


def test_a_token_is_made_stored_forgotten_and_revoked(fleet, cli, home):
    assert re.fullmatch(r"cheetah-join\.\S+\n", cli("token", "join", "--label", "a=b", "--ttl", "1m").out)
    token = cli("token", "create", "reader", "--role", "operator", "--action", "ping", "--on", "web-1").out
    assert "actions=ping on=web-1" in cli("token", "list").out
    assert cli("logout").out == "Logged out.\n"
    assert "cheetah login" in cli("agents", status=2).err
    assert "token" in cli("login", fleet.login.url, stdin=b"wrong", status=1).err
    assert "UTF-8" in cli("login", fleet.login.url, stdin=token.encode("utf-16"), status=2).err
    assert not (home / "login.json").exists()

    assert "as reader" in cli("login", fleet.login.url, stdin=f"\ufeff{token.strip()}\r\n".encode()).out
    assert stat.S_IMODE((home / "login.json").stat().st_mode) == 0o600
    cli("run", "ping", "--on", "web-1")
    assert "central policy" in cli("exec", "--on", "web-1", "--", "true", status=255).err
    fleet.request("DELETE", "/v1/tokens/reader")
    assert "revoked" in cli("run", "ping", "--on", "web-1", status=1).err


def test_login_does_not_offer_one_servers_token_to_another(fleet, cli, monkeypatch):
    monkeypatch.setenv("CHEETAH_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("CHEETAH_TOKEN", "for-the-other-server")
    assert "Logged in" in cli("login", fleet.login.url, stdin=fleet.login.token.encode()).out
