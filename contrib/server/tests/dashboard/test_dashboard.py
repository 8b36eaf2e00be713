"""The dashboard over HTTP: sessions, what each token may see and do, and content that cannot be trusted."""

import base64
import hashlib
import html
import json
import re
import sqlite3
import ssl
import subprocess
import sys
from contextlib import closing

import httpx
import pytest
from selectolax.lexbor import LexborHTMLParser
from support.dashboard import Session
from support.deployment import Deployment
from support.routes import route_table

SERVER_TOML = """
public_url = "https://cheetah.test"

[[approvals]]
on = "guarded=yes"
"""
MARKUP = "</pre></title>\"'><img id=planted src=x onerror=alert(1)>"
HOSTILE = f"{MARKUP}\x1b[2J\u202e"
PAGES = (
    "/",
    "/ui/history",
    "/ui/jobs",
    "/ui/approvals",
    "/ui/events",
    "/ui/audit",
    "/ui/tokens",
    "/ui/parsers",
)


@pytest.fixture(scope="module")
def new_database():
    """SQLite only: the tests in Chromium cover PostgreSQL."""
    return list


def _routes(*, dashboard):
    return [
        (method, re.sub(r"{.*?}", "0" * 24, route.path))
        for route in route_table()
        for method in getattr(route, "methods", ())
        if route.path != "/healthz" and dashboard == (route.path == "/" or route.path.startswith("/ui/"))
    ]


def _let_twelve_hours_pass(deployment, kind, name):
    age = "UPDATE tokens SET expires_at = expires_at - 12 * 3600000 WHERE kind = ? AND name = ?"
    with closing(sqlite3.connect(next(deployment.home.rglob("cheetah.db")))) as database, database:
        database.execute(age, (kind, name))


def _finished(api, payload, **fields):
    """The page of a command whose payload came as a blob."""
    agent = api.agent()
    command = api.send(agent, **fields)
    agent.expect("command")
    agent.finish(command, payload_blob=agent.upload(command, json.dumps(payload).encode()), has_blobs=True)
    return f"/ui/commands/{command['id']}"


def test_starting_a_server_does_not_load_the_dashboard():
    loaded = "[name for name in sys.modules if 'jinja' in name or '_dashboard' in name]"
    check = f"import sys, cheetah_server._serving.server; print({loaded})"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "[]"


def test_the_sign_in_form_is_a_401_that_needs_no_other_file(api):
    response = api.http.get("/ui/history?status=failed")
    page = LexborHTMLParser(response.text)
    style = base64.b64encode(hashlib.sha256(page.css_first("style").text().encode()).digest()).decode()
    assert response.status_code == 401
    assert f"style-src 'sha256-{style}'" in response.headers["content-security-policy"]
    assert not page.css("script, link[rel=stylesheet]")
    assert page.css_first("[name=next]").attributes["value"] == "/ui/history?status=failed"


def test_only_a_callers_token_signs_in(api):
    session = Session(api)
    for token in ("", "wrong", "é\0", api.agent(connected=False).api.token, *session.http.cookies.values()):
        response = api.http.post("/ui/login", data={"token": token})
        assert (response.status_code, response.headers.get("set-cookie")) == (401, None)
    assert api.http.post("/ui/login", data={"token": "x" * 20_000}).status_code == 403
    foreign = api.http.post(
        "/ui/login", data={"token": api.token}, headers={"Origin": "https://evil.example"}
    )
    assert foreign.status_code == 403


def test_signing_in_leads_only_to_the_dashboard(api):
    def lands(address):
        return api.http.post("/ui/login", data={"token": f" {api.token}\n", "next": address}).headers[
            "location"
        ]

    assert lands("/ui/history?tag=a+b") == "/ui/history?tag=a+b"
    for address in (
        "//evil.example",
        "https://evil.example",
        "/\\evil.example",
        "/\t/evil.example",
        "/?\r\na: b",
    ):
        assert lands(address) == "/"


