"""Each page action through a server and an agent, beside the nearest call of a local Playwright.

The page is a form above the catalogue of `browser`. It notes the last thing that it was given, which each trial
reads back off the clock. An element is named as a person would name it.
"""

import itertools
from functools import partial

from ..peers.playwright import clocked, open_sides
from ..report import Goal, Row
from .browser import CARDS, Site, serve_site

_FORM = """<!doctype html><title>Order</title><link rel="icon" href="data:,"><link rel="stylesheet" href="/site.css">
<h1 title=Today>Order</h1><output>Nothing yet</output>
<p><label>Customer <input oninput=note(value) onkeydown="event.key == 'Escape' && note(++keys)"></label>
<label>Size <select onchange=note(value)><option>0<option>1</select></label>
<label><input type=checkbox onchange=note(checked)>Wrapped</label>
<label>Drawing <input type=file onchange="note(files[0].name); value = ''"></label>
<p><button onclick=note(++clicks) ondblclick=note('double')>Send</button>
<i onmouseenter=note(0)>Side 0</i> <i onmouseenter=note(1)>Side 1</i>
<b draggable=true>Crate</b> <b ondragover="return false" ondrop="note(++drops); return false">Lorry</b>
<script>let clicks = 0, keys = 0, drops = 0;
const note = (value) => { document.querySelector("output").textContent = value }</script>"""


class Order(Site):
    def do_GET(self):
        if self.path == "/site.css":
            return super().do_GET()
        return self.reply("text/html", f"{_FORM}<main>{CARDS}</main><footer data-testid=end>The end</footer>")


def _actions(root):
    """Each one's steps, given a tab and the count of its turns from 1, and what the page has then noted."""
    send = 'role=button[name="Send"]'
    for number in (0, 1):
        (root / f"{number}.txt").write_text("x" * 10_000)
    return {
        "click": (lambda tab, n: tab.click(send), str),
        "click, double": (lambda tab, n: tab.click(send, count=2), lambda n: "double"),
        "hover": (lambda tab, n: tab.hover(f"text=Side {n % 2}"), lambda n: f"{n % 2}"),
        "drag": (lambda tab, n: tab.drag("text=Crate", to="text=Lorry"), str),
        "type": (lambda tab, n: tab.type("label=Customer", text=f"{n}", clear=True), str),
        "type, 20 keys": (
            lambda tab, n: tab.type("label=Customer", text=f"{n:020}", keys=True, clear=True),
            lambda n: f"{n:020}",
        ),
        "press_key": (lambda tab, n: tab.press_key("label=Customer", key="Escape"), str),
        "select_option": (lambda tab, n: tab.select_option("label=Size", index=n % 2), lambda n: f"{n % 2}"),
        "set_checked": (
            lambda tab, n: tab.set_checked("label=Wrapped", checked=n % 2 == 1),
            lambda n: "true" if n % 2 else "false",
        ),
        "upload_files": (
            lambda tab, n: tab.upload_files("label=Drawing", paths=[str(root / f"{n % 2}.txt")]),
            lambda n: f"{n % 2}.txt",
        ),
        "scroll into view": (
            lambda tab, n: tab.scroll("testid=end" if n % 2 else "h1", into_view=True),
            None,
        ),
        "get_text, by role": (lambda tab, n: tab.get_text('role=heading[name="Order"]')["text"], None),
        "get_value": (lambda tab, n: tab.get_value("label=Size")["value"], None),
        "get_attribute": (lambda tab, n: tab.get_attribute("h1", attribute="title")["value"], None),
        "wait_for_element": (lambda tab, n: tab.wait_for_element("text=The end"), None),
        "get_snapshot": (lambda tab, n: tab.get_snapshot(max_chars=1_000_000)["snapshot"], None),
        "screenshot, element": (lambda tab, n: tab.screenshot("h1"), None),
        "screenshot, full page": (lambda tab, n: tab.screenshot(), None),
        "reload": (lambda tab, n: tab.reload(), None),
        "go_back, go_forward": (lambda tab, n: tab.go_back() if n % 2 else tab.go_forward(), None),
    }


def _trial(steps, noted, turns, tab):
    turn = next(turns[tab])
    seconds, _ = clocked(steps, tab, turn)
    if noted:  # A call may return before the page has handled its input.
        tab.wait_for_element(f'output >> text="{noted(turn)}"')
    return seconds


async def run(options, folder):
    with serve_site(Order) as site:
        async with open_sides(options, folder, [site]) as sides, sides.tabs() as tabs:
            for number, (work, (steps, noted)) in enumerate(_actions(sides.root).items()):
                for tab in filter(None, tabs):
                    await sides.call(partial(tab.navigate, url=f"{site}/{number}"))
                trial = partial(_trial, steps, noted, {tab: itertools.count(1) for tab in tabs})
                rounds = 1 if options.quick else 4 if "full page" in work else 10
                ours, theirs = await sides.compare(trial, tabs, rounds=rounds, each=3)
                yield Row(work, "ms", ours, "Playwright", theirs, Goal("at most", 1), sides.note)
