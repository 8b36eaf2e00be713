"""The origin policy. Every host is a loopback site of these tests, by way of an injected resolver."""

import os
from contextlib import suppress

import pytest
import trio

from cheetah_browser_control._drivers.launched.gate import serve_gate
from cheetah_core import Origins


@pytest.mark.parametrize(
    "url", ["file:///x", "javascript:1", "data:text/html,x", "chrome://version", "x.test"]
)
def test_only_web_pages_open(browser, url):
    result = browser.run("navigate", url=url)
    assert (result.code, result.started) == ("invalid_url", False)


def test_a_denial_comes_before_the_start_and_names_the_origin(browser, private_site):
    for origin in (private_site.origin, f"http://a.wild.test:{private_site.server_port}"):
        for action in ("navigate", "create_tab", "create_worker_window", "download_files"):
            result = browser.run(action, url=origin + "/")
            assert (result.status, result.started) == ("denied", False)
            assert origin in result.error.message
    assert private_site.connections == 0


def test_a_redirect_out_of_policy_is_denied(browser, site, private_site):
    for origin in (private_site.origin, f"http://a.wild.test:{private_site.server_port}"):
        result = browser.run("navigate", url=site.redirect(origin))
        assert (result.status, origin in result.error.message) == ("denied", True)
    assert private_site.connections == 0


def test_a_page_cannot_send_itself_or_a_popup_out_of_policy(browser, site, unlisted_site):
    url = unlisted_site.serve("secret", "/away")
    start = site.serve(f"<p onclick=\"location = '{url}'\">here</p><a href={url} target=_blank>new</a>")
    browser.do("navigate", url=start)
    clicked = browser.do("click", selector="p", capture={"dom_content": True, "screenshot": True})
    assert unlisted_site.origin in clicked["blocked"][0]
    assert clicked["_capture"]["url"] == start
    for tab_id in browser.do("click", selector="a")["opened_tab_ids"]:
        assert "secret" not in str(browser.run("get_text", target={"tab_id": tab_id}, timeout_s=3))
    assert ("GET", "/away") not in unlisted_site.requests


def test_a_frame_out_of_policy_loads_but_cannot_be_addressed(browser, site, unlisted_site):
    url = unlisted_site.serve("<p>secret</p>", "/frame")
    browser.do("navigate", url=site.serve(f"<iframe src={url}></iframe><iframe id=own srcdoc=mine></iframe>"))
    assert ("GET", "/frame") in unlisted_site.requests
    for action, params in [("get_text", {}), ("click", {"selector": "p"}), ("press_key", {"key": "a"})]:
        result = browser.run(action, frame="iframe", **params)
        assert (result.status, unlisted_site.origin in result.error.message) == ("denied", True)
    assert browser.text(frame="#own") == "mine"


def test_nothing_in_a_page_reaches_a_private_address_that_is_not_named(browser, site, private_site, lookups):
    port = private_site.server_port
    html = """<body><script>
        const ways = (host) => [
          fetch(`http://${host}/`, {mode: "no-cors"}),
          new Promise((done) => new WebSocket(`ws://${host}/`).onclose = done),
          new Promise((done) => Object.assign(new Image(), {onerror: done, src: `http://${host}/i`})),
          new Promise((done) => document.body.append(
            Object.assign(document.createElement("iframe"), {onload: done, src: `http://${host}/f`}))),
          new Promise((done) => new Worker(URL.createObjectURL(new Blob(
            [`fetch("http://${host}/w").finally(() => postMessage(0))`]))).onmessage = done),
        ];
        Promise.allSettled(HOSTS.flatMap(ways)).then(() => document.body.id = "done");</script>"""
    hosts = [f"127.0.0.1:{port}", f"b.wild.test:{port}", "cdn.example"]
    browser.do("navigate", url=site.serve(html.replace("HOSTS", str(hosts))))
    browser.do("wait_for_element", selector="#done")
    assert private_site.connections == 0
    assert "cdn.example" in lookups  # A public host needs no entry; this one just has no address.


def test_the_browser_looks_up_no_host_of_its_own(browser, site, lookups):
    browser.do(
        "navigate",
        url=site.serve("<form><input name=email><input type=password><textarea></textarea></form>"),
    )
    browser.do("click", selector="textarea")
    browser.do("type", selector="textarea", text="teh wrods ", keys=True)  # Spelling would need a dictionary.
    browser.do("wait_settled", quiet_ms=500)
    assert {host for host in lookups if not host.endswith((".test", ".example"))} == set()


def test_a_frame_that_did_not_load_is_an_error_and_never_the_browsers_own_page(browser, site, private_site):
    refusing = site.serve(lambda request: request.reply(b"no", 200, **{"X-Frame-Options": "DENY"}))
    frames = (
        f"<iframe id=private src={private_site.origin}/></iframe><iframe id=refusing src={refusing}></iframe>"
    )
    browser.do("navigate", url=site.serve(frames))
    denied = browser.run("get_text", frame="#private")
    assert (denied.status, private_site.origin in denied.error.message) == ("denied", True)
    assert browser.run("get_dom", frame="#refusing").code == "navigation_failed"


async def test_the_gate_serves_only_the_agents_own_user(site, monkeypatch):
    async def greet():
        async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
            with suppress(trio.BrokenResourceError):
                await stream.send_all(b"\5\1\0")
                return await stream.receive_some()
        return b""

    async with trio.open_nursery() as nursery:
        port = await nursery.start(serve_gate, Origins([site.origin]))
        assert await greet() == b"\5\0"
        # Only root could connect as another user, so it is the agent that takes itself for one.
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert await greet() == b""
        nursery.cancel_scope.cancel()