def test_the_cookie_is_confined_and_is_not_the_token(api):
    cookie = Session(api).login.headers["set-cookie"]
    assert {"HttpOnly", "SameSite=strict"} <= set(cookie.split("; "))
    assert "Secure" not in cookie.split("; ") and api.token not in cookie
    proxied = api.http.post("/ui/login", data={"token": api.token}, headers={"Host": "cheetah.test"})
    assert re.match("__Host-.*; Secure", proxied.headers["set-cookie"])
    renamed = api.http.post(
        "/ui/login", data={"token": api.token}, headers={"Origin": "https://cheetah.test"}
    )
    assert "Secure" in renamed.headers["set-cookie"].split("; ")


def test_under_tls_the_cookie_is_secure_and_a_session_runs_out(tmp_path):
    with Deployment(tmp_path) as deployment:
        url = deployment.start_server("--tls").url
        trust = ssl.create_default_context(cafile=next(deployment.home.rglob("ca.pem")))
        with httpx.Client(base_url=url, verify=trust, trust_env=False) as http:
            login = http.post("/ui/login", data={"token": deployment.login.token})
            assert re.match("__Host-.*; Secure", login.headers["set-cookie"])
            assert http.get("/").status_code == 200
            _let_twelve_hours_pass(deployment, "session", "admin")
            assert "The session has expired" in http.get("/").text


def test_a_session_opens_nothing_but_the_dashboard(api):
    session = Session(api)
    as_bearer = api.as_(*session.http.cookies.values())
    routes = _routes(dashboard=False)
    assert len(routes) > 30
    for method, path in routes:
        for http in (session.http, as_bearer.http):
            assert http.request(method, path).status_code == 401, path


def test_every_route_refuses_other_sites_and_dead_sessions(api):
    live, signed_out, revoked = Session(api), Session(api), Session(user := api.user("admin"))
    kept = dict(signed_out.http.cookies)
    assert signed_out.post("/ui/logout") == 303 and not signed_out.http.cookies
    signed_out.http.cookies.update(kept)
    api("DELETE", f"/v1/tokens/{user.name}")
    routes = _routes(dashboard=True)
    assert len(routes) > 20
    for method, path in routes:
        for session, headers, expected in (
            (signed_out, {}, 401),
            (revoked, {}, 401),
            (live, {"Origin": "http://127.0.0.1:1"}, 403),
            (live, {"Host": "evil.example"}, 403),
        ):
            response = session.http.request(method, path, data={"csrf": session.csrf}, headers=headers)
            assert response.status_code == expected, (method, path, headers)


def test_a_session_ends_when_its_token_expires(api, shared):
    session = Session(user := api.user(ttl_ms=3_600_000))
    _let_twelve_hours_pass(shared, "caller", user.name)
    assert session.status("/") == 401
    assert "The token has expired" in session.http.get("/").text


def test_every_change_needs_the_sessions_own_csrf_token(api):
    session, other = Session(api), Session(api)
    changes = [path for method, path in _routes(dashboard=True) if method == "POST" and path != "/ui/login"]
    assert len(changes) >= 7
    for path in changes:
        for form in ({}, {"csrf": other.csrf}, {"csrf": "é"}):
            assert session.http.post(path, data=form).status_code == 403, path
        assert session.post(path) in (303, 404)


