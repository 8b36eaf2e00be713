"""Every tab of one agent, whichever driver it came from. No id is ever given to another tab or window."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import trio

from cheetah_core import ActionError, Host, TargetId

from .._interface.driver import Driver, Page
from .tab import Tab
from .windows import Windows, new_id

_ASIDE_S = 5


class Tabs:
    """The provider of ``tab_id`` targets, and the plugin's state."""

    kind = "tab_id"
    driver: Driver  # Opens new tabs. Any driver may `adopt` pages.

    def __init__(
        self, host: Host, nursery: trio.Nursery, max_tabs: int, stack: ExitStack, shared: Path | None
    ) -> None:
        self.open: dict[TargetId, Tab] = {}
        # Given the id of a tab that is away, the driver waits for it, or raises why it is not back.
        self.recall: Callable[[TargetId], Awaitable[None]] = lambda tab_id: trio.lowlevel.checkpoint()
        self.on_change: Callable[[], None] = lambda: None
        self.on_work: Callable[[Tab, str, str], None] = lambda tab, what, outcome: None
        self.host = host
        self._nursery = nursery
        self._max_tabs = max_tabs
        self._coming = 0
        self.ids = stack.enter_context(host.open_ids("next-tab-id", shared=shared))
        self.window_ids = stack.enter_context(host.open_ids("next-window-id", shared=shared))
        self.windows = Windows(self.window_ids.deal)
        self._making_worker = trio.Lock()

    @property
    def worker(self) -> Tab | None:
        return cast(Tab, self.windows.worker.listener) if self.windows.worker else None

    @property
    def full(self) -> bool:
        return len(self.open) + self._coming >= self._max_tabs

    @contextmanager
    def room(self) -> Iterator[None]:
        """Hold a place for a tab that is on its way, or raise ``too_many_tabs``."""
        if self.full:
            raise ActionError(
                "too_many_tabs", f"{self._max_tabs} tabs are open; close some, or raise max_tabs"
            )
        self._coming += 1
        try:
            yield
        finally:
            self._coming -= 1

    def changed(self) -> None:
        self.host.targets_changed()
        self.on_change()

    def adopt(
        self, page: Page, *, opener: Page | None = None, tab_id: int | None = None, next_reference: int = 1
    ) -> Tab:
        """Make a page a target, until its driver calls ``page.listener.on_close``.

        ``tab_id`` and ``next_reference`` are those that the very same browser tab had before.
        """
        tab = Tab(tab_id or new_id(self.ids.deal), page, self.windows, self.host.origins, self)
        tab.next_reference = next_reference
        self.open[tab.id] = tab
        if opener and isinstance(opener.listener, Tab):
            # A form may have been sent to the new tab.
            tab.secrets, tab.past_secrets = opener.listener.secrets, opener.listener.past_secrets
            opener.listener.note("opened_tab_ids", tab.id)
        self.changed()
        return tab

    async def create(self, *, new_window: bool, active: bool = True, session: str | None = None) -> Tab:
        with self.room():
            page = await self.driver.open_page(new_window=new_window, active=active, session=session)
        assert isinstance(page.listener, Tab)
        return page.listener

    def forget(self, tab: Tab, reason: ActionError) -> None:
        del self.open[tab.id]
        if tab is self.worker:
            self.windows.worker = None
        # The running command hears from the driver, which can tell whether it caused this itself.
        self.host.revoke_lease(self.kind, tab.id, reason.message, spare=tab.command_id)
        self.changed()

    def set_worker(self, tab: Tab) -> None:
        self.windows.worker = tab.page
        self.changed()
        if self.windows.overlay:
            self.set_overlay(self.windows.overlay)

    def set_overlay(self, text: str | None) -> None:
        self.windows.overlay = text
        for tab in self.open.values():
            self._nursery.start_soon(self._show_banner, tab)

    def catch_up(self, tab: Tab) -> None:
        """A new document has a new title, and lacks the banner."""
        self._nursery.start_soon(self.refresh, tab)
        if self.windows.banner(tab.page):
            self._nursery.start_soon(self._show_banner, tab)

    async def default(self) -> TargetId:
        async with self._making_worker:
            if not self.worker:
                await self.driver.ready()  # A browser that reconnects may bring the worker tab back.
            tab = self.worker or await self.create(new_window=True)
            if tab is not self.worker and not tab.closed:
                self.set_worker(tab)
            return tab.id

    async def resolve(self, target_id: TargetId) -> Tab:
        if target_id not in self.open:
            await self.recall(target_id)
        if (tab := self.open.get(target_id)) is None:
            raise ActionError("target_not_found", f"there is no open tab {target_id!r}; see list_tabs")
        await tab.page.ready()
        if tab.closed:
            raise ActionError(tab.closed.code, tab.closed.message)
        return tab

    def state(self) -> list[dict[str, Any]]:
        return [tab.summary() for tab in self.open.values()]

    async def refresh(self, tab: Tab) -> None:
        with trio.move_on_after(_ASIDE_S), suppress(ActionError):
            await tab.page.refresh()

    async def _show_banner(self, tab: Tab) -> None:
        """Every request carries the banner, so any will do."""
        with trio.move_on_after(_ASIDE_S), suppress(ActionError):
            await tab.read("address")
