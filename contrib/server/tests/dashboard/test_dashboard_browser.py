"""The dashboard's main paths in Chromium, against two real nodes and real agents."""

import os
import re
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest
import trustme
from playwright.sync_api import expect, sync_playwright
from support.deployment import Deployment, free_port, until
from support.programs import require
from support.scripted import Api

SHOP = """<!doctype html><title>Kettles &lt;b&gt;</title><h1>Copper kettle</h1>
<script>document.documentElement.dataset.ran = "yes"</script>"""
HASTE = "{ const wait = setTimeout; setTimeout = (work, ms) => wait(work, ms / 4); }"  # Pages refresh sooner.
MISFITS = """[...document.querySelectorAll("html, main *:not(thead)")]
    .filter(each => each.scrollWidth > each.clientWidth + 1)
    .filter(each => each.matches("html") || !each.matches("input") && getComputedStyle(each).overflowX == "hidden")
    .map(each => each.outerHTML.slice(0, 100))"""
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream nodes { server %s; server %s; }
    server {
        listen %s ssl;
        ssl_certificate site.pem; ssl_certificate_key site.pem;
        location / { proxy_pass http://nodes; proxy_set_header Host $host; add_header Node $upstream_addr always; }
    }
}
"""


@pytest.fixture(scope="module")
def chromium():
    program = require(shutil.which("chromium"), "Chromium (apt install chromium)")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def fleet(chromium, postgres, tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("fleet")) as fleet:
        (fleet.root / "index.html").write_text(SHOP)
        handler = partial(SimpleHTTPRequestHandler, directory=fleet.root)
        with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
            threading.Thread(target=site.serve_forever, daemon=True).start()
            fleet.site = f"http://127.0.0.1:{site.server_port}"
            fleet.database, fleet.public_url = postgres.new_database(), f"https://127.0.0.1:{free_port()}"
            stores = ("--database", fleet.database, "--blobs", fleet.folder / "blobs")
            config = 'agent_lost_after = "1s"\n[[approvals]]\ncallers = ["held-*"]'
            for _ in range(2):
                node = fleet.start_server(*stores, "--public-url", fleet.public_url, config=config)
                node.url = f"http://{node.arguments[2]}"  # It has announced the public one.
            # The pages come from the first node, so its output reaches them from another.
            allowed = ("--allow", "*", "--origin", fleet.site, "--root", ".")
            servers = [part for node in fleet.servers[::-1] for part in ("--server", node.url)]
            fleet.start_agent("web-1", *allowed, *servers, labels={"role": "web"})
            yield fleet
            site.shutdown()


@pytest.fixture
def admin(fleet):
    admin = Api(fleet.login.url, fleet.login.token)
    with admin.stack:
        yield admin


@pytest.fixture(scope="module")
def tab(chromium, fleet):
    """One for all the tests, since each new one is a new process."""
    reader = {"locale": "en-GB", "timezone_id": "Asia/Tokyo", "ignore_https_errors": True}
    own = (fleet.public_url, *(node.url for node in fleet.servers))
    with chromium.new_context(base_url=fleet.login.url, **reader) as context:
        context.add_init_script(HASTE)
        tab = context.new_page()
        tab.faults = faults = []
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda entry: re.search("Policy|Trusted", entry.text) and faults.append(entry.text))
        tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        yield tab


@pytest.fixture
def page(tab):
    """Signed out. A script error, a breach of the page's policy or a request to elsewhere fails the test."""
    tab.faults.clear()
    tab.set_viewport_size({"width": 1280, "height": 720})
    yield tab
    tab.goto("about:blank")
    tab.context.set_offline(False)
    tab.context.clear_cookies()
    assert not tab.faults


def _sign_in(page, user, path="/"):
    assert page.request.post("/ui/login", form={"token": user.token}, max_redirects=0).status == 303
    assert page.goto(path).ok


def _press(page, text):
    """Reach a control with Tab alone, and press Enter."""
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.innerText.trim()") == text:
            return page.keyboard.press("Enter")
    pytest.fail(f"Tab never reaches {text!r}")


def _exec(user, script, **fields):
    body = {
        "agent": "web-1",
        "action": "exec",
        "params": {"command": script},
        "timeout_ms": 100_000,
        **fields,
    }
    return user("POST", "/v1/commands", body)


