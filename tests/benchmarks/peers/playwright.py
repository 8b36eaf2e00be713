"""A local Playwright behind the methods of `webapps.tab.Tab`, so that both sides run the very same steps.

Both use their blocking clients, on one thread of their own, and launch the same Chromium at 1280 by 720.
"""

import asyncio
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager
from functools import partial

from webapps.tab import open_tab

from ..measure import interleave
from ..rig import AGENT, open_rig
from .common import LOOPBACK, importable, why_absent

VIEWPORT = {"width": 1280, "height": 720}
LOOPBACK_ONLY = ["--no-proxy-server", f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {LOOPBACK}"]


def _locate(scope, selector):
    """With the locators that its manual recommends."""
    for step in selector.split(" >> "):
        form, _, value = step.partition("=")
        role, name = re.fullmatch(r"(\w*)(?:\[name=(.*)\])?.*", value).groups()
        text = (name if form == "role" else value) or ""
        text, exact = text.strip('"'), text.startswith('"')
        match form:
            case "role":
                scope = scope.get_by_role(role, name=text or None, exact=exact)
            case "text" | "label" | "placeholder":
                scope = getattr(scope, f"get_by_{form}")(text, exact=exact)
            case "testid":
                scope = scope.get_by_test_id(text)
            case "has-text":
                scope = scope.filter(has_text=text)
            case "nth":
                scope = scope.nth(int(value))
            case _:
                scope = scope.locator(step)
    return scope


class PlaywrightTab:
    def __init__(self, page):
        self._page, self._at = page, partial(_locate, page)

    def navigate(self, url):
        self._page.goto(url)

    def go_back(self):
        self._page.go_back()

    def go_forward(self):
        self._page.go_forward()

    def reload(self):
        self._page.reload()

    def click(self, selector, count=1, **options):
        self._at(selector).click(click_count=count, **options)

    def hover(self, selector):
        self._at(selector).hover()

    def drag(self, selector, to):
        self._at(selector).drag_to(self._at(to))

    def type(self, selector, text, keys=False, clear=False):
        """It has no way to append without keys, so the steps replace a value or begin with an empty field."""
        field = self._at(selector)
        if clear or not keys:
            field.fill("" if keys else text)
        if keys:
            field.press_sequentially(text)

    def press_key(self, selector=None, *, key):
        (self._at(selector) if selector else self._page.keyboard).press(key)

    def set_checked(self, selector, checked):
        self._at(selector).set_checked(checked)

    def select_option(self, selector, **choice):
        self._at(selector).select_option(**choice)

    def scroll(self, selector, into_view):
        self._at(selector).scroll_into_view_if_needed()

    def upload_files(self, selector, paths):
        self._at(selector).set_input_files(paths)

    def wait_for_element(self, selector):
        self._at(selector).wait_for()

    def get_text(self, selector):
        return {"text": self._at(selector).text_content()}

    def get_value(self, selector):
        return {"value": self._at(selector).input_value()}

    def get_attribute(self, selector, attribute):
        return {"value": self._at(selector).get_attribute(attribute)}

    def get_snapshot(self, max_chars):
        return {"snapshot": self._at("body").aria_snapshot(mode="ai")}

    def screenshot(self, selector=None):
        return self._at(selector).screenshot() if selector else self._page.screenshot(full_page=True)


class Sides:
    """``openers`` give a fresh tab of each side as a context manager. Playwright's is None if ``note`` says why."""

    def __init__(self, thread, openers, note, root):
        self._thread, self.openers, self.note, self.root = thread, openers, note, root

    async def call(self, function, *arguments):
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    async def compare(self, trial, subjects, **repeats):
        """The samples of ``trial(subject)`` on each side."""
        return await interleave(*(each and partial(self.call, trial, each) for each in subjects), **repeats)

    @asynccontextmanager
    async def tabs(self):
        stack = ExitStack()
        try:
            yield await self.call(lambda: [each and stack.enter_context(each()) for each in self.openers])
        finally:
            await self.call(stack.close)


def clocked(function, *arguments):
    """The seconds that it took, and its result."""
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


@asynccontextmanager
async def open_sides(options, folder, origins):
    chromium = shutil.which("chromium")
    assert chromium, "Chromium is missing: sudo apt-get install chromium"
    note = why_absent(options, "Playwright", {"pip install playwright": importable("playwright")})
    named = [word for origin in origins for word in ("--origin", origin)]

    def launch():
        from playwright.sync_api import sync_playwright

        playwright = stack.enter_context(sync_playwright())
        browser = stack.enter_context(
            playwright.chromium.launch(executable_path=chromium, args=LOOPBACK_ONLY)
        )

        @contextmanager
        def open_theirs():
            with browser.new_context(viewport=VIEWPORT) as context:
                yield PlaywrightTab(context.new_page())

        return open_theirs

    async with open_rig(folder, "--allow", "plugin:browser-control,capture", *named) as rig:
        with ThreadPoolExecutor(1) as thread:
            sides, stack = Sides(thread, [], note, rig.deployment.root), ExitStack()
            try:
                ours = partial(open_tab, await sides.call(rig.deployment.client), AGENT, "about:blank")
                sides.openers += [ours, None if note else await sides.call(launch)]
                yield sides
            finally:
                await sides.call(stack.close)
