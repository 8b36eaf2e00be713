"""Loopback sites, and agents with a real Chromium.

Starting a browser takes a second, so most tests share one agent. It runs in a thread of its own, and
the tests that use it are plain functions.
"""

import os
import shutil
import threading
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue

import pytest
import trio

from cheetah_browser_control._cdp_page import CdpPage
from cheetah_core.testing import open_harness


def need(found, advice):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(advice)


class Site(ThreadingHTTPServer):
    """Serves what a test puts in ``routes``: HTML, or a function of the request."""

    def __init__(self, host):
        super().__init__(("127.0.0.1", 0), Request)
        self.origin = f"http://{host}:{self.server_port}"
        self.routes, self.requests = {}, []
        self.connections = 0
        self.closing = threading.Event()

    def serve(self, content, path=None):
        path = path or f"/{len(self.routes)}"
        self.routes[path] = content
        return self.origin + path

    def redirect(self, location, path=None):
        return self.serve(lambda request: request.reply(b"", 302, Location=location), path)

    def verify_request(self, *_):
        self.connections += 1
        return True

    def handle_error(self, *_):
        """Browsers hang up whenever they like."""


class Request(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        content = self.server.routes.get(self.path.partition("?")[0])
        if callable(content):
            content(self)
        else:
            self.reply(f"<!doctype html>{content or 'missing'}".encode(), 404 if content is None else 200)

    do_POST = do_GET

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        usual = {"Content_Type": "text/html; charset=utf-8", "Content_Length": len(body)}
        for name, value in (usual | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def open_site(host):
    with Site(host) as site:
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
        yield site
        site.closing.set()
        site.shutdown()


@pytest.fixture(scope="session")
def sites():
    with ExitStack() as stack:
        hosts = ["127.0.0.1", "other.test", "127.0.0.1", "127.0.0.1"]
        yield [stack.enter_context(open_site(host)) for host in hosts]


@pytest.fixture
def site(sites):
    sites[0].requests.clear()
    return sites[0]


@pytest.fixture
def other_site(sites):
    """Allowed, and another site to the browser, so its frames get their own process."""
    return sites[1]


@pytest.fixture
def private_site(sites):
    """Not named by policy. It must never be connected to."""
    return sites[2]


@pytest.fixture
def unlisted_site(sites):
    """Stands for a public site that is not allowed: only its https origin is named, so it is reachable."""
    return sites[3]


@pytest.fixture(scope="session")
def lookups():
    return []


@pytest.fixture(scope="session")
def open_agent(sites, lookups):
    need(shutil.which("chromium"), "install Chromium: apt-get install chromium")

    async def resolver(host, port):
        lookups.append(host)
        if host.endswith(".test") and host != "absent.test":
            return ["127.0.0.1"]
        raise OSError("no such host")

    @asynccontextmanager
    async def open_agent(workdir=None, **settings):
        origins = [sites[0].origin, sites[1].origin, sites[3].origin.replace("http", "https")]
        async with open_harness(
            plugins=["browser-control", "browser-capture"],
            settings={"browser-control": settings},
            origins=[*origins, "http://*.wild.test:*", "http://absent.test"],
            resolver=resolver,
            workdir=workdir,
            roots=[workdir] if workdir else [],
        ) as harness:
            yield harness

    return open_agent


class Browser:
    """A blocking front for the shared agent, aimed at one tab."""

    def __init__(self, harness, token, workdir):
        self.harness, self.workdir = harness, workdir
        self.target = None
        self.call = partial(trio.from_thread.run, trio_token=token)

    def run(self, action, *, capture=None, timeout_s=20, target=None, **params):
        options = {"capture": capture, "timeout_s": timeout_s, "target": target or self.target}
        return self.call(partial(self.harness.run, action, params, **options))

    def do(self, action, **params):
        result = self.run(action, **params)
        assert result.status == "applied", result.error
        return result.payload

    def text(self, selector=None, **params):
        return self.do("get_text", selector=selector, **params)["text"]


@pytest.fixture(scope="session")
def shared_agent(open_agent, tmp_path_factory):
    workdir, ready, done = tmp_path_factory.mktemp("work"), Queue(), trio.Event()

    async def serve():
        async with open_agent(workdir) as harness:
            ready.put((harness, trio.lowlevel.current_trio_token(), workdir))
            await done.wait()

    thread = threading.Thread(target=trio.run, args=[serve], daemon=True)
    thread.start()
    agent = ready.get(timeout=20)
    yield agent
    agent[1].run_sync_soon(done.set)
    thread.join()


@pytest.fixture
def browser(shared_agent):
    """Aimed at the worker tab. The tabs that a test opens are closed after it."""
    yield Browser(*shared_agent)
    tidy = Browser(*shared_agent)
    for tab in tidy.do("list_tabs")["tabs"]:
        if not tab["worker"]:
            tidy.run("close_tab", target={"tab_id": tab["id"]})


@pytest.fixture(params=["chromium", "made-up-input"])
def show(request, browser, site, monkeypatch):
    """Shows HTML through each driver, and returns a `Browser` aimed at it. A new driver adds a case here."""
    if request.param == "made-up-input":
        monkeypatch.setattr(CdpPage, "input", None)

    def show(html):
        browser.do("navigate", url=site.serve(html))
        browser.real_input = request.param == "chromium"
        return browser

    return show


@pytest.fixture(scope="session")
def react_bundle():
    """React, ReactDOM and what they need, as one script."""
    modules = Path(__file__).parents[3] / "tests/js/node_modules"
    need((modules / "react").is_dir(), "install React: run `npm install` in tests/js")
    files = {
        "react": "react/cjs/react",
        "scheduler": "scheduler/cjs/scheduler",
        "react-dom": "react-dom/cjs/react-dom",
        "react-dom/client": "react-dom/cjs/react-dom-client",
    }
    script = "const loaded = {}, require = (name) => loaded[name];"
    for name, file in files.items():
        source = (modules / f"{file}.production.js").read_text()
        script += f"((exports) => {{{source}\n}})(loaded['{name}'] = {{}});"
    return script.encode()
