"""The person's own browser: what they share, what they can stop, and what happens when it goes."""

import base64
import json
import os
import signal
import threading
import time
import zlib
from functools import partial

import pytest
from support.deployment import until

from cheetah_browser_control._drivers.extension.page import ExtensionPage
from cheetah_sdk import page_token

NEVER = {"selector": "#never", "timeout_ms": 10_000}


def stop_worker(person):
    (worker,) = [name for name, url in person.targets("service_worker").items() if person.extension in url]
    person.ask("Target.closeTarget", targetId=worker)


def status(agent):
    return agent.do("list_tabs", target={})["extension"]


def own_tabs(agent):
    """Earlier tests' cooperative pages may still be listed too, and go at any moment."""
    return [tab for tab in agent.tabs() if tab["driver"] == "extension"]


def link_of(agent):
    return agent.harness._composition.targets["tab_id"].driver._browser


@pytest.fixture(scope="module", autouse=True)
def idle(new_desk, sites):
    """A browser that is left alone while the other tests run, so that the last need not sit out its wait."""
    desk = new_desk()
    with desk.open_agent() as agent, desk.open_person() as person:
        until(lambda: status(agent) == "connected", "the extension to connect")
        tab_id = agent.do("navigate", url=sites[0].serve("<p>kept</p>"))["tab_id"]
        yield agent, person, tab_id, link_of(agent), time.monotonic()


def test_a_tab_is_invisible_until_it_is_shared_and_again_after(chrome, person, site):
    url = site.serve("<title>&lt;b>Diary</title><p>private</p>")
    tab = person.open(url, newWindow=True)
    known = {each["id"] for each in chrome.tabs()}
    assert url not in str([chrome.tabs(), chrome.do("get_state"), chrome.harness.targets])
    for guess in set(range(1, max(known) + 3)) - known:
        assert chrome.run("get_text", target={"tab_id": guess}).code == "target_not_found"

    person.press("#share")
    chrome.aim(url)
    assert chrome.text() == "private"
    with person.popup() as popup:
        assert popup("document.querySelector('#work li').innerText").split()[1:] == [
            "get_text",
            site.origin.removeprefix("http://"),
            "done",
        ]
    person.sees("<b>Diary")

    waiting = chrome.begin("wait_for_element", **NEVER)
    person.press("#tabs li:last-child button")
    assert waiting().code == "tab_unshared"
    assert chrome.run("get_text").code == "target_not_found"
    assert url not in str(chrome.tabs())
    assert tab in person.targets()


def test_a_site_out_of_policy_cannot_be_shared(chrome, person, unlisted_site):
    person.open(unlisted_site.serve("secret"), newWindow=True)
    person.press("#share")
    person.sees("policy does not allow this site")
    assert [tab["worker"] for tab in own_tabs(chrome)] == [True]


def test_pause_stops_a_running_command_and_revokes_leases(chrome, person, share):
    (worker,) = [{"tab_id": tab["id"]} for tab in chrome.tabs() if tab["worker"]]
    share("<p>mine</p>")
    token = chrome.do("acquire_lease", target=worker)["token"]
    waiting = chrome.begin("wait_for_element", **NEVER)
    person.press("#pause")
    try:
        stopped = waiting()
        assert (stopped.code, "paused" in stopped.error.message) == ("lease_lost", True)
        assert chrome.run("renew_lease", token=token, target={}).code == "lease_lost"
        assert (status(chrome), [tab for tab in chrome.tabs() if tab["driver"] != "page"]) == ("paused", [])
        for action, target in [("get_text", None), ("get_text", {}), ("create_tab", {})]:
            assert chrome.run(action, target=target).code == "paused"
        person.sees("Paused", badge="II")
    finally:
        person.press("#pause")
        until(lambda: status(chrome) == "connected", "the agent to hear of the resume")
    assert chrome.do("get_page_info", target={})["tab_id"] == worker["tab_id"]
    assert chrome.text() == "mine"


def test_pause_stops_a_download_and_leaves_nothing_of_it(chrome, person, site, eventually):
    hung_up = threading.Event()

    def endless(request):
        request.reply(b"x" * 5000, Content_Type="application/zip", Content_Length=10**9)
        request.rfile.read(1)
        hung_up.set()

    tabs = person.targets()
    waiting = chrome.begin("download_files", url=site.serve(endless, "/endless.zip"))
    eventually(lambda: list(person.downloads.glob("*.crdownload")))
    person.press("#pause")
    try:
        assert (waiting().code, hung_up.wait(10)) == ("lease_lost", True)
        eventually(lambda: not list(person.downloads.glob("*.crdownload")) and person.targets() == tabs)
    finally:
        person.press("#pause")
        until(lambda: status(chrome) == "connected", "the agent to hear of the resume")
        eventually(lambda: status(chrome) == "connected")