def test_sign_in_land_on_the_page_asked_for_and_sign_out(page, admin):
    page.goto("/ui/jobs")
    expect(page.get_by_label("Token")).to_be_focused()
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("does not know the token")
    page.get_by_label("Token").fill(admin.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Jobs")
    assert page.evaluate("document.cookie") == ""
    _press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_an_open_page_closes_when_its_token_is_revoked(page, admin):
    _sign_in(page, user := admin.user(), "/ui/history")
    admin("DELETE", f"/v1/tokens/{user.name}")
    expect(page.get_by_role("alert")).to_contain_text("revoked")


def test_events_follow_their_filter_live(page, admin):
    _sign_in(page, admin, "/ui/events")
    page.get_by_label("Type").fill("agent.*")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    agent = admin.agent()
    admin.send(agent)
    agent.serve()
    admin("DELETE", f"/v1/agents/{agent.name}")
    expect(page.locator("tbody tr", has_text=agent.name)).to_contain_text(["agent.offline", "agent.online"])


def test_history_follows_its_filter_live_and_keeps_the_focus(page, admin):
    first = _exec(admin, "echo first", tags=["live"])
    _sign_in(page, admin, "/ui/history")
    _press(page, "More filters")
    page.get_by_label("Tag").fill("live")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    link = page.locator(f"#command-{first['id']} .subject")
    link.focus()
    _exec(admin, "echo unrelated")
    _exec(admin, "exit 3", tags=["live"])
    expect(page.locator("tbody tr")).to_have_text([re.compile(r"Applied\s+exit 3"), re.compile("echo first")])
    expect(link).to_be_focused()
    time = page.locator("time").first
    assert f"{(int(time.get_attribute('datetime')[11:13]) + 9) % 24:02}:" in time.inner_text()


def test_output_arrives_live_and_the_keyboard_can_cancel(page, admin, fleet):
    os.mkfifo(fleet.root / "go")
    command = _exec(admin, "seq 200; read line < go; echo $line >&2; sleep 100")
    _sign_in(page, admin, f"/ui/commands/{command['id']}")
    expect(page.locator(".stdout")).to_contain_text("200")
    (fleet.root / "go").write_text("<b>later</b>\n")
    expect(page.locator(".stderr")).to_have_text("<b>later</b>")
    expect(page.locator(".stderr")).to_be_in_viewport()
    _press(page, "Cancel command")
    _press(page, "Yes, cancel it")
    expect(page.locator("h1 .status")).to_have_text("Cancelled")
    expect(page.locator(".timeline b")).to_have_text(
        ["Accepted", "Sent to the agent", "Started", "Cancelled"]
    )
    expect(page.locator("#live")).to_be_hidden()


def test_a_capture_shows_its_screenshot_data_and_inert_dom(page, admin, fleet):
    definition = {"imprint": 1, "id": "shop.item", "version": "1", "fields": {"name": "h1"}}
    parser = {"engine": "imprint", "parser_id": "shop.item", "version": "1", "output_key": "item"}
    capture = {"screenshot": True, "dom_content": True, "parsers": [{**parser, "definition": definition}]}
    body = {"agent": "web-1", "action": "navigate", "params": {"url": fleet.site}, "capture": capture}
    command = admin("POST", "/v1/commands", body)
    _sign_in(page, admin, f"/ui/commands/{command['id']}")
    expect(page.locator("#screenshot img")).to_have_js_property("naturalWidth", 1280)
    expect(page.locator("#parser-1 dd")).to_have_text("Copper kettle")
    page.locator("#dom summary").click()
    expect(page.locator("#dom pre")).to_contain_text("<h1>Copper kettle</h1>")
    assert page.locator("html").get_attribute("data-ran") is None
    with page.expect_download() as download:
        page.get_by_role("link", name="Download the DOM").click()
    assert "<h1>Copper kettle</h1>" in download.value.path().read_text()
    page.get_by_role("link", name="web-1").click()
    for text in ("Kettles <b>", "Flows", "browser-control"):
        expect(page.locator("main")).to_contain_text(text)


def test_approvals_stay_in_place_and_can_be_approved_or_rejected(page, admin, fleet):
    sender = admin.user(name="held-sender")
    withdrawn, approved = _exec(sender, "true"), _exec(sender, "touch approved")
    _sign_in(page, admin, "/ui/approvals")
    approve = page.locator(f"#command-{approved['id']}").get_by_role("button", name="Approve")
    place = approve.bounding_box()
    sender("POST", f"/v1/commands/{withdrawn['id']}/cancel")
    rejected = _exec(sender, "touch rejected")
    reject = page.locator(f"#command-{rejected['id']}").get_by_role("button", name="Reject")
    expect(reject).to_be_visible()
    expect(page.locator(f"#command-{withdrawn['id']}")).to_have_attribute("inert", "")
    assert approve.bounding_box() == place
    with page.expect_navigation():
        approve.click()
    _press(page, "Yes, approve it")
    expect(page.locator(".timeline")).to_contain_text("by admin")
    page.get_by_role("link", name="Approvals").click()
    reject.click()
    expect(page.locator("h1 .status")).to_have_text("Denied")
    assert (admin.final(approved), admin.final(rejected)) == (("applied", None), ("denied", "rejected"))
    assert (fleet.root / "approved").exists() and not (fleet.root / "rejected").exists()
    page.get_by_role("link", name="Audit").click()
    expect(page.locator("tbody tr").first).to_contain_text("command.reject")


@pytest.fixture
def sender(admin, request):
    """All that it sends is held, and is withdrawn after the test."""
    yield (user := admin.user(name=f"held-{request.node.originalname[-30:]}"))
    admin("DELETE", f"/v1/tokens/{user.name}")


def _click_slowly_twice(page, control, then_on=None):
    """A double click whose second half arrives when the first has loaded another page."""
    control.hover()
    with page.expect_navigation():
        page.mouse.down()
        page.mouse.up()
    if then_on:
        then_on.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def test_a_double_click_decides_one_request_only(page, admin, sender):
    agent = admin.agent()
    sent = [sender.send(agent) for _ in range(5)]
    first = page.locator(".held").first
    yes = page.get_by_role("button", name="Yes, approve it")

    def waiting():
        return [admin.outcome(each)["status"] == "pending_approval" for each in sent].count(True)

    _sign_in(page, admin, "/ui/approvals")
    _click_slowly_twice(page, first.get_by_role("button", name="Approve"), then_on=yes)
    page.reload()
    expect(yes).to_be_visible()
    assert waiting() == 5
    _click_slowly_twice(page, yes)
    expect(page.locator(".crumb")).to_contain_text(sent[0]["id"])
    assert waiting() == 4

    page.goto("/ui/approvals")
    first.get_by_role("button", name="Approve").dblclick()
    yes.dblclick()
    expect(page.locator(".timeline")).to_contain_text("by admin")
    assert waiting() == 3

    page.goto("/ui/approvals")
    _click_slowly_twice(page, first.get_by_role("button", name="Reject"))
    expect(page.locator("h1 .status")).to_have_text("Denied")
    assert waiting() == 2


def test_approving_says_if_the_agent_is_offline_or_the_request_is_gone(page, admin, sender):
    agent = admin.agent()
    command = sender.send(agent, queue_ms=300_000)
    job = sender("POST", "/v1/jobs", {"on": f"{agent.name},web-1", "steps": [{"action": "change"}]})
    _sign_in(page, admin, f"/ui/commands/{command['id']}/approve")
    assert not page.get_by_role("alert").count()
    agent.disconnect()
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile(f"{agent.name} is offline.*up to 5 min", re.S)
    )
    page.goto(f"/ui/jobs/{job['id']}/approve")
    expect(page.get_by_role("alert")).to_contain_text(
        re.compile(f"{agent.name} is offline.*does not wait", re.S)
    )
    sender("POST", f"/v1/jobs/{job['id']}/cancel")
    expect(page.get_by_role("alert")).to_contain_text("not waiting for approval")
    assert not page.locator("main button").count()


