"""What we say of the applications' pages, as the tasks leave them at each step, beside Chromium and Playwright."""

import json
import re
from collections import Counter

import pytest
from playwright.sync_api import sync_playwright
from support.deployment import free_port

from .conftest import AGENT
from .inspector import open_inspector
from .tab import open_tab
from .tasks import TASKS

pytestmark = [pytest.mark.webapps, pytest.mark.timeout(1800)]  # The first test does every task.

ACTS = ("click", "drag", "hover", "set_checked", "type")


@pytest.fixture(scope="module")
def port():
    return free_port()


@pytest.fixture(scope="module")
def agent_config(port):
    return f'[plugins.browser-control]\nargs = ["--remote-debugging-port={port}"]'


@pytest.fixture(scope="module")
def seen(applications, client, port):
    """Each distinct element's role and name on both sides, the words that snapshots lack, and their sizes."""
    elements, lacking, shapes, sizes = set(), set(), set(), {}

    def look(tab, action):
        if action not in ACTS or inspector.pages > 1:
            return
        # Most steps leave a page much as another has.
        snapshot = tab.get_snapshot(max_chars=1_000_000)["snapshot"]
        if (shape := re.sub(r'@e\d+|"(\\.|[^"])*"|[a-z_]+=|filled| ', "", snapshot)) in shapes:
            return
        shapes.add(shape)
        tab.wait_settled(quiet_ms=30, timeout_ms=1000)
        elements.update((task.application.__name__, *each) for each in inspector.roles_and_names())
        before, snapshot = inspector.words(), tab.get_snapshot(max_chars=1_000_000)["snapshot"].lower()
        if missing := {word for word in before if word.lower() not in snapshot}:
            lacking.update((task.name, word) for word in missing & {*inspector.words()})

    with sync_playwright() as playwright:
        for task in TASKS.values():
            url = applications.prepare(task).url + task.path
            with open_tab(client, AGENT, url, after=look) as tab, open_inspector(port) as inspector:
                task.steps(tab)
                # Only now, since it would answer the task's dialogs.
                with playwright.chromium.connect_over_cdp(f"http://127.0.0.1:{port}") as browser:
                    (page,) = [page for context in browser.contexts for page in context.pages]
                    theirs = page.locator("body").aria_snapshot(mode="ai")
                sizes[task.name] = len(tab.get_snapshot(max_chars=1_000_000)["snapshot"]), len(theirs)
    return elements, lacking, sizes


def test_roles_and_names_are_those_of_chromiums_accessibility_tree(seen):
    elements, *_ = seen
    differing = sorted(each for each in elements if each[2] != each[3])
    print(*map(json.dumps, differing), f"{len(differing)} of {len(elements)} differ", sep="\n")
    assert min(Counter(application for application, *_ in elements).values()) > 50
    assert len(differing) <= 0.02 * len(elements)


def test_a_snapshot_has_every_word_on_screen(seen):
    _, lacking, _ = seen
    assert lacking == set()


def test_snapshots_are_smaller_than_playwrights(seen):
    *_, sizes = seen
    print("characters, ours and theirs:", *map(sum, zip(*sizes.values(), strict=True)))
    # Of a nearly empty page, references for what only a script makes clickable can outweigh the rest.
    assert {name: both for name, both in sizes.items() if both[0] >= max(both[1], 200)} == {}