def test_a_tab_that_is_closed_in_mid_command_fails_it(chrome, person, share):
    tab = share("<p>x</p>")
    waiting = chrome.begin("wait_for_element", **NEVER)
    person.close(tab)
    assert waiting().code == "tab_closed"


def test_a_click_that_its_tab_never_acknowledged_is_unknown(chrome, person, share, site, eventually):
    held = site.serve(lambda _: site.closing.wait(), "/held")
    hold = f"const get = new XMLHttpRequest(); get.open(`GET`, `{held}`, false); get.send()"
    tab = share(f"<p onmousedown='{hold}'>x</p>")
    clicking = chrome.begin("click", selector="p")
    eventually(lambda: ("GET", "/held") in site.requests)
    person.close(tab)
    assert (clicking().status, clicking().code) == ("unknown", "tab_closed")


def test_a_tab_that_goes_to_a_browser_page_in_mid_command_fails_it(chrome, person, share, monkeypatch):
    # With no rest between looks, one falls after Chrome's first refusal and before its detachment.
    monkeypatch.setattr("cheetah_browser_control._actions.reading.POLL_S", 0)
    tab = share("<p>x</p>")
    waiting = chrome.begin("wait_for_element", **NEVER)
    person.on(tab, "Page.navigate", url="chrome://version")
    assert waiting().code == "tab_navigated_away"


def test_a_shared_tab_is_held_to_policy_only_while_it_is_driven(
    chrome, person, share, site, unlisted_site, eventually, monkeypatch
):
    away = unlisted_site.serve("secret", "/left")
    tab = share(f"<a href={away}>go</a>")
    assert unlisted_site.origin in chrome.do("click", selector="a")["blocked"][0]
    assert ("GET", "/left") not in unlisted_site.requests

    monkeypatch.setattr("cheetah_browser_control._tabs.tab._AFTERMATH_S", 0)
    known = len(own_tabs(chrome))
    assert chrome.text() == "go"
    person.run(tab, f"void open('{site.serve('their own popup')}')")
    person.run(tab, "document.querySelector('a').click()")
    eventually(lambda: person.targets()[tab] == away)
    eventually(lambda: len(own_tabs(chrome)) == known - 1)
    assert chrome.run("get_text").code == "target_not_found"


def test_the_persons_own_download_is_left_alone(chrome, person, share, site, eventually):
    url = site.serve(lambda request: request.reply(b"mine", Content_Type="application/zip"), "/mine.zip")
    tab = share(f"<a href={url}>get</a>")
    person.run(tab, "document.querySelector('a').click()")
    eventually((person.downloads / "mine.zip").exists)
    assert chrome.do("download_files", url=url)["total_size"] == 4
    eventually(lambda: [path.name for path in person.downloads.iterdir()] == ["mine.zip"])


def test_the_agents_tabs_reach_no_private_address_and_keep_no_popup_out_of_policy(
    chrome, person, site, other_site, private_site, unlisted_site, eventually
):
    hosts = [private_site.origin, f"http://b.wild.test:{private_site.server_port}"]
    probe = f"""<body><script>Promise.allSettled({hosts}.flatMap((host) => [
        fetch(host, {{mode: "no-cors"}}),
        new Promise((done) => Object.assign(new Image(), {{onerror: done, src: host}})),
        ])).then(() => document.body.id = "done")</script>"""
    away = unlisted_site.serve("secret")
    links = f"<a href={away} target=_blank>new</a><iframe src={other_site.serve(probe)}></iframe>"
    chrome.do("navigate", url=site.serve(probe + links))
    for frame in (None, "iframe"):
        chrome.do("wait_for_element", selector="#done", frame=frame)
    clicked = chrome.do("click", selector="a")
    assert (clicked["opened_tab_ids"], unlisted_site.origin in clicked["blocked"][0]) == ([], True)
    eventually(lambda: away not in person.targets().values())
    assert chrome.run("navigate", url=site.redirect(private_site.origin)).status == "denied"
    assert private_site.requests == []


