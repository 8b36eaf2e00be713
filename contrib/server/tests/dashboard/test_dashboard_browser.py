"""The dashboard's main paths in Chromium, against a real server and real agents."""

import os
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright
from support.deployment import Deployment
from support.programs import require
from support.scripted import Api

SHOP = """<!doctype html><title>Kettles &lt;b&gt;</title><h1>Copper kettle</h1>
<script>document.documentElement.dataset.ran = "yes"</script>"""
HASTE = "{ const wait = setTimeout; setTimeout = (work, ms) => wait(work, ms / 4); }"  # Pages refresh sooner.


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
            fleet.start_server(
                "--database", postgres.new_database(), config='[[approvals]]\ncallers = ["held-*"]'
            )
            fleet.start_agent("web-1", "--allow", "*", "--origin", fleet.site, labels={"role": "web"})
            yield fleet
            site.shutdown()


@pytest.fixture
def admin(fleet):
    admin = Api(fleet.login.url, fleet.login.token)
    with admin.stack:
        yield admin


@pytest.fixture
def page(chromium, admin):
    """Signed out. A script error, a breach of the page's policy or a request to elsewhere fails the test."""
    faults = []
    with chromium.new_context(base_url=admin.url, locale="en-GB", timezone_id="Asia/Tokyo") as context:
        context.add_init_script(HASTE)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda entry: re.search("Policy|Trusted", entry.text) and faults.append(entry.text)
        )
        page.on("request", lambda request: request.url.startswith(admin.url) or faults.append(request.url))
        yield page
    assert not faults


def _sign_in(page, user, path="/"):
    page.goto(path)
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type(user.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()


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
    expect(page.locator("#member-web-1 .chip")).to_have_text(["1. ping", "2. exec"])
    page.get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Yes, cancel it").click()
    expect(page.locator("h1 .status")).to_have_text("Cancelled")


def test_every_page_fits_a_phone_and_follows_the_colour_scheme(page, admin):
    long = "w" * 120
    command = _exec(admin, f"echo {long}", tags=[long])
    job = admin.user(name=f"held-{long}")("POST", "/v1/jobs", {"on": "web-1", "steps": [{"action": long}]})
    admin.final(command)
    page.set_viewport_size({"width": 360, "height": 700})
    _sign_in(page, admin)
    details = ("agents/web-1", f"commands/{command['id']}", f"jobs/{job['id']}")
    for path in ("/", *(f"/ui/{name}" for name in ("history", "jobs", "approvals", "audit", *details))):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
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
