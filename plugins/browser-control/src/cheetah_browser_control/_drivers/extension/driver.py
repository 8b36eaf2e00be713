"""The extension calls in, and one browser is served at a time.

A pause, a lost port or the agent's end takes every tab away. Those that are offered again keep their ids.
"""

import logging
from collections.abc import Callable
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import trio

from cheetah_core import ActionError, ConfigError, Host, TargetId

from ..._interface.driver import Page
from ..._support.changes import Changes
from ..._support.home import socket_path
from ..._support.json import Json
from ..._tabs.provider import Tabs
from ..._tabs.tab import Tab
from .browser import Browser
from .ledger import Entry, Ledger
from .link import Link
from .page import ExtensionPage
from .unix_socket import HostParent, open_private_socket

PROTOCOL = 2

# After a start or a loss, commands wait this long for the extension, which tries every five seconds.
_RETURN_S = 8
_RETRY_S = 1
_EXIT_S = 1

_OFFLINE = ActionError(
    "extension_offline",
    "no browser is connected; open Chrome with the Cheetah extension, which `cheetah browser pair` sets up",
)
_IN_USE = ActionError("extension_in_use", "another agent with this CHEETAH_HOME has the extension")
_OUTDATED = ActionError(
    "extension_outdated", "the extension is of another version; run `cheetah browser pair` and reload it"
)
_STOPPED = ActionError("extension_stopped", "Chrome stopped the extension; it reconnects by itself")
_CLOSED = ActionError("browser_closed", "the person's browser was closed")
_PAUSED = ActionError("paused", "the person has paused the agent in their browser")
_NO_SESSIONS = "sessions need the launched browser: Chrome gives an extension one set of cookies"

log = logging.getLogger("cheetah.agent")


