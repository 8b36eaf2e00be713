"""Pages that connect by themselves. What no honest script would send comes from a bare WebSocket."""

import json
import os
import socket
import ssl
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import pytest
import trustme
from websockets import ConnectionClosed
from websockets.sync.client import connect

from cheetah_browser_control import Settings
from cheetah_core import Refused
from cheetah_core.protocol import validate
from cheetah_sdk import page_token

STATES = """<pre id=log></pre><script>
    addEventListener('cheetah', ({detail}) => log.append(detail.code ?? detail.state, ';'))</script>"""


@pytest.fixture
def visit(chrome, person, site, cooperating):
    def visit(html):
        url = site.serve(html)
        tab = person.open(url)
        chrome.aim(url)
        return tab

    return visit


@pytest.fixture
def dial(desk, desk_agent, site):
    """Connects as a page would. Yields the socket, and the agent's verdict."""

    @contextmanager
    def dial(header=site.origin, token=None, resume=None, **claims):
        with connect(f"ws://127.0.0.1:{desk.port}/", origin=header, proxy=None) as page:
            answer = json.loads(page.recv(10))
            if answer["type"] == "challenge":
                claims = {"secret": desk.secret, "origin": header, "challenge": answer["challenge"]} | claims
                page.send(
                    json.dumps({"type": "hello", "token": token or page_token(**claims), "resume": resume})
                )
                answer = json.loads(page.recv(10))
            yield page, answer

    return dial


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def labelled(agent, label):
    (tab,) = [tab for tab in agent.tabs() if tab.get("label") == label]
    agent.target = {"tab_id": tab["id"]}


def test_a_page_gives_its_dom_to_capture_and_says_what_it_cannot_do(chrome, visit, site):
    visit("<title>Shop</title><h1>Kettle</h1>")
    (tab,) = [tab for tab in chrome.tabs() if tab["id"] == chrome.target["tab_id"]]
    assert tab.items() >= {"driver": "page", "label": "ann", "title": "Shop", "window_id": None}.items()
    evidence = chrome.do("capture", capture={"screenshot": True, "dom_content": True})["_capture"]
    assert "<h1>Kettle</h1>" in evidence["dom_content"]
    assert [error["code"] for error in evidence["capture_errors"]] == ["unsupported"]
    for action, params in [
        ("navigate", {"url": site.origin}),
        ("focus_tab", {}),
        ("close_tab", {}),
        ("click", {"selector": "h1", "download": True}),
    ]:
        assert chrome.run(action, **params).code == "unsupported", action


def test_a_tab_keeps_its_id_across_documents_and_a_popup_gets_its_own(chrome, person, visit, site):
    second, popup = site.serve("<p>second</p>"), site.serve("<p>popup</p>")
    tab = visit(f"<a href={second}>on</a>")
    chrome.do("click", selector="a")
    first = chrome.target
    person.run(tab, f"void open('{popup}')")
    chrome.aim(popup)
    assert (chrome.text("p", target=first), chrome.text("p")) == ("second", "popup")
    person.run(tab, "history.back()")
    chrome.do("wait_for_element", selector="a", target=first)


@pytest.mark.parametrize("how", ["closed", "left"])
def test_a_page_that_goes_in_mid_command_fails_it(chrome, person, visit, other_site, monkeypatch, how):
    tab = visit("<p>x</p>")
    monkeypatch.setattr("cheetah_browser_control._drivers.cooperative.page.RETURN_S", 0.2)
    waiting = chrome.begin("wait_for_element", selector="#never", timeout_ms=10_000)
    if how == "closed":
        person.close(tab)
    else:
        person.on(tab, "Page.navigate", url=other_site.serve("<p id=never>"))
    assert waiting().code == "page_disconnected"
    assert chrome.run("get_text").code == "target_not_found"