def test_a_covered_tab_is_captured(chrome, site):
    red = chrome.do("create_tab", url=site.serve("<body style='background:#f00'>"))
    chrome.do("create_tab", url=site.serve("<body style='background:#00f'>"))
    for _ in range(10):
        evidence = chrome.do("capture", target={"tab_id": red["tab_id"]}, capture={"screenshot": True})
        png = base64.b64decode(evidence["_capture"]["screenshot"])
        assert zlib.decompressobj().decompress(png[png.index(b"IDAT") + 4 :], 4)[1:] == b"\xff\0\0"


def test_messages_over_a_megabyte_cross_both_ways(chrome, site):
    chrome.do(
        "navigate",
        url=site.serve(
            "<textarea style=content-visibility:hidden oninput=p.append(value,value)></textarea><p hidden id=p>"
        ),
    )
    text = "é😀" * 170_000
    chrome.do("type", selector="textarea", text=text)
    assert chrome.text("#p") == text * 2


def test_a_click_that_hangs_its_tab_is_unknown_and_the_tab_keeps_its_process(
    chrome, person, share, monkeypatch
):
    hang = "for (const end = Date.now() + 3500; Date.now() < end;); window.survived = true"
    tab = share(f"<p onclick='{hang}'>x</p>")
    assert ExtensionPage.deadline_s == 15
    monkeypatch.setattr(ExtensionPage, "deadline_s", 1)
    monkeypatch.setattr("cheetah_browser_control._drivers.extension.page._PATIENCE_S", 1)
    late = chrome.run("click", selector="p", timeout_ms=200, timeout_s=None)
    assert (late.status, late.code) == ("unknown", "timeout")
    assert chrome.run("get_text").code == "tab_unresponsive"
    assert person.run(tab, "survived")


def test_a_dialog_is_the_persons_until_a_command_needs_the_page(chrome, person, share, eventually):
    tab = share("<p id=p></p>")
    page = chrome.harness._composition.targets["tab_id"].open[chrome.target["tab_id"]].page
    person.run(tab, "void setTimeout(() => p.append(confirm('sure')), 100)")
    eventually(lambda: page._dialog)
    dialog = {"type": "confirm", "message": "sure", "accepted": False}
    assert chrome.do("get_text", selector="p") == {"text": "false", "dialogs": [dialog]}


def test_the_overlay_comes_down_with_the_sharing(chrome, person, share, eventually):
    tab, banner = share("<p>x</p>"), "getComputedStyle(document.documentElement, '::after').content"
    (worker,) = [{"tab_id": each["id"]} for each in chrome.tabs() if each["worker"]]
    chrome.do("set_worker_window")
    chrome.do("set_worker_overlay", text="Busy")
    try:
        eventually(lambda: person.run(tab, banner) == '"Busy"')
        person.press("#tabs li:last-child button")
        eventually(lambda: person.run(tab, banner) == "none")
    finally:
        chrome.do("set_worker_window", target=worker)
        chrome.do("set_worker_overlay", visible=False, target=worker)


def test_each_end_shows_the_truth_when_the_other_is_missing(own_desk, site, eventually, monkeypatch):
    monkeypatch.setattr("cheetah_browser_control._drivers.extension.driver._RETURN_S", 0)
    with own_desk.open_agent() as agent:
        assert (status(agent), agent.run("get_text").code) == ("offline", "extension_offline")
        with own_desk.open_agent() as second:
            assert second.run("get_text").code == "extension_in_use"
        socket = own_desk.home / "browser/agent.sock"
        assert (socket.stat().st_mode & 0o77, socket.parent.stat().st_mode & 0o77) == (0, 0)

    own_desk.cheetah("unpair", "--user-data-dir", str(own_desk.folder / "profile"))
    with own_desk.open_person() as person:
        person.sees("Not paired", badge="!")
        own_desk.pair()
        person.sees("No agent is running", badge="off")
        with own_desk.open_agent() as agent:
            person.sees("Connected", badge="on")
        person.sees("No agent is running", badge="off")
        with own_desk.open_agent() as agent:
            eventually(lambda: status(agent) == "connected")
            waiting = agent.begin("wait_for_element", **NEVER)
            os.kill(person.process.pid, signal.SIGKILL)
            assert (waiting().code, agent.run("get_text").code) == ("browser_closed", "extension_offline")
            assert (status(agent), agent.tabs()) == ("offline", [])