def test_every_held_request_is_counted_and_can_be_reached(page, admin, sender):
    agent, job = admin.agent(connected=False), {"on": "web-1", "steps": [{"action": "change"}]}
    sent = [
        f"command-{sender.send(agent)['id']}"
        if number % 25
        else f"job-{sender('POST', '/v1/jobs', job)['id']}"
        for number in range(53)
    ]
    _sign_in(page, admin, "/ui/approvals")
    expect(page.locator("#waiting")).to_have_text("53 requests waiting")
    expect(page.locator(".count")).to_have_text("53")
    listed = page.locator(".held").evaluate_all("cards => cards.map(card => card.id)")
    with page.expect_navigation():
        page.get_by_role("link", name="Newer").click()
    assert listed + page.locator(".held").evaluate_all("cards => cards.map(card => card.id)") == sent


def test_a_job_is_approved_followed_and_cancelled(page, admin):
    steps = [{"action": "ping"}, {"action": "exec", "params": {"command": "sleep 100"}}]
    admin.user(name="held-job")("POST", "/v1/jobs", {"on": "role=web", "steps": steps})
    _sign_in(page, admin, "/ui/jobs")
    page.get_by_role("link", name="ping → exec").click()
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Yes, approve it").click()
    expect(page.locator("#member-web-1 .status")).to_have_text(["Succeeded", "Running"])
    page.get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator("h1 .status")).to_have_text("Cancelled")
    expect(page.locator("#member-web-1 .why b")).to_have_text("Cancelled")
    page.get_by_role("link", name="Jobs").first.click()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"Cancelled.*1\scancelled", re.S))


