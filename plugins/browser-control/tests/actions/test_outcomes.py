"""What a command says of itself when its time or its lease ends."""

import threading
from contextlib import contextmanager

import pytest
import trio

from cheetah_browser_control import cheetah_register_actions


@contextmanager
def order_page(site):
    """A page that cannot answer any input until the block ends, and an event for the order that it posts."""
    posted, answer = threading.Event(), threading.Event()
    url = site.serve(lambda request: (posted.set(), answer.wait(), request.reply(b"")))
    page = f"""<button onclick=order()>buy</button><input oninput=order()><script>function order() {{
        const post = new XMLHttpRequest(); post.open("POST", "{url}", false); post.send() }}</script>"""
    try:
        yield page, posted
    finally:
        answer.set()


@pytest.mark.parametrize("action", ["click", "type"])
def test_a_timeout_is_unknown_only_once_input_was_sent(show, site, action):
    params = {"text": "a"} if action == "type" else {}
    with order_page(site) as (html, posted):
        page = show(html)
        assert page.run(action, selector="#never", timeout_ms=0, **params).code == "element_not_found"
        early = page.run(action, selector="#never", timeout_ms=9000, timeout_s=0.3, **params)
        late = page.run(action, selector="input" if params else "button", timeout_s=1.5, **params)
        assert posted.wait(10)
    assert [(each.status, each.code) for each in (early, late)] == [
        ("failed", "timeout"),
        ("unknown", "timeout"),
    ]
    assert page.text("button") == "buy"


def test_a_navigation_that_runs_out_of_time_has_failed(tabbed, site):
    result = tabbed.run("navigate", url=site.serve(lambda _: site.closing.wait()), timeout_s=0.5)
    assert (result.status, result.code) == ("failed", "timeout")


def test_input_that_a_pause_cuts_off_is_unknown(chrome, person, share, site, eventually):
    with order_page(site) as (html, posted):
        share(html)
        waiting = chrome.begin("click", selector="button")
        assert posted.wait(10)
        person.press("#pause")
        result = waiting()
    person.press("#pause")
    eventually(lambda: chrome.do("list_tabs", target={})["extension"] == "connected")
    assert (result.status, result.code, result.lease_lost) == ("unknown", "lease_lost", True)


async def test_input_that_the_agents_shutdown_cuts_off_is_unknown(open_agent, site):
    with order_page(site) as (html, posted):
        async with open_agent() as agent:
            await agent.run("navigate", {"url": site.serve(html)})
            click = agent.send("click", {"selector": "button"})
            assert await trio.to_thread.run_sync(posted.wait, 10)
        result = await click.wait()
    assert (result.status, result.code) == ("unknown", "agent_stopping")


def test_no_default_limit_cuts_a_wait_that_the_caller_asked_for(tabbed, site, monkeypatch):
    page = "<p onclick='setTimeout(() => id = `late`, 1200)'>x</p>"
    tabbed.do("navigate", url=site.serve(page))
    monkeypatch.setattr("cheetah_browser_control._actions.running.PAGE_TIMEOUT_S", 1)
    tabbed.do("click", selector="p", wait_for={"selector": "#late"}, timeout_s=None)
    # A limit that is declared with an action would bound its capture's settle_delay_ms too.
    limited = [action.name for action in cheetah_register_actions() if action.timeout_s]
    assert limited == ["list_tabs", "set_worker_window"]


def test_a_load_that_outlasts_its_wait_can_still_be_captured(browser, site):
    never = site.serve(lambda request: site.closing.wait())
    capture = {"dom_content": True, "on_failure": True}
    result = browser.run(
        "navigate", url=site.serve(f"<p>so far</p><img src={never}>"), timeout_ms=2000, capture=capture
    )
    assert result.code == "timeout"
    assert "so far" in result.payload["_capture"]["dom_content"]