def test_a_browser_that_is_killed_with_its_host_leaves_true_outcomes_and_only_the_persons_files(
    own_desk, site, eventually
):
    def endless(size):
        def reply(request):
            request.reply(b"x" * size, Content_Type="application/octet-stream", Content_Length=10**9)
            site.closing.wait()

        return reply

    def sizes():
        return sorted(path.stat().st_size for path in person.downloads.glob("*.crdownload"))

    order = site.serve(lambda _: site.closing.wait(), "/order")
    with own_desk.open_agent() as agent, own_desk.open_person() as person:
        eventually(lambda: status(agent) == "connected")
        person.ask("Target.createTarget", url=site.serve(endless(7000), "/theirs.deb"))
        eventually(lambda: sizes() == [7000])
        urls = [site.serve(endless(5000), f"/ours.{kind}") for kind in ("deb", "jar", "txt")]
        downloading = agent.begin("download_files", urls=urls)
        eventually(lambda: sizes() == [5000, 5000, 5000, 7000])
        form = site.serve(f"<form method=post action={order}><button>buy</button></form>")
        agent.target = {"tab_id": agent.do("create_tab", url=form)["tab_id"]}
        clicking = agent.begin("click", selector="button")
        eventually(lambda: ("POST", "/order") in site.requests)
        os.killpg(person.process.pid, signal.SIGKILL)
        assert (clicking().status, clicking().code) == ("unknown", "browser_closed")
        assert {item["error_code"] for item in downloading().payload["items"]} == {"browser_closed"}
        assert [agent.run("get_text", target=target).code for target in (None, {})] == [
            "extension_offline"
        ] * 2
        assert sizes() == [7000]


def test_a_restarted_agent_keeps_its_tabs_ids_its_worker_and_the_pause(
    own_desk, site, other_site, eventually
):
    def token(request):
        challenge = json.loads(request.body)["challenge"]
        made = page_token(own_desk.secret, origin=other_site.origin, challenge=challenge)
        request.reply(made.encode(), Content_Type="text/plain")

    def ids(driver):
        return {(tab["id"], tab["window_id"]) for tab in agent.tabs() if tab["driver"] == driver}

    script = (
        f"<script src=http://127.0.0.1:{own_desk.port}/cheetah.js data-token-url={other_site.serve(token)}>"
    )
    restart = partial(own_desk.open_agent, own_desk.folder / "state")
    with own_desk.open_person() as person:
        with restart() as agent:
            visitor = person.open(other_site.serve(script + "</script>"))
            ((page, _),) = eventually(lambda: ids("page"))
            other = {"tab_id": agent.do("create_tab", url=site.serve("<button>other</button>"))["tab_id"]}
            agent.do("navigate", url=site.serve("worker"))
            assert "@e1\n" in agent.do("get_snapshot", target=other)["snapshot"]
            before = ids("extension")
        with restart() as agent:
            assert (agent.text(target=other), agent.text(), ids("extension")) == ("other", "worker", before)
            assert "@e1\n" not in agent.do("get_snapshot", target=other)["snapshot"]
            person.on(visitor, "Page.reload")
            eventually(lambda: ids("page"))
            assert agent.run("get_text", target={"tab_id": page}).code == "target_not_found"
            person.press("#pause")
            eventually(lambda: status(agent) == "paused")
        with restart() as agent:
            assert agent.run("get_text", target=other).code == "paused"
            person.press("#pause")
            eventually(lambda: status(agent) == "connected")
            assert (agent.text(target=other), agent.text()) == ("other", "worker")


def test_tabs_that_are_asked_for_at_once_share_a_window_and_keep_to_the_limit(own_desk):
    with own_desk.open_agent(max_tabs=3) as agent, own_desk.open_person() as person:

        async def create():
            return [await each.wait() for each in [agent.harness.send("create_tab") for _ in range(20)]]

        person.sees("", badge="on")
        before = person.targets()
        made = [result.payload for result in agent.call(create) if result.code != "too_many_tabs"]
        assert (len(made), len({tab["window_id"] for tab in made})) == (3, 1)
        assert len(person.targets().keys() - before.keys()) == 3


def test_it_answers_after_45_idle_seconds_and_comes_back_from_a_stopped_worker(idle, eventually):
    chrome, person, tab_id, link, since = idle
    time.sleep(max(0, since + 45 - time.monotonic()))  # Chrome stops an idle worker after 30.
    assert link_of(chrome) is link
    assert (status(chrome), chrome.text()) == ("connected", "kept")

    waiting = chrome.begin("wait_for_element", **NEVER)
    stop_worker(person)
    assert waiting().code == "extension_stopped"
    assert chrome.do("ping")["timestamp"]
    # Opening the popup would wake the worker, so it is left shut until the agent has it back.
    eventually(lambda: status(chrome) == "connected")
    assert link_of(chrome) is not link
    assert chrome.text(target={"tab_id": tab_id}) == chrome.text() == "kept"
    person.sees("Connected", badge="1")