def test_an_unknown_command_can_be_cancelled_and_a_late_outcome_corrects_its_job(page, admin):
    agent = admin.agent()
    job = admin("POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "change"}]})
    late = agent.expect("command")
    admin.send(agent)
    doomed = agent.expect("command")
    agent.disconnect()
    _sign_in(page, admin, f"/ui/commands/{doomed['id']}")
    expect(page.locator("#unknown")).to_contain_text("may still be running")
    page.get_by_role("button", name="Cancel command").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator("#stopping")).to_be_visible()

    page.goto(f"/ui/jobs/{job['id']}")
    expect(page.locator("h1 .status, .grid .status")).to_have_text(["Failed", "Unknown"])
    expect(page.get_by_role("button", name="Cancel job")).to_be_visible()
    assert agent.connect([late, doomed]).expect("cancel")["id"] == doomed["id"]
    agent.finish(late)
    expect(page.locator("h1 .status, .grid .status")).to_have_text(["Succeeded", "Succeeded"])
    assert not page.locator("#cancel, #doubt, .failure").count()


def test_which_agent_failed_and_why_is_one_click_from_the_front_page(page, admin):
    program = {"name": "check", "summary": "", "metadata": {}, "traits": {"exit_code": "exit_code"}}
    *well, ill = [admin.agent(connected=False, tier="grid").connect(actions=[program]) for _ in range(3)]
    steps = {"steps": [{"name": "health", "action": "check", "retries": 1, "retry_delay_ms": 0}]}
    admin(
        "POST", "/v1/jobs", {"on": "tier=grid", "on_failure": [{"name": "undo", "action": "check"}], **steps}
    )
    for agent in well:
        agent.serve(payload={"exit_code": 0, "stdout": "healthy"})
    for code in (7, 7, 0):
        ill.serve(payload={"exit_code": code, "stderr": f"<b>code {code}</b>"})
    _sign_in(page, admin)
    page.get_by_role("link", name="health").click()
    expect(page.locator(f"#member-{ill.name} .status")).to_have_text(["Failed", "Succeeded"])
    for text in (f"{ill.name} at health", "failed 2 times", "Exit code 7", "<b>code 7</b>"):
        expect(page.locator(".failure")).to_contain_text(text)
    expect(page.locator(".grid thead th")).to_have_text(["Agent", "health", "undoon failure", "Outcome"])
    expect(page.get_by_role("link", name=re.compile("^Attempt"))).to_have_count(2)
    _press(page, "Every agent's output")
    expect(page.locator(".group pre")).to_have_text(["<b>code 7</b>", "healthy"])
    expect(page.locator(".group .chip")).to_have_text([agent.name for agent in (ill, *well)])


def test_facts_are_shown_and_select(page, admin):
    agents = [
        admin.agent(connected=False, zone=zone).connect(facts={"os": "plan 9, [b]", "cpus": 4})
        for zone in "ab"
    ]
    _sign_in(page, admin, f"/ui/agents/{agents[0].name}")
    page.locator("#facts").get_by_role("link", name="plan 9").click()
    expect(page.locator("#agents td b")).to_have_text([agent.name for agent in agents])
    page.get_by_label("Selector").fill("@os=plan*,zone!=a")
    page.keyboard.press("Enter")
    expect(page.locator("#agents td b")).to_have_text([agents[1].name])


