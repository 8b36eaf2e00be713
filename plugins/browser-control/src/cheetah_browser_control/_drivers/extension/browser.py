"""The person's browser, for as long as one port of the extension is open.

The extension offers a tab that the person shared or the agent opened, under a random name: its grant.
It answers for no other tab. An offer becomes a target only if policy allows what the tab shows.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import trio

from cheetah_core import ActionError, Host

from ..._cdp.connection import CdpError, Connection, Session
from ..._cdp.page import CdpPage
from ..._interface.driver import Download
from ..._origins import check_load, check_shown
from ..._support.json import Json
from ..._tabs.provider import Tabs
from .downloads import ExtensionDownloads
from .page import ExtensionPage, left
from .unix_socket import HostParent

_OPEN_S = 15
_GONE = {
    "closed": ActionError("tab_closed", "the tab was closed"),
    "unshared": ActionError("tab_unshared", "the person stopped sharing the tab"),
    "detached": left("a page that Chrome lets no extension drive"),
}


class Browser:
    """``adopt`` makes a page a target."""

    def __init__(
        self,
        connection: Connection,
        process: HostParent,
        host: Host,
        tabs: Tabs,
        nursery: trio.Nursery,
        adopt: Callable[[ExtensionPage, ExtensionPage | None], None],
    ) -> None:
        self.root = connection.root
        self.pages: dict[str | None, ExtensionPage] = {}
        self._attaching: dict[str, Session] = {}
        self._opening = trio.Lock()
        self._lost: ActionError | None = None  # Why every tab was last taken away. A new object each time.
        self._origins = host.origins
        self._tabs = tabs
        self._nursery = nursery
        self._adopt = adopt
        self._downloads = ExtensionDownloads(self.root, process, self.pages, host.origins, self._open_hidden)
        self.root.handlers |= {
            "Tabs.offered": lambda tab: nursery.start_soon(self.consider, tab),
            "Tabs.changed": self._on_changed,
            "Tabs.gone": self._on_gone,
        }

    async def consider(self, tab: Json) -> None:
        """Take up an offer, or tell the person why not."""
        opener = self.pages.get(tab.get("opener", ""))
        popup = "opener" in tab
        try:
            if popup and not (opener and opener.guarded):
                self.root.tell("Tabs.release", grant=tab["grant"])  # The person opened it.
                return
            if origin := check_shown(self._origins, tab["url"]):
                await check_load(self._origins, str(origin))
            with self._tabs.room():
                page = await self._attach(tab["grant"])
                if opener:
                    self._downloads.inherit(page, opener)
                await page.guard(popup=popup)
                self._adopt(page, opener)
        except ActionError as refusal:
            if opener and refusal.code == "policy_denied":
                opener.listener.on_blocked(refusal)
            # A popup that could not be attached may be a download, which closes it anyway.
            close = popup and not isinstance(refusal, CdpError)
            self.root.tell("Tabs.release", grant=tab["grant"], close=close, code=refusal.code)
        finally:
            if opener:
                opener.count_popup(-1)

    async def open_page(self, *, new_window: bool, active: bool, adopt: bool = True) -> ExtensionPage:
        """In the agent's window. Only a download's spare tab, which stays covered, may use the person's."""
        lost = self._lost
        # In turn, so that each has its whole time and finds the window that the one before has opened.
        async with self._opening:
            if self._lost and self._lost is not lost:
                raise ActionError(self._lost.code, self._lost.message)
            worker = self._tabs.worker
            homes = [page for page in self.pages.values() if page.own or page.listener is worker or not adopt]
            homes.sort(key=lambda page: (page.listener is not worker, not page.own))
            window = homes[0].window_id if homes and not new_window else None
            tab = None
            # Shielded, since a tab that is made and never claimed would stay open for good.
            with trio.move_on_after(_OPEN_S, shield=True):
                tab = await self.root.call("Tabs.open", windowId=window, active=active, spare=not adopt)
                page = await self._attach(tab["grant"])
                await page.session.call("Runtime.evaluate", expression="0")
                await page.guard()
                if adopt:
                    self._adopt(page, None)
                return page
            if tab:
                self.root.tell("Tabs.release", grant=tab["grant"], close=True)
            raise ActionError("browser_error", f"the browser opened no tab in {_OPEN_S} s")

    async def _attach(self, grant: str) -> ExtensionPage:
        # The tab can be taken back between the reply's arrival and this task's next turn.
        session = self._attaching[grant] = self.root.connection.session(grant)
        try:
            tab = await self.root.call("Tabs.attach", grant=grant)
        finally:
            self._attaching.pop(grant, None)
        session.check()
        page = self.pages[grant] = ExtensionPage(self, session, tab, self._origins, self._nursery)
        return page

    @asynccontextmanager
    async def _open_hidden(self, _: CdpPage) -> AsyncIterator[CdpPage]:
        page = await self.open_page(new_window=False, active=False, adopt=False)
        try:
            yield page
        finally:
            self.let_go(page, _GONE["closed"], close=True)

    async def focus(self, page: CdpPage) -> None:
        await self.root.call("Tabs.focus", grant=page.session.id)

    async def close(self, page: CdpPage) -> None:
        await self.root.call("Tabs.release", grant=page.session.id, close=True)
        self.drop(page, _GONE["closed"])

    def download(self, page: CdpPage, url: str | None) -> AbstractAsyncContextManager[Download]:
        page.session.check()
        return self._downloads.expect(page) if url is None else self._downloads.fetch(page, url)

    def let_go(self, page: ExtensionPage, reason: ActionError, *, close: bool = False) -> None:
        if not page.session.ended:
            self.root.tell("Tabs.release", grant=page.session.id, close=close, code=reason.code)
            self.drop(page, reason)

    def drop(self, page: CdpPage, reason: ActionError) -> None:
        """The extension no longer answers for this page."""
        if self.pages.get(page.session.id) is page:
            del self.pages[page.session.id]
            page.end(reason)
            self._downloads.on_page_end(page, reason)

    def drop_all(self, reason: ActionError) -> None:
        self._lost = ActionError(reason.code, reason.message)
        for session in self._attaching.values():
            session.end(reason)
        for page in list(self.pages.values()):
            self.drop(page, reason)
        self.root.interrupt(reason)

    def _on_changed(self, tab: Json) -> None:
        if page := self.pages.get(tab["grant"]):
            if page.window_id != tab["windowId"]:
                page.window_id = tab["windowId"]
                page.listener.on_change()
            page.describe(tab)

    def _on_gone(self, event: Json) -> None:
        if page := self.pages.get(event["grant"]):
            self.drop(page, _GONE[event["why"]])
        elif session := self._attaching.get(event["grant"]):
            session.end(_GONE[event["why"]])
