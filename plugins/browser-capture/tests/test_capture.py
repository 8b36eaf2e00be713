"""Capture from a real Chromium."""

import base64
import os
import shutil
import struct
import threading
import zlib
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue

import pytest
import trio

from cheetah_core.testing import open_harness

PAGES = {
    "/red": "<body style='background:#f00'>",
    "/blue": "<body style='background:#00f'>",
    "/product": "<h1>Kettle</h1><p class=price>$12.50</p><a href=/more>more</a>",
    "/down": "<h1>Back soon</h1>",
    "/counter": "<p onclick=this.textContent++>0</p>",
    "/late": "<h1></h1><script>fetch('/slow').then(() => document.querySelector('h1').append('arr', 'ived'))</script>",
    "/restless": "<p id=p></p><script>setInterval(() => p.textContent++, 10)</script>",
    "/large": "<p hidden id=p></p><script>p.textContent = '\\ud800' + 'x'.repeat(3e6)</script>",
}
BOTH = {"screenshot": True, "dom_content": True}


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/slow":
            threading.Event().wait(0.4)
        self.send_response(503 if self.path == "/down" else 200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGES.get(self.path, "").encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    if not shutil.which("chromium"):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("apt-get install chromium")
    with ThreadingHTTPServer(("127.0.0.1", 0), Pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Agent:
    """A blocking front for a harness in another thread."""

    def __init__(self, harness):
        self._harness, self.token = harness, trio.lowlevel.current_trio_token()

    def send(self, *arguments, **options):
        """Returns a function that waits for the result."""
        send = partial(self._harness.send, *arguments, **options)
        pending = trio.from_thread.run_sync(send, trio_token=self.token)
        return partial(trio.from_thread.run, pending.wait, trio_token=self.token)

    def run(self, *arguments, **options):
        return self.send(*arguments, **options)()


@pytest.fixture(scope="module")
def agent(site):
    ready, done = Queue(), trio.Event()

    async def no_address(host, port):
        raise OSError("no such host")

    async def serve():
        plugins = ["browser-capture", "imprint-parser"]
        async with open_harness(plugins=plugins, origins=[site], resolver=no_address) as harness:
            ready.put(Agent(harness))
            await done.wait()

    thread = threading.Thread(target=trio.run, args=[serve], daemon=True)
    thread.start()
    agent = ready.get(timeout=20)
    yield agent
    agent.token.run_sync_soon(done.set)
    thread.join()


def corner(screenshot):
    """The size of a PNG and its first pixel, which no filter alters."""
    png, data, at = base64.b64decode(screenshot, validate=True), b"", 8
    while at < len(png):
        size, kind = struct.unpack_from(">I4s", png, at)
        data += png[at + 8 : at + 8 + size] if kind == b"IDAT" else b""
        at += size + 12
    return struct.unpack_from(">II", png, 16), tuple(zlib.decompress(data)[1:4])


def parser(key, fields, **more):
    definition = {"imprint": 1, "id": key, "version": "1", "fields": fields}
    return {
        "engine": "imprint",
        "parser_id": key,
        "version": "1",
        "output_key": key,
        "definition": definition,
        **more,
    }


def test_a_covered_tab_is_the_one_pictured(agent, site):
    red = (agent.run("create_tab", {"url": site + "/red"})).payload
    blue = (agent.run("create_tab", {"url": site + "/blue"}, capture=BOTH)).payload
    assert red["window_id"] == blue["window_id"]
    assert corner(blue["_capture"]["screenshot"])[1] == (0, 0, 255)
    for _ in range(10):
        result = agent.run("capture", target={"tab_id": red["tab_id"]}, capture={"screenshot": True})
        assert corner(result.payload["_capture"]["screenshot"]) == ((1280, 720), (255, 0, 0))


def test_no_command_gets_between_an_action_and_its_capture(agent, site):
    agent.run("navigate", {"url": site + "/counter"})
    slow = {**BOTH, "settle_strategy": "fixed_delay", "settle_delay_ms": 300}
    clicks = [agent.send("click", {"selector": "p"}, capture=slow) for _ in range(2)]
    intruder = agent.send("navigate", {"url": site + "/blue"})
    for count, click in enumerate(clicks, 1):
        evidence = click().payload["_capture"]
        assert f">{count}</p>" in evidence["dom_content"]
        assert corner(evidence["screenshot"])[1] == (255, 255, 255)
    assert intruder().status == "applied"


def test_settling_and_size(agent, site):

    def captured(path, **options):
        result = agent.run("navigate", {"url": site + path}, capture={"dom_content": True, **options})
        assert (result.status, result.payload["_capture"]["url"]) == ("applied", site + path)
        return result.payload["_capture"]

    late = captured("/late", settle_strategy="wait_complete")
    assert (late["settle_status"], "arrived" in late["dom_content"]) == ("settled", True)
    restless = captured("/restless", settle_strategy="wait_complete", settle_delay_ms=300)
    assert (restless["settle_status"], "<p" in restless["dom_content"]) == ("timeout", True)
    large = captured("/large")
    assert large.keys() == {"dom_content", "url", "settle_status", "capture_timestamp_ms"}
    assert large["settle_status"] == "skipped"
    assert "\ufffd" + "x" * 3_000_000 in large["dom_content"]


def test_parsers_read_the_page_and_fail_alone(agent, site):
    fields = {
        "price": {"css": ".price", "type": "price"},
        "link": {"css": "a", "attr": "href", "type": "url"},
    }
    good, bad = parser("good", fields), parser("bad", {"none": {"css": "q", "required": True}})
    go = {"url": site + "/product"}
    result = agent.run("navigate", go, capture={"parsers": [good, bad]})
    evidence = result.payload["_capture"]
    assert (result.status, "dom_content" in evidence) == ("applied", False)
    assert evidence["parsers"]["good"]["data"] == {"price": 12.5, "link": site + "/more"}
    assert [error["output_key"] for error in evidence["capture_errors"]] == ["bad"]

    result = agent.run("navigate", go, capture={**BOTH, "parsers": [{**bad, "required": True}]})
    assert (result.code, result.started, result.payload["status"]) == (
        "required_parser_failed",
        True,
        200,
    )
    assert result.payload["_capture"].keys() >= BOTH.keys()

    unknown = {**good, "definition": None, "required": True}
    result = agent.run("navigate", {"url": site + "/red"}, capture={"parsers": [unknown]})
    assert (result.code, result.started) == ("parser_not_found", False)
    assert (agent.run("get_text", {"selector": "h1"})).payload == {"text": "Kettle"}


def test_a_failed_action_is_captured_only_on_request(agent, site):
    def codes(result):
        return [error["code"] for error in result.payload["_capture"].get("capture_errors", ())]

    tab = (agent.run("navigate", {"url": site + "/product"})).payload["tab_id"]
    skipped = agent.run("get_text", {"selector": "q"}, capture=BOTH)
    assert (skipped.code, codes(skipped)) == ("element_not_found", ["skipped"] * 2)
    kept = agent.run("get_text", {"selector": "q"}, capture={**BOTH, "on_failure": True})
    assert (kept.code, codes(kept)) == ("element_not_found", [])
    assert "Kettle" in kept.payload["_capture"]["dom_content"]
    closed = agent.run("close_tab", target={"tab_id": tab}, capture=BOTH)
    assert (closed.status, codes(closed)) == ("applied", ["tab_closed"] * 2)


def test_an_error_page_is_parsed_only_if_its_status_is_accepted(agent, site):
    capture = {"dom_content": True, "parsers": [parser("page", {"title": "h1"}, required=True)]}
    for action, params in [("navigate", {"url": site + "/down"}), ("get_page_info", {})]:
        result = agent.run(action, params, capture=capture | {"accept_status": [404]})
        evidence = result.payload["_capture"]
        assert result.code == "required_parser_failed"
        assert evidence["parsers"]["page"]["error"]["code"] == "http_error"
        assert "Back soon" in evidence["dom_content"]
    result = agent.run("get_page_info", capture=capture | {"accept_status": [503]})
    assert result.payload["_capture"]["parsers"]["page"]["data"] == {"title": "Back soon"}