def test_history_is_searched_by_failure_text_and_a_period_in_the_readers_zone(page, admin):
    sent = [_exec(admin, script) for script in ("echo Need''le; exit 3", "echo Need''le", "exit 3")]
    for command in sent:
        admin.final(command)
    in_tokyo = datetime.fromtimestamp(admin.record(sent[0])["created_at"] // 1000, UTC) + timedelta(hours=9)
    before, after = (f"{in_tokyo + timedelta(minutes=by):%Y-%m-%dT%H:%M}" for by in (-1, 30))

    def found():
        with page.expect_navigation():
            page.get_by_role("button", name="Filter").click()
        return page.locator("tbody tr").evaluate_all("rows => rows.map(row => row.id.slice(8))")

    _sign_in(page, admin, "/ui/history?search=needle")
    page.get_by_label("Failed only").check()
    page.get_by_text("More filters").click()
    page.get_by_label("From", exact=True).fill(before)
    page.get_by_label("Until").fill(after)
    assert found() == [sent[0]["id"]]
    expect(page.get_by_label("Until")).to_have_value(after)
    page.get_by_label("From", exact=True).clear()
    page.get_by_label("Until").fill(before)
    assert found() == []


def test_a_search_that_runs_out_of_time_goes_on_by_itself(page, admin, fleet):
    agent = admin.agent()
    filler = "INSERT INTO events (type, at) SELECT 'filler', 0 FROM generate_series(1, 30000)"
    with psycopg.connect(fleet.database) as database:
        database.execute(filler)
    _sign_in(page, admin, "/ui/events?type=*.online")
    expect(page.locator("tbody tr").first).to_contain_text(agent.name)
    assert "cursor=" in page.url


def test_the_audit_trail_has_details_and_filters(page, admin):
    agent, other = admin.agent(connected=False, zone="a"), admin.user("admin")
    other("PATCH", f"/v1/agents/{agent.name}", {"labels": {"zone": None, "rack": "7"}})
    _sign_in(page, admin, f"/ui/audit?subject={agent.name}&past=hour")
    expect(page.locator("tbody b")).to_have_text(["agent.label", "agent.enroll"])
    page.get_by_label("Event").fill("agent.*")
    page.get_by_label("Actor").fill(other.name)
    page.keyboard.press("Enter")
    expect(page.locator(".detail")).to_have_text(['changes={"zone": null, "rack": "7"}'])


def test_a_file_goes_by_its_name(page, admin, fleet):
    (fleet.root / "réport 1.csv").write_text("a,b")
    body = {"agent": "web-1", "action": "send_file", "params": {"path": "réport 1.csv"}}
    _sign_in(page, admin, f"/ui/commands/{admin('POST', '/v1/commands', body)['id']}")
    with page.expect_download() as download:
        page.get_by_role("link", name="réport 1.csv").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("réport 1.csv", "a,b")


def test_live_output_stays_where_it_is_and_all_of_it_can_be_had(page, admin, fleet):
    os.mkfifo(fleet.root / "more")
    command = _exec(admin, "seq -f %0100g 800; read line < more; seq -f %0100g 801 1600; sleep 100")
    lines = [f"{number:0100}\n" for number in range(1, 1601)]
    terminal, text = page.locator(".terminal"), page.locator(".terminal pre")
    until(
        lambda: lines[799] in str(admin("GET", f"/v1/commands/{command['id']}/progress")).replace("\\n", "\n")
    )
    _sign_in(page, admin, f"/ui/commands/{command['id']}")
    terminal.evaluate("box => box.scrollTop = -2000")
    top = text.bounding_box()["y"]
    (fleet.root / "more").write_text("\n")
    expect(text).to_contain_text(lines[-1])
    assert text.bounding_box()["y"] == pytest.approx(top, abs=1)
    page.get_by_role("link", name="Show earlier").press("Enter")
    expect(terminal).to_be_focused()
    admin("POST", f"/v1/commands/{command['id']}/cancel")
    expect(page.locator("h1 .status")).to_have_text("Cancelled")
    assert text.text_content().splitlines(keepends=True) == lines


def test_every_page_fits_a_phone_cuts_no_name_and_follows_the_colour_scheme(page, admin):
    long = "w" * 120
    command = _exec(admin, f"echo {long}", tags=[long])
    agent = admin.agent(connected=False).connect(actions=[{"name": long, "summary": "", "metadata": {}}])
    admin("POST", f"/v1/agents/{agent.name}/rename", {"name": (name := "a" * 63)})
    steps = [{"action": long, "name": f"{number}{long[:60]}"} for number in range(3)]
    job = admin.user(name=f"held-{long}")("POST", "/v1/jobs", {"on": f"web-1,{name}", "steps": steps})
    admin.final(command)
    _sign_in(page, admin)
    lists = ("history?tag=" + long, "jobs", "approvals", "events?type=agent.*", "tokens", "audit")
    views = (f"jobs/{job['id']}{view}" for view in ("", "/steps/1", "/approve"))
    for path in (
        "/",
        *(f"/ui/{each}" for each in (*lists, *views, f"agents/{name}", f"commands/{command['id']}")),
    ):
        assert page.goto(path).ok
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate(MISFITS) == [], (path, width)
    admin("POST", f"/v1/jobs/{job['id']}/cancel")
    for scheme, is_light in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.search(r"\d+", colour)[0]) > 128) is is_light