class Extension:
    """The `Driver`."""

    def __init__(self, host: Host, tabs: Tabs) -> None:
        self._host = host
        self._tabs = tabs
        self._path = socket_path()
        self._browser: Browser | None = None
        self._turn = trio.Lock()
        self._changes = Changes()
        self._trouble: ActionError | None = _OFFLINE
        self._hope_until = trio.current_time() + _RETURN_S
        self._ledger = Ledger(host.state_dir)
        self._away: dict[str, Entry] = {}
        tabs.on_work, tabs.recall = self._report, self._recall

    @property
    def status(self) -> Json:
        trouble = self._trouble
        return {"extension": "paused" if trouble is _PAUSED else "offline" if trouble else "connected"}

    async def ready(self) -> None:
        await self._wait(lambda: False)

    async def _recall(self, tab_id: TargetId) -> None:
        await self._wait(lambda: all(entry.id != tab_id for entry in self._away.values()))

    async def _wait(self, enough: Callable[[], bool]) -> None:
        """Until the browser is ready, or ``enough`` holds. Else raise why neither is so."""
        while self._trouble is _OFFLINE and not enough() and trio.current_time() < self._hope_until:
            with trio.move_on_at(self._hope_until):
                await self._changes.until(lambda: self._trouble is not _OFFLINE or enough())
        if self._trouble and not enough():
            raise ActionError(self._trouble.code, self._trouble.message)

    async def open_page(self, *, new_window: bool, active: bool, session: str | None = None) -> Page:
        if session is not None:
            raise ActionError("unsupported", _NO_SESSIONS)
        await self.ready()
        assert self._browser
        return await self._browser.open_page(new_window=new_window, active=active)

    async def close_session(self, session: str) -> None:
        raise ActionError("unsupported", _NO_SESSIONS)

    async def serve(self, *, task_status: trio.TaskStatus[None]) -> None:
        with ExitStack() as stack:
            listener = self._listen(stack)
            task_status.started()
            if listener is None:
                log.warning("%s; waiting for it to stop", _IN_USE.message)
                self._set(_IN_USE)
                while (listener := self._listen(stack)) is None:
                    await trio.sleep(_RETRY_S)
                self._set(_OFFLINE)
            await trio.serve_listeners(self._serve_port, [listener])

    def _listen(self, stack: ExitStack) -> trio.SocketListener | None:
        try:
            listener = stack.enter_context(open_private_socket(self._path))
        except BlockingIOError:
            return None
        except OSError as error:
            raise ConfigError(f"cannot listen for the extension at {self._path}: {error.strerror}") from None
        self._away, self._tabs.windows.ids = self._ledger.load(self._tabs)
        self._tabs.on_change = self._record
        return listener

    async def _serve_port(self, stream: trio.SocketStream) -> None:
        link = Link(stream)
        root = link.connection.root
        root.handlers["Port.ping"] = lambda _: root.tell("Agent.alive")
        try:
            with closing(HostParent(stream)) as process:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._take_turn, link, process)
                    await link.run()
                    # The port closes alike for a stopped worker and for a browser on its way out.
                    with trio.move_on_after(_EXIT_S):
                        await process.wait()
                    nursery.cancel_scope.cancel()
        except Exception:
            log.exception("dropped the extension's connection")

    async def _take_turn(self, link: Link, process: HostParent) -> None:
        root = link.connection.root
        if self._turn.locked():
            root.tell("Agent.busy")
        async with self._turn, trio.open_nursery() as nursery:
            browser = Browser(link.connection, process, self._host, self._tabs, nursery, self._adopt)
            self._browser = browser
            root.handlers["Port.state"] = lambda state: self._on_state(browser, state, nursery)
            root.tell("Agent.hello", protocol=PROTOCOL)
            try:
                await trio.sleep_forever()
            finally:
                reason = _CLOSED if process.exited else _STOPPED
                self._withdraw(browser, reason)
                link.connection.end(reason)
                self._set(_OFFLINE, hopeful=not process.exited)
                self._browser = None
                log.info("the extension has disconnected")

    def _on_state(self, browser: Browser, state: Json, nursery: trio.Nursery) -> None:
        if state["protocol"] != PROTOCOL:
            self._set(_OUTDATED)
        elif state["paused"]:
            log.info(_PAUSED.message)
            for page in browser.pages.values():
                if isinstance(tab := page.listener, Tab):
                    self._host.revoke_lease(self._tabs.kind, tab.id, _PAUSED.message)
            self._withdraw(browser, _PAUSED)
            self._set(_PAUSED)
        else:
            log.info("the extension is connected")
            self._set(_OFFLINE)
            nursery.start_soon(self._restore, browser, state["tabs"])

    def _entries(self) -> dict[str, Entry]:
        """Every tab that is in use, or may return."""
        entries = dict(self._away)
        for tab in self._tabs.open.values():
            if isinstance(tab.page, ExtensionPage) and tab.window_id is not None:
                worker = tab is self._tabs.worker
                entries[tab.page.grant] = Entry(id=tab.id, next_reference=tab.next_reference, worker=worker)
        return entries

    def _record(self) -> None:
        self._ledger.save(self._entries(), self._tabs.windows.ids)

    def _withdraw(self, browser: Browser, reason: ActionError) -> None:
        self._away = self._entries()
        browser.drop_all(reason)

    async def _restore(self, browser: Browser, offers: list[Json]) -> None:
        offered = {offer["grant"] for offer in offers}
        self._away = {grant: entry for grant, entry in self._away.items() if grant in offered}
        if not self._away:  # It may be another run of the browser, whose windows are others.
            self._tabs.windows.ids.clear()
        self._changes.notify()
        browser.root.tell("Fence.name", origins=self._host.origins.named)  # Before any tab is fenced.
        async with trio.open_nursery() as nursery:
            for offer in offers:
                nursery.start_soon(browser.consider, offer)
        if self._trouble is _OFFLINE:  # Else the person has paused again meanwhile.
            self._away.clear()
            self._record()
            self._set(None)

    def _adopt(self, page: ExtensionPage, opener: ExtensionPage | None) -> None:
        if (was := self._away.pop(page.grant, None)) is None:
            self._tabs.adopt(page, opener=opener)
            return
        tab = self._tabs.adopt(page, tab_id=was.id, next_reference=was.next_reference)
        if was.worker and not self._tabs.worker:
            self._tabs.set_worker(tab)
        self._changes.notify()

    def _set(self, trouble: ActionError | None, *, hopeful: bool = True) -> None:
        self._trouble, self._hope_until = trouble, trio.current_time() + (_RETURN_S if hopeful else 0)
        self._changes.notify()

    def _report(self, tab: Tab, what: str, outcome: str) -> None:
        if self._browser and isinstance(tab.page, ExtensionPage):
            site = urlsplit(tab.page.url).netloc.rpartition("@")[2]
            self._browser.root.tell("Agent.work", tab=tab.id, what=what, site=site, outcome=outcome)
