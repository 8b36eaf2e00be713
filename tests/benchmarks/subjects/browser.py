"""A warm headless Chromium at 1280 by 720, through a server and an agent, and through a local Playwright.

Both launch the same program and use their async clients. The page is a generated catalogue of 300 products with
a style sheet and a script, served on loopback. Every visit has a new address and heading.

Navigate: load the page, and have a PNG of the viewport and the DOM in the caller's memory. That is one
``navigate`` with capture, against ``goto``, ``screenshot`` and ``content``. Neither waits beyond the load event.

get_text: the heading's text, against ``text_content``.
"""

import itertools
import shutil
import struct
import threading
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cheetah_sdk import SendOptions

from ..measure import interleave, timed
from ..peers.common import LOOPBACK, importable, why_absent
from ..peers.playwright import LOOPBACK_ONLY, VIEWPORT
from ..report import Goal, Row
from ..rig import open_rig

PRODUCTS = 300
CARDS = "".join(
    f'<article><div style="background:linear-gradient(hsl({n * 37} 60% 70%),#fff)"></div>'
    f'<h2><a href="/product/{n}">Product {n}</a></h2><p>Made in batch {n * 7919}, and sent within two days.</p>'
    f"<b>{n * 3 + 5}.99</b> <button>Add to basket</button></article>"
    for n in range(PRODUCTS)
)
_ASSETS = {
    "/site.css": (
        "text/css",
        "body{font:15px sans-serif} main{display:grid;grid-template-columns:repeat(5,1fr);gap:12px}"
        "article{border:1px solid #ccc;border-radius:6px;padding:8px} article div{height:80px}",
    ),
    "/site.js": ("text/javascript", "document.body.dataset.products = document.links.length"),
}


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        visit = self.path[1:] if self.path[1:].isdigit() else ""
        page = (
            '<!doctype html><title>Catalogue</title><link rel="icon" href="data:,">'
            f'<link rel="stylesheet" href="/site.css"><h1>Visit {visit}</h1><main>{CARDS}</main>'
            '<script src="/site.js"></script>'
        )
        self.reply(*_ASSETS.get(self.path, ("text/html", page)))

    def reply(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serve_site(handler=Site):
    with ThreadingHTTPServer((LOOPBACK, 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()


class ThroughCheetah:
    def __init__(self, rig):
        self._rig = rig

    async def visit(self, url):
        capture = SendOptions(capture={"screenshot": True, "dom_content": True})
        record = await self._rig.call("navigate", {"url": url}, capture)
        return record.screenshot, record.evidence["dom_content"]

    async def heading(self):
        return (await self._rig.call("get_text", {"selector": "h1"})).payload["text"]


class ThroughPlaywright:
    def __init__(self, page):
        self._page = page

    async def visit(self, url):
        await self._page.goto(url)
        return await self._page.screenshot(), await self._page.content()

    async def heading(self):
        return await self._page.text_content("h1")


@asynccontextmanager
async def open_playwright(chromium, absent):
    if absent:
        yield None
        return
    from playwright.async_api import async_playwright

    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=chromium, args=LOOPBACK_ONLY) as browser,
    ):
        yield ThroughPlaywright(await browser.new_page(viewport=VIEWPORT))


async def run(options, folder):
    chromium = shutil.which("chromium")
    assert chromium, "Chromium is missing: sudo apt-get install chromium"
    note = why_absent(options, "Playwright", {"pip install playwright": importable("playwright")})
    visits, headings = itertools.count(), {}

    async def visit(driver):
        number = next(visits)
        seconds, (png, dom) = await timed(driver.visit(f"{site}/{number}"))
        headings[driver] = f"Visit {number}"
        assert struct.unpack_from(">8s8xII", png) == (b"\x89PNG\r\n\x1a\n", *VIEWPORT.values())
        assert f"<h1>{headings[driver]}</h1>" in dom and f'data-products="{PRODUCTS}"' in dom
        assert dom.count("<article>") == PRODUCTS
        return seconds

    async def read(driver):
        seconds, text = await timed(driver.heading())
        assert text == headings[driver], text
        return seconds

    with serve_site() as site:
        async with (
            open_rig(folder, "--allow", "plugin:browser-control,capture", "--origin", site) as rig,
            open_playwright(chromium, note) as peer,
        ):
            drivers, rounds = (ThroughCheetah(rig), peer), 1 if options.quick else 20
            for work, trial, each, bound in (
                ("Navigate, screenshot, DOM", visit, 5, 1),
                ("get_text", read, 50, 1),
            ):
                trials = (driver and partial(trial, driver) for driver in drivers)
                ours, theirs = await interleave(*trials, rounds=rounds, each=each, warm_up=each)
                yield Row(work, "ms", ours, "Playwright", theirs, Goal("at most", bound), note)