def test_pages_allow_nothing_inline_or_from_elsewhere(api):
    session = Session(api)
    for path in (*PAGES, "/ui/no-such-page"):
        headers = session.http.get(path).headers
        policy = dict(part.split(" ", 1) for part in headers["content-security-policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'", "'script'"}
        assert headers["cache-control"] == "no-store"


def test_roles_and_scopes_hold(api):
    guarded, other = api.agent(guarded="yes"), api.agent(team="other")
    sender, viewer, scoped = api.user(), Session(api.user("viewer")), Session(api.user(on="team=other"))
    command = sender.send(guarded, params={"text": "held-text"})
    job = sender("POST", "/v1/jobs", {"on": guarded.name, "steps": [{"action": "change"}]})
    own = Session(sender)
    for path in (f"/ui/commands/{command['id']}", f"/ui/jobs/{job['id']}"):
        assert not viewer.page(path).css("main form")
        assert [viewer.post(f"{path}/{verb}") for verb in ("approve", "reject", "cancel")] == [403] * 3
        assert "someone else has to approve it" in own.text(path) and own.post(f"{path}/approve") == 403
        assert (scoped.status(path), scoped.post(f"{path}/cancel"), scoped.post(f"{path}/approve")) == (
            404,
            404,
            403,
        )
    assert (
        api.outcome(command)["status"] == api("GET", f"/v1/jobs/{job['id']}")["status"] == "pending_approval"
    )
    assert other.name in scoped.text("/") and scoped.status(f"/ui/agents/{guarded.name}") == 404
    for path in PAGES[:4]:
        assert guarded.name in viewer.text(path) and guarded.name not in scoped.text(path)
    assert viewer.page("/").css(".count") and not scoped.page("/").css(".count")
    assert {each.status(path) for each in (viewer, own) for path in ("/ui/audit", "/ui/tokens")} == {403}
    assert (
        scoped.status(f"/ui/jobs/{job['id']}/steps/1")
        == scoped.status(f"/ui/jobs/{job['id']}/approve")
        == 404
    )
    assert job["id"] in Session(api).text("/ui/audit")


def test_a_sensitive_command_is_for_its_caller_and_looking_does_not_erase_it(api):
    sender = api.user()
    agent = api.agent()
    command = sender.send(agent, params={"text": "private-param"}, sensitive=True)
    agent.expect("command")
    agent.say("progress", id=command["id"], seq=0, event={"stream": "stdout", "text": "private-output"})
    blob = agent.upload(command, b"private-file")
    capture = {"screenshot": "AAAA", "dom_content": "private-dom"}
    agent.finish(command, payload={"text": "private-result", "_capture": capture}, has_blobs=True)
    path, admin, own = f"/ui/commands/{command['id']}", Session(api), Session(sender)
    for address in (path, f"{path}/record", "/ui/history", f"/ui/agents/{agent.name}"):
        assert "private-" not in admin.http.get(address).text
    assert "private-result" in own.http.get(f"{path}/record").text
    for part in (
        "screenshot",
        "dom",
        f"blobs/{blob['sha256']}",
        "output",
        "output?lane=progress",
        "streams/stdout",
    ):
        assert (admin.status(f"{path}/{part}"), own.status(f"{path}/{part}")) == (403, 200)
    assert len(set(re.findall("private-(param|output|result|dom)", own.text(path)))) == 4
    sender("POST", f"/v1/commands/{command['id']}/received", with_blobs=True)
    assert "private-" not in own.text(path) and blob["sha256"] in own.text(path)


def test_what_agents_and_callers_write_is_shown_as_text(api):
    plugins = {"plugins": [{"name": HOSTILE, "distribution": "x", "version": "1"}]}
    agent = api.agent(connected=False, guarded="yes")
    agent.connect(capabilities=plugins, platform=HOSTILE, facts={"os": HOSTILE})
    agent.say("state", targets={"tab_id": [{"title": HOSTILE, "url": "javascript:alert(1)"}], HOSTILE: [{}]})
    step = {"action": "change", "params": {"text": HOSTILE}}
    sender = api.user()
    held = [sender.send(agent, **step, tags=[MARKUP]) for _ in range(2)]
    job = sender("POST", "/v1/jobs", {"on": agent.name, "steps": [step], "tags": [MARKUP]})
    api("POST", f"/v1/commands/{held[0]['id']}/approve")
    agent.expect("command")
    agent.say("progress", id=held[0]["id"], seq=0, event={"stream": "stderr", "text": HOSTILE})
    parsers = {HOSTILE: {"success": True, "data": [{HOSTILE: HOSTILE}]}}
    payload = {HOSTILE: HOSTILE, "_capture": {"url": HOSTILE, "dom_content": HOSTILE, "parsers": parsers}}
    agent.finish(held[0], "failed", error={"code": MARKUP, "message": HOSTILE}, payload=payload)
    named = {"action": "change", "name": MARKUP}
    failed = api("POST", "/v1/jobs", {"on": (other := api.agent()).name, "steps": [named]})
    other.serve("failed", error={"code": MARKUP, "message": HOSTILE}, payload={"stdout": HOSTILE})
    api("GET", f"/v1/jobs/{failed['id']}", since=10**9, wait_ms=30_000)
    session = Session(api)
    for path in (
        *PAGES[:4],
        *(f"/ui/commands/{command['id']}" for command in held),
        f"/ui/agents/{agent.name}",
        f"/ui/jobs/{job['id']}",
        f"/ui/jobs/{job['id']}/approve",
        f"/ui/commands/{held[0]['id']}/output?lane=progress",
        *(f"/ui/jobs/{failed['id']}{view}" for view in ("", "/steps/1")),
        httpx.URL("/ui/history", params={"search": HOSTILE}),
        httpx.URL("/", params={"on": HOSTILE}),
    ):
        source = session.http.get(path).text
        assert not LexborHTMLParser(source).css("#planted, [href^=javascript]"), path
        assert "<img id=planted src=x" in html.unescape(source), path
        assert "\x1b" not in source and "\u202e" not in source, path


def test_a_capture_is_never_served_as_a_page(api):
    script = "<script>alert(1)</script>"
    path = _finished(
        api, {"_capture": {"dom_content": script, "screenshot": base64.b64encode(script.encode()).decode()}}
    )
    session = Session(api)
    for part, media_type in (
        ("dom", "text/plain"),
        ("screenshot", "image/png"),
        ("record", "application/json"),
    ):
        response = session.http.get(f"{path}/{part}")
        assert script in response.text and response.headers["content-type"].startswith(media_type)
        assert response.headers["x-content-type-options"] == "nosniff"
        assert response.headers["content-security-policy"].endswith("; sandbox")
        assert part == "screenshot" or response.headers["content-disposition"].startswith("attachment")


@pytest.mark.parametrize("odd", [7, "text", [None, [1]], {"a": None, "b": {"details": 1}}])
def test_targets_and_results_of_any_shape_are_shown(api, odd):
    agent = api.agent()
    agent.say("state", targets={"flow_id": [{"created_at": odd}, {"created_at": 10**30}]})
    command = api.send(agent, params={"argv": odd})
    agent.expect("command")
    agent.say("progress", id=command["id"], seq=0, event={"stream": odd, "text": odd})
    agent.say("progress", id=command["id"], seq=100, event={"stream": "stdout", "base64": odd})
    capture = dict.fromkeys(("screenshot", "dom_content", "parsers", "capture_errors", "url"), odd)
    agent.finish(command, payload={"stdout": odd, "_capture": capture})
    session = Session(api)
    for path in ("/", "/ui/history", f"/ui/agents/{agent.name}", f"/ui/commands/{command['id']}"):
        assert agent.name in session.text(path)


def test_a_large_result_makes_a_small_page_that_says_what_it_left_out(api):
    session = Session(api)
    payload = {"text": "<" * 3_000_000, "rows": [{"cells": list(range(200))}] * 1000}
    path = _finished(api, payload)
    page = session.http.get(path).text
    assert len(page) < 300_000 and "2,996,000 more characters not shown" in page
    assert session.http.get(f"{path}/record").json()["payload"] == payload
    for payload in ({"text": "x" * 34_000_000}, {"rows": [0] * 1_100_000}):
        path = _finished(api, payload)
        assert "too large to show" in session.text(path) and session.status(f"{path}/screenshot") == 413


def _read_on(session, address, link):
    """The output on each page, from one on through the links that match."""
    while address:
        page = session.page(address)
        yield "".join(span.text() for span in page.css(".terminal span"))
        address = (found := page.css_first(link)) and found.attributes["href"]


@pytest.mark.parametrize(("events", "size"), [(2000, 10), (8, 100_000)])
def test_long_progress_shows_its_end_and_leads_to_the_rest(api, events, size):
    agent = api.agent()
    command = api.send(agent)
    agent.expect("command")
    lines = [f"{number}\n".rjust(size, ".") for number in range(events)]
    for number, line in enumerate(lines):
        agent.say("progress", id=command["id"], seq=number * size, event={"stream": "stdout", "text": line})
    agent.finish(command)
    session, path = Session(api), f"/ui/commands/{command['id']}"
    backwards = list(_read_on(session, path, ".gap"))
    forwards = list(_read_on(session, f"{path}/output?lane=progress", "[rel=next]"))
    assert len(backwards) > 2 and len(forwards) > 2
    assert "".join(reversed(backwards)) == "".join(forwards) == "".join(lines)


def test_whole_output_is_read_either_way_with_no_character_cut_and_no_secret_shown(api, shared):
    shared.start_agent("printer", "--allow", "exec", "--server", api.url)
    line = "€𝄞é" * 45 + " https://a.test/?token=hunter2\r\n"
    (shared.root / "printed").write_bytes(line.encode() * 1500)
    body = {"agent": "printer", "action": "exec", "params": {"command": "cat printed"}}
    command = api("POST", "/v1/commands", body)
    assert api.final(command) == ("applied", None)
    path, expected = f"/ui/commands/{command['id']}", line.replace("\r", "") * 1500
    for session, secret in ((Session(api), "hunter2"), (Session(api.user("viewer")), "*******")):
        backwards = list(_read_on(session, path, ".gap"))
        forwards = list(_read_on(session, f"{path}/output", "[rel=next]"))
        assert len(backwards) > 2 and len(forwards) > 2
        is_whole = "".join(reversed(backwards)) == "".join(forwards) == expected.replace("hunter2", secret)
        assert is_whole
        assert session.http.get(f"{path}/streams/stdout").text.count(secret) == 1500


def test_a_files_name_is_an_agents_text_and_its_digest_is_not_for_a_viewer(api):
    agent = api.agent()
    command = api.send(agent)
    agent.expect("command")
    blob = agent.upload(command, b"content")
    agent.finish(command, payload={"files": [{"path": '/a/"\r\n<i>\u202e.txt', **blob}]}, has_blobs=True)
    path, session = f"/ui/commands/{command['id']}", Session(api)
    link = session.page(path).css_first("#files a")
    header = session.http.get(link.attributes["href"]).headers["content-disposition"]
    assert header == "attachment; filename*=UTF-8''%22%5Cr%5Cn%3Ci%3E%5Cu202e.txt" and not link.css("i")
    seen = Session(api.user("viewer")).page(path).css_first("#files")
    assert not seen.css("a") and blob["sha256"][:16] not in seen.html


def test_tokens_and_parsers_are_listed(api):
    user = api.user(actions=["look"], on="team=a")
    api("POST", "/v1/parsers", {"engine": "imprint", "parser_id": "shop", "version": "7", "definition": {}})
    session = Session(api)
    newest = session.page("/ui/tokens").css_first("tbody tr").text()
    assert all(part in newest for part in (user.name, "on=team=a", 'actions=["look"]'))
    assert user.token not in session.http.get("/ui/tokens").text
    assert session.page("/ui/parsers").css_first("tbody tr").text().split()[:3] == ["shop", "7", "imprint"]


def test_a_long_request_is_approved_only_where_all_of_it_shows(api):
    text = "x" * 100_000 + "; the-end"
    command = api.user().send(api.agent(guarded="yes"), params={"text": text, "password": "hunter2"})
    session = Session(api)
    assert not session.page("/ui/approvals").css_first(f"#command-{command['id']}").css("form")
    approval = session.page(f"/ui/commands/{command['id']}").css_first("#approval")
    assert text in approval.text() and "hunter2" not in approval.text() and approval.css("form")


def test_an_approver_sees_a_job_as_it_is_filled_in_for_each_agent(api):
    agents = [api.agent(guarded="yes", port=port, fleet="filled") for port in ("81", "82")]
    params = {"text": "port {{ agent.labels.port }}", "password": "hunter2"}
    steps = {"steps": [{"action": "look"}], "on_failure": [{"action": "change", "params": params}]}
    job = api.user()("POST", "/v1/jobs", {"on": "fleet=filled", "vars": {}, **steps})
    session = Session(api)
    for path in ("/ui/approvals", f"/ui/jobs/{job['id']}", f"/ui/jobs/{job['id']}/approve"):
        text = session.text(path)
        assert f'on_failure 1 on {agents[1].name}{{"text": "port 82"' in text and "hunter2" not in text


def test_a_jobs_grid_links_to_an_agent_by_its_present_name(api):
    agent = api.agent(connected=False)
    job = api("POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "look"}]})
    api("POST", f"/v1/agents/{agent.name}/rename", {"name": "called-anew"})
    row = Session(api).page(f"/ui/jobs/{job['id']}").css_first("th[scope=row]")
    assert row.css_first("a").attributes["href"] == "/ui/agents/called-anew"
    assert row.text() == f"called-anew was {agent.name}"


def test_a_decision_that_is_sent_twice_is_made_once(api):
    agent, sender, session, other = api.agent(guarded="yes"), api.user(), Session(api), Session(api.user())
    for verb, opposite in (("approve", "reject"), ("reject", "approve")):
        job = sender("POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "change"}]})
        for path in (f"/ui/commands/{sender.send(agent)['id']}", f"/ui/jobs/{job['id']}"):
            assert [session.post(f"{path}/{each}") for each in (verb, verb, opposite)] == [303, 303, 409]
            assert other.post(f"{path}/approve") == 409


def test_history_pages_through_a_filter_and_names_bad_input(api):
    agent = api.agent(connected=False)
    sent = [f"command-{api.send(agent, tags=['a b&c'])['id']}" for _ in range(55)]
    session = Session(api)
    first = session.page("/ui/history?agent=&tag=+a+b%26c+&status=expired&past=hour")
    second = session.page(first.css_first("[rel=next]").attributes["href"])
    assert [row.id for page in (first, second) for row in page.css("tbody tr")] == sent[::-1]
    assert not second.css("[rel=next]")
    assert "status" in session.page("/ui/history?status=done", 400).css_first("main").text().lower()
    for period in ("since=soon", "since=2030-01-02T00:00&until=2030-01-01T00:00"):
        assert session.status(f"/ui/history?{period}") == session.status(f"/ui/audit?{period}") == 400
    assert session.status("/ui/history?since=0001-01-01T00:00%2B14:00&until=9999-12-31T23:59-12:00") == 200
    assert f"did you mean '{agent.name}'" in session.text(f"/?on={agent.name}x")
    assert [session.status(f"/ui/{kind}/%00") for kind in ("agents", "commands", "jobs", "static")] == [
        404
    ] * 4


def test_events_are_filtered_paged_and_scoped_and_a_plugins_are_only_text(api):
    agent, session = api.agent(), Session(api)
    command = api.send(agent)
    agent.serve(exit_code=3)
    posing = {"id": command["id"], "status": "applied", "caller": "admin", HOSTILE: HOSTILE}
    emitted = [{"seq": seq, "type": "note.left", "at": 0, "data": posing} for seq in range(60)]
    agent.say("events", origin="a", now=0, events=emitted)
    agent.expect("events_ack")

    newest = session.page(f"/ui/events?agent={agent.name}")
    assert len(newest.css("tbody tr")) == 50
    assert not newest.css("#planted, tbody .status, a[href*='/ui/commands/']")
    text = newest.css_first("tbody").text()
    assert "<img id=planted" in text and not {"\x1b", "\u202e"} & set(text)
    older = session.page(newest.css_first("[rel=next]").attributes["href"])
    assert [each.text() for each in older.css("tbody b")] == [
        *["note.left"] * 10,
        "command.ended",
        "agent.online",
    ]
    (ended,) = session.page(f"/ui/events?agent={agent.name}&type=job.*,+*.ended").css("tbody tr")
    assert ended.css(f"a[href='/ui/commands/{command['id']}']") and "exit 3" in ended.text()
    assert "No events match" in Session(api.user(on="zone=nowhere")).text("/ui/events?type=note.*")
    assert session.status("/ui/events?type=%3Cb%3E") == 400
