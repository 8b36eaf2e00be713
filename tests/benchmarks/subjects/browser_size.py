"""Snapshots and selectors on a table of 50,000 elements, beside the same on one of 5,000.

Work that is linear takes ten times as long on the larger. Each selector is for something in the last row.
"""

from functools import partial
from types import SimpleNamespace

from ..peers.playwright import clocked, open_sides
from ..report import Goal, Row
from .browser import Site, serve_site

SMALL, LARGE = 5000, 50_000
_ROW = (
    "<tr><td><a href=/{0}>Part {0}.</a><td><b>{0}</b><td><label>N{0}. <input placeholder=P{0}.></label>"
    "<td><button data-testid=T{0}.>Add</button>"
)
_ELEMENTS_A_ROW = 10
_SELECTORS = {
    "text=": "text=Part {}.",
    "role=": 'role=link[name="Part {}."]',
    "label=": "label=N{}.",
    "placeholder=": "placeholder=P{}.",
    "testid=": "testid=T{}.",
    "has-text=": "role=row >> has-text=Part {}. >> role=button",
}


class Table(Site):
    def do_GET(self):
        rows = "".join(map(_ROW.format, range(int(self.path[1:]) // _ELEMENTS_A_ROW)))
        self.reply("text/html", f'<!doctype html><link rel="icon" href="data:,"><table>{rows}</table>')


def _trial(selector, last, tab):
    if selector:
        return clocked(tab.get_text, selector.format(last))[0]  # It fails unless exactly one matches.
    seconds, outline = clocked(partial(tab.get_snapshot, max_chars=1_000_000))
    assert f"N{last}." in outline["snapshot"]
    return seconds


async def run(options, folder):
    works, samples = {**_SELECTORS, "get_snapshot": None}, {}
    with serve_site(Table) as site:
        async with (
            open_sides(SimpleNamespace(peers=False), folder, [site]) as sides,
            sides.tabs() as (tab, _),
        ):
            for size in (SMALL, LARGE):
                await sides.call(partial(tab.navigate, url=f"{site}/{size}"))
                for work, selector in works.items():
                    trial = partial(_trial, selector, size // _ELEMENTS_A_ROW - 1)
                    (samples[work, size],) = await sides.compare(
                        trial, [tab], rounds=1 if options.quick else 5
                    )
    for work in works:
        large, small = samples[work, LARGE], samples[work, SMALL]
        yield Row(f"{work}, 50,000 elements", "ms", large, "5,000 elements", small, Goal("at most", 12))