def test_a_page_hears_that_its_token_expired_and_tries_another(chrome, person, site, cooperating, eventually):
    cooperating["ttl_s"] = 0.001
    url = site.serve(STATES)
    tab = person.open(url)
    eventually(lambda: person.run(tab, "log.textContent").startswith("token_expired;"))
    assert url not in str(chrome.tabs())
    del cooperating["ttl_s"]
    chrome.aim(url)
    assert chrome.text("#log").endswith("connected;")


def test_only_an_allowed_origin_with_its_own_fresh_token_gets_in(dial, desk_agent, other_site, unlisted_site):
    for code, options in [
        ("origin_denied", {"header": unlisted_site.origin}),
        ("origin_denied", {"header": "http://a.wild.test"}),
        ("origin_denied", {"header": "null"}),
        ("origin_denied", {"header": None}),
        ("invalid_token", {"origin": other_site.origin}),
        ("invalid_token", {"secret": "x" * 40}),
        ("invalid_token", {"challenge": "that of an earlier connection"}),
        ("invalid_token", {"token": "<html>é"}),
        ("invalid_request", {"token": 7}),
    ]:
        with dial(label="intruder", **options) as (_, answer):
            assert (answer["type"], answer["code"]) == ("refused", code), options
    assert "intruder" not in str(desk_agent.tabs())


def test_a_page_can_send_no_command(dial, desk_agent):
    with dial(label="bossy") as (page, _):
        labelled(desk_agent, "bossy")
        waiting = desk_agent.begin("get_text")
        page.recv(10)
        page.send(json.dumps({"type": "command", "action": "create_tab"}))
        assert waiting().code == json.loads(page.recv(10))["code"] == "page_misbehaved"
    assert "bossy" not in str(desk_agent.tabs())


def test_a_page_that_goes_with_a_request_in_hand_leaves_its_outcome_unknown(dial, desk_agent, monkeypatch):
    monkeypatch.setattr("cheetah_browser_control._drivers.cooperative.page.RETURN_S", 0.3)
    for last_words in (None, "nonsense"):
        with dial(label=f"fleeting {last_words}") as (page, _):
            labelled(desk_agent, f"fleeting {last_words}")
            waiting = desk_agent.begin("type", selector="input", text="x")
            look = json.loads(page.recv(10))
            page.send(json.dumps({"type": "reply", "id": look["id"], "value": {"value": None}}))
            assert json.loads(page.recv(10))["request"]["operation"] == "type"
            if last_words:
                page.send(last_words)
        assert waiting().status == "unknown"
        unsent = desk_agent.run("type", selector="input", text="x")
        assert (unsent.status, unsent.code in ("page_disconnected", "target_not_found")) == ("failed", True)


def test_a_page_is_sent_input_at_once_only_while_it_keeps_answering(dial, desk_agent):
    def answer(**reply):
        request = json.loads(page.recv(10))
        page.send(json.dumps({"type": "reply", "id": request["id"], **reply}))
        return request["request"]["operation"]

    with dial(label="terse") as (page, _):
        labelled(desk_agent, "terse")
        for operations in (["get_attribute", "scroll"], ["scroll"]):
            waiting = desk_agent.begin("scroll", selector="p")
            assert [answer(value={"x": 0, "y": 0}) for _ in operations] == operations
            assert waiting().status == "applied"
        waiting = desk_agent.begin("scroll", selector="p", timeout_ms=9000)
        assert answer(error={"code": "element_not_found", "message": "not yet"}) == "scroll"
        assert json.loads(page.recv(10))["request"]["operation"] == "get_attribute"
        page.send("nonsense")
        assert waiting().status == "failed"


def test_an_old_copy_of_the_script_is_not_asked_for_what_it_would_ignore(dial, desk_agent):
    with dial(label="dated") as (page, _):
        labelled(desk_agent, "dated")
        for action, params in [
            ("click", {"position": {"x": 1, "y": 1}}),
            ("click", {"dialog_text": "yes"}),
            ("get_value", {}),
            ("set_checked", {"checked": True}),
            ("drag", {"to": "p"}),
        ]:
            assert desk_agent.run(action, selector="p", **params).code == "unsupported", action
        waiting = desk_agent.begin("click", selector="p", count=2)
        aim = json.loads(page.recv(10))
        page.send(json.dumps({"type": "reply", "id": aim["id"], "value": {"x": 1, "y": 1}}))
        assert (waiting().status, waiting().code) == ("failed", "unsupported")