def test_a_page_says_when_it_is_cut_off_and_then_catches_up(page, admin):
    _sign_in(page, admin, "/ui/history")
    page.context.set_offline(True)
    expect(page.locator("#live")).to_have_text("Reconnecting")
    command = _exec(admin, "true")
    page.context.set_offline(False)
    expect(page.locator(f"#command-{command['id']}")).to_be_visible()
    page.get_by_role("button", name="Live").click()
    expect(page.locator("#live")).to_have_text("Paused")


@pytest.fixture
def proxy(fleet, tmp_path):
    """nginx ends TLS, and deals requests to the nodes in turn."""
    program = require(
        shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx (apt install nginx-light)"
    )
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "site.pem")
    addresses = [url.partition("//")[2] for url in (*(node.url for node in fleet.servers), fleet.public_url)]
    (tmp_path / "nginx.conf").write_text(NGINX % tuple(addresses))

    def listens():
        with suppress(OSError), socket.create_connection(tuple(addresses[2].split(":"))):
            return True

    with subprocess.Popen([program, "-e", "stderr", "-p", tmp_path, "-c", "nginx.conf"]) as nginx:
        try:
            until(listens, "nginx")
            yield fleet.public_url
        finally:
            nginx.kill()


def test_a_session_behind_a_tls_proxy_holds_and_ends_on_both_nodes(page, admin, sender, proxy, fleet):
    def answers():
        both = [page.request.get(f"{proxy}/ui/jobs", headers={"Cookie": header}) for _ in range(2)]
        return {answer.headers["node"]: answer.status for answer in both}

    nodes = [node.url.partition("//")[2] for node in fleet.servers]
    command = _exec(sender, "true")
    page.goto(f"{proxy}/ui/commands/{command['id']}/approve")
    page.get_by_label("Token").fill(admin.token)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    (cookie,) = page.context.cookies()
    assert cookie["name"].startswith("__Host-") and cookie["secure"] and cookie["httpOnly"]
    header = f"{cookie['name']}={cookie['value']}"
    page.get_by_role("button", name="Yes, approve it").click()
    expect(page.locator("h1 .status")).to_have_text("Applied")
    assert answers() == dict.fromkeys(nodes, 200)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.url == f"{proxy}/" and answers() == dict.fromkeys(nodes, 401)


def test_after_a_nodes_crash_its_agents_were_last_seen_when_it_was(page, admin, fleet):
    agent, node = admin.agent(connected=False), fleet.servers[1]
    agent.api = agent.api.as_(agent.api.token, node.url)
    agent.connect()
    node.kill()
    with psycopg.connect(fleet.database) as database:  # It connected long ago, and the crash was in 2020.
        database.execute("UPDATE agents SET seen_at = 1 WHERE name = %s", [agent.name])
        database.execute("UPDATE nodes SET seen_at = 1577836800000 WHERE url LIKE %s", [f"%{node.url[-6:]}%"])
    _sign_in(page, admin, f"/?on={agent.name}")
    expect(page.locator("#agents tbody tr")).to_contain_text("Last seen 1 Jan 2020, 09:00:00")
    node.start()
