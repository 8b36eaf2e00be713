"""Loopback sites, and agents with a real Chromium.

Starting a browser takes a second, so most tests share one agent. It runs in a thread of its own, and
the tests that use it are plain functions. A second shared agent has the extension and cooperative pages,
and a `Person` works the Chromium that both live in.
"""

import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, asynccontextmanager, contextmanager, nullcontext, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue

import pytest
import trio
from click.testing import CliRunner
from websockets.sync.client import connect

from cheetah_browser_control._command import browser as browser_command
from cheetah_core.testing import open_harness
from cheetah_sdk import page_token

DRIVERS = ("launched", "extension", "cooperative")


def pytest_configure(config):
    config.addinivalue_line("markers", "drivers(*names): those that `show` uses, in place of all")


def pytest_generate_tests(metafunc):
    """Each action is tested in every driver, and its finer points only where other code serves them.

    What the page script works out by itself needs one driver. The extension shares its input with the launched
    browser, while a cooperative page makes input up and runs the script in the page's own world.
    """
    if "show" in metafunc.fixturenames:
        chosen = metafunc.definition.get_closest_marker("drivers")
        metafunc.parametrize("show", chosen.args if chosen else DRIVERS, indirect=True)


def need(found, advice):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(advice)


def eventually(look, timeout_s=15):
    """The first true value of ``look()``, for state in a browser that sends no event."""
    deadline = time.monotonic() + timeout_s
    while not (seen := look()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return seen


@pytest.fixture(name="eventually")
def eventually_fixture():
    return eventually


class Site(ThreadingHTTPServer):
    """Serves what a test puts in ``routes``: HTML, or a function of the request."""

    def __init__(self, host):
        super().__init__(("127.0.0.1", 0), Request)
        self.origin = f"http://{host}:{self.server_port}"
        self.routes, self.requests = {}, []
        self.footer = b""  # Added to every page.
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
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        content = self.server.routes.get(self.path.partition("?")[0])
        if callable(content):
            content(self)
        else:
            self.reply(f"<!doctype html>{content or 'missing'}".encode(), 404 if content is None else 200)

    do_POST = do_GET

    def reply(self, body, status=200, **headers):
        if "Content_Type" not in headers:
            body += self.server.footer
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
def inner_site():
    """Not named by policy either, but one test's own, so that the test may reach it."""
    with open_site("127.0.0.1") as site:
        yield site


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
        if host == "rebinds.wild.test":  # Only judged. The person's browser finds it on loopback.
            return ["93.184.216.34"]
        if host.endswith(".test") and host != "absent.test":
            return ["127.0.0.1"]
        raise OSError("no such host")

    @asynccontextmanager
    async def open_agent(workdir=None, more_origins=(), allow=("*",), deny=(), **settings):
        origins = [sites[0].origin, sites[1].origin, sites[3].origin.replace("http", "https")]
        async with open_harness(
            plugins=["browser-control", "browser-capture", "imprint-parser"],
            settings={"browser-control": settings},
            origins=[
                *origins,
                *more_origins,
                "http://*.wild.test:*",
                "http://absent.test",
                "http://named.test:*",
            ],
            allow=allow,
            deny=deny,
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
        options = {
            "capture": capture,
            "timeout_s": timeout_s,
            "target": (self.target if target is None else target) or None,
        }
        return self.call(partial(self.harness.run, action, params, **options))

    def begin(self, action, **params):
        """Returns, once the command is running, a function that waits for its result."""

        async def begin():
            pending = self.harness.send(action, params, target=self.target)
            await pending.until_started()
            return pending

        return partial(self.call, self.call(begin).wait)

    def tabs(self):
        return self.do("list_tabs", target={})["tabs"]

    def aim(self, url):
        """Aim at the tab that shows ``url``, once there is one."""
        (tab,) = eventually(lambda: [tab for tab in self.tabs() if tab["url"] == url])
        self.target = {"tab_id": tab["id"]}
        return tab

    def do(self, action, **params):
        result = self.run(action, **params)
        assert result.status == "applied", result.error
        return result.payload

    def text(self, selector=None, **params):
        return self.do("get_text", selector=selector, **params)["text"]


@contextmanager
def agent_in_thread(open_agent, workdir, **settings):
    ready, done = Queue(), trio.Event()

    async def serve():
        async with open_agent(workdir, **settings) as harness:
            ready.put((harness, trio.lowlevel.current_trio_token(), workdir))
            await done.wait()

    thread = threading.Thread(target=trio.run, args=[serve], daemon=True)
    thread.start()
    agent = ready.get(timeout=20)
    try:
        yield agent
    finally:
        agent[1].run_sync_soon(done.set)
        thread.join()


@pytest.fixture(scope="session")
def shared_agent(open_agent, tmp_path_factory):
    with agent_in_thread(open_agent, tmp_path_factory.mktemp("work")) as agent:
        yield agent


@pytest.fixture
def browser(shared_agent):
    """Aimed at the worker tab. The tabs that a test opens are closed after it."""
    yield Browser(*shared_agent)
    closer = Browser(*shared_agent)
    for tab in closer.do("list_tabs")["tabs"]:
        if not tab["worker"]:
            closer.run("close_tab", target={"tab_id": tab["id"]})


class Person:
    """Someone at a Chromium with the extension. They act through its debugging port, which no agent knows."""

    def __init__(self, port, path, process, folder, extension_id):
        self.process, self.downloads = process, folder / "Downloads"
        self.address = f"ws://127.0.0.1:{port}{path}"
        self.extension = f"chrome-extension://{extension_id}"
        self._numbers = itertools.count(1)

    def ask(self, method, session=None, **params):
        number = next(self._numbers)
        address = {"sessionId": session} if session else {}
        self.socket.send(json.dumps({"id": number, "method": method, "params": params, **address}))
        while (reply := json.loads(self.socket.recv(20))).get("id") != number:
            pass
        assert "result" in reply, reply
        return reply["result"]

    def on(self, tab, method, **params):
        session = self.ask("Target.attachToTarget", targetId=tab, flatten=True)["sessionId"]
        try:
            return self.ask(method, session, **params)
        finally:
            with suppress(AssertionError):
                self.ask("Target.detachFromTarget", sessionId=session)

    def run(self, tab, script):
        options = {"returnByValue": True, "awaitPromise": True, "userGesture": True}
        return self.on(tab, "Runtime.evaluate", expression=script, **options)["result"].get("value")

    def targets(self, kind="page"):
        found = self.ask("Target.getTargets")["targetInfos"]
        return {info["targetId"]: info["url"] for info in found if info["type"] == kind}

    def open(self, url, **options):
        tab = self.ask("Target.createTarget", url=url, **options)["targetId"]
        eventually(
            lambda: self.run(tab, "location.href != 'about:blank' && document.readyState == 'complete'")
        )
        return tab

    def close(self, tab):
        self.ask("Target.closeTarget", targetId=tab)
        eventually(lambda: tab not in self.targets())

    @contextmanager
    def popup(self):
        """Yields a function that runs a script in it. Opened as a covered tab, it acts on the front one."""
        tab = self.open(f"{self.extension}/popup.html", background=True)
        try:
            eventually(lambda: self.run(tab, "document.querySelector('#status').textContent"))
            yield partial(self.run, tab)
        finally:
            self.close(tab)

    def press(self, selector):
        with self.popup() as popup:
            eventually(lambda: popup(f"!!document.querySelector('{selector}:enabled:not([hidden])')"))
            popup(f"document.querySelector('{selector}').click()")

    def sees(self, words, badge=None):
        """Wait until the popup says ``words``."""
        with self.popup() as popup:
            eventually(lambda: words in popup("document.body.innerText"))
            if badge:
                eventually(lambda: popup("chrome.action.getBadgeText({})") == badge)


@contextmanager
def open_person(folder, pairing):
    """No switch here helps covered tabs along, since a person's browser has none."""
    profile = folder / "profile"
    (profile / "Default").mkdir(parents=True, exist_ok=True)
    preferences = {"download": {"default_directory": str(folder / "Downloads")}}
    (profile / "Default/Preferences").write_text(json.dumps(preferences))
    port_file = profile / "DevToolsActivePort"
    port_file.unlink(missing_ok=True)
    arguments = [
        "chromium",
        "--headless",
        "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup",  # Each window would load two pages for them.
        "--disable-gpu",
        "--no-first-run",
        "--password-store=basic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
        "--no-proxy-server",
        "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--window-size=1280,800",
        "--remote-debugging-port=0",
        f"--user-data-dir={profile}",
        f"--load-extension={pairing['extension']}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        "about:blank",
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(arguments, start_new_session=True, **quiet) as process:
        try:
            eventually(lambda: port_file.exists() and len(port_file.read_text().split()) == 2, 30)
            person = Person(*port_file.read_text().split(), process, folder, pairing["extension_id"])
            with connect(person.address, max_size=None, proxy=None, ping_interval=None) as person.socket:
                eventually(lambda: person.extension in str(person.targets("service_worker")))
                yield person
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Desk:
    """One ``CHEETAH_HOME``, whose path is too long for a socket, with a browser profile that is paired to it."""

    def __init__(self, folder, open_agent):
        self.folder, self.home, self._open_agent = folder, folder / ("home" * 25), open_agent
        self.pairing = self.pair()
        self.secret = self.cheetah("secret")
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "work").mkdir()

    def cheetah(self, *arguments):
        result = CliRunner().invoke(browser_command, arguments, env={"CHEETAH_HOME": str(self.home)})
        assert result.exit_code == 0, result.exception
        return result.stdout

    def pair(self):
        return json.loads(self.cheetah("pair", "--json", "--user-data-dir", str(self.folder / "profile")))

    def open_person(self):
        return open_person(self.folder, self.pairing)

    @contextmanager
    def open_agent(self, state_dir=None, **settings):
        """With a ``state_dir``, it is the same agent each time."""
        settings = {"driver": "extension", "pages": {"port": self.port}} | settings
        with ExitStack() as stack:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("CHEETAH_HOME", str(self.home))
                if state_dir:
                    patch.setattr("tempfile.TemporaryDirectory", lambda **_: nullcontext(state_dir))
                agent = stack.enter_context(
                    agent_in_thread(self._open_agent, self.folder / "work", **settings)
                )
            yield Browser(*agent)


@pytest.fixture
def own_desk(open_agent, tmp_path):
    return Desk(tmp_path, open_agent)


@pytest.fixture(scope="session")
def new_desk(open_agent, tmp_path_factory):
    return lambda: Desk(tmp_path_factory.mktemp("desk"), open_agent)


@pytest.fixture(scope="session")
def desk(new_desk):
    return new_desk()


@pytest.fixture(scope="session")
def desk_agent(desk):
    with desk.open_agent() as agent:
        yield agent


@pytest.fixture(scope="session")
def shared_person(desk, desk_agent):
    with desk.open_person() as person:
        eventually(lambda: desk_agent.do("list_tabs", target={})["extension"] == "connected")
        (person.visitor,) = person.targets()  # The tab that it began with, which `show` uses again and again.
        yield person


@pytest.fixture
def person(shared_person, desk_agent):
    """The tabs that are opened during a test are closed after it."""
    desk_agent.target = None
    worker = {"tab_id": desk_agent.do("get_page_info")["tab_id"]}
    before = shared_person.targets()
    yield shared_person
    desk_agent.do("set_worker_window", target=worker)
    for tab in shared_person.targets().keys() - before.keys():
        with suppress(AssertionError):  # It was closing already.
            shared_person.close(tab)
    eventually(lambda: sum(tab["driver"] == "extension" for tab in desk_agent.tabs()) == 1)


@pytest.fixture
def chrome(desk_agent, person):
    """The agent that is paired with the person's browser, aimed at its worker tab."""
    return desk_agent


@pytest.fixture
def share(chrome, person, site):
    """Has the person open a page and share it from the popup. Aims the agent at it."""

    def share(html):
        url = site.serve(html)
        tab = person.open(url, newWindow=True)
        person.press("#share")
        assert chrome.aim(url)["shared"]
        return tab

    return share


@pytest.fixture
def cooperating(desk, site, monkeypatch):
    """Every page of ``site`` includes the script. Returns the arguments of its tokens, for a test to alter."""
    claims = {"secret": desk.secret, "origin": site.origin, "label": "ann"}

    def token(request):
        made = page_token(**claims, challenge=json.loads(request.body)["challenge"])
        request.reply(made.encode(), Content_Type="text/plain")

    site.serve(token, "/token")
    script = f"<script src=http://127.0.0.1:{desk.port}/cheetah.js data-token-url=/token></script>"
    monkeypatch.setattr(site, "footer", script.encode())
    return claims


@pytest.fixture(params=["launched", "extension"])
def tabbed(request):
    """A `Browser` for each driver that opens tabs."""
    return request.getfixturevalue("browser" if request.param == "launched" else "chrome")


@pytest.fixture
def show(request, site):
    """Shows HTML through a driver, and returns a `Browser` aimed at it. A new driver adds a case here."""
    agent = request.getfixturevalue("browser" if request.param == "launched" else "chrome")
    agent.cooperative = request.param == "cooperative"

    def navigate(html):
        agent.do("navigate", url=site.serve(html))
        return agent

    def visit(html):
        person.on(person.visitor, "Page.navigate", url=(url := site.serve(html)))
        agent.aim(url)
        return agent

    if not agent.cooperative:
        yield navigate
        return
    person, _ = request.getfixturevalue("person"), request.getfixturevalue("cooperating")
    person.on(person.visitor, "Page.resetNavigationHistory")  # A full one drops entries.
    person.on(person.visitor, "Page.bringToFront")
    yield visit
    # The tab keeps its process. Without the key that its last page left, the next one is a new target.
    forget = b"<script>sessionStorage.clear(); document.title = 'idle'</script>"
    idle = site.serve(lambda request: request.reply(forget, Content_Type="text/html"), "/idle")
    person.on(person.visitor, "Page.navigate", url=idle)
    eventually(
        lambda: person.ask("Target.getTargetInfo", targetId=person.visitor)["targetInfo"]["title"] == "idle"
    )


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