def test_a_page_answers_only_for_itself(dial, desk_agent, site, other_site):
    def reply(page, request, **content):
        page.send(json.dumps({"type": "reply", "id": request["id"], **content}))

    with dial(label="one") as (one, welcome), dial(label="two", resume=welcome["resume"]) as (two, _):
        labelled(desk_agent, "one")
        waiting = desk_agent.begin("get_text")
        request = json.loads(one.recv(10))
        reply(two, request, value={"text": "forged"})
        two.ping().wait(10)
        reply(one, request, value={"text": "mine"})
        assert waiting().payload == {"text": "mine"}
        for code, content in [
            ("page_misbehaved", {"value": {"html": "", "url": other_site.origin}}),
            ("page_misbehaved", {"value": {"html": 1, "url": site.origin}}),
            ("page_error", {"error": {"code": "policy_denied", "message": "no"}}),
            ("too_large", {"value": {"html": "x" * 2**25, "url": site.origin}}),
        ]:
            waiting = desk_agent.begin("get_dom")
            with suppress(ConnectionClosed):
                reply(one, json.loads(one.recv(10)), **content)
            assert waiting().code == code


def test_the_listener_serves_one_script_and_only_by_a_loopback_name(desk, desk_agent):
    def get(path, **headers):
        with closing(HTTPConnection("127.0.0.1", desk.port)) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode()

    assert get("/cheetah.js") == (200, desk.cheetah("script"))
    assert (get("/pages.secret")[0], get("/cheetah.js", Host="rebound.test")[0]) == (404, 421)


def test_nothing_listens_unless_the_owner_asks_and_never_in_the_clear_beyond_loopback():
    assert (Settings().pages, Settings().driver) == (None, "launch")
    with pytest.raises(Refused, match="needs tls_cert"):
        validate(Settings, {"pages": {"host": "0.0.0.0"}})


def test_with_a_certificate_pages_connect_over_tls(desk, open_agent, site, tmp_path):
    authority, file = trustme.CA(), tmp_path / "pages.pem"
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(file)
    authority.configure_trust(trusting := ssl.create_default_context())
    port = free_port()
    with (
        desk.open_agent(driver="launch", pages={"port": port, "tls_cert": str(file)}),
        connect(f"wss://127.0.0.1:{port}/", origin=site.origin, ssl=trusting, proxy=None) as page,
    ):
        assert json.loads(page.recv(10))["type"] == "challenge"


def test_the_example_site_takes_an_order_and_parses_it(desk, person):
    port = free_port()
    shop = [sys.executable, Path(__file__).parents[3] / "examples/shop.py", "--port=0"]
    with subprocess.Popen(
        [*shop, f"--agent=http://127.0.0.1:{port}"],
        env={**os.environ, "CHEETAH_PAGE_SECRET": desk.secret},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as site:
        try:
            url = site.stdout.readline().split()[1]
            more = {"more_origins": [url]}
            with desk.open_agent(driver="launch", pages={"port": port}, **more) as agent:
                person.open(url)
                assert agent.aim(url)["label"] == "guest"
                agent.do("type", selector="input", text="Sencha <3")
                definition = {
                    "imprint": 1,
                    "id": "shop",
                    "version": "1",
                    "fields": {"order": {"css": "#order"}},
                }
                parser = {"engine": "imprint", "parser_id": "shop", "version": "1", "output_key": "shop"}
                capture = {"parsers": [{**parser, "definition": definition, "required": True}]}
                parsed = agent.do("click", selector="button", capture=capture)["_capture"]["parsers"]
                assert parsed["shop"]["data"] == {"order": "Ordered: Sencha <3"}
        finally:
            site.kill()
