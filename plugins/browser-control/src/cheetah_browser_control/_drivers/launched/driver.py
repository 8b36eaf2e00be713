"""Launches Chromium on first use, and again after it has gone. Until then, nothing that drives it is loaded."""

from typing import TYPE_CHECKING

import trio

from cheetah_core import Host

from ..._interface.driver import Page
from ..._settings import Settings
from ..._support.json import Json
from ..._tabs.provider import Tabs
from .sessions import no_session

if TYPE_CHECKING:
    from .browser import Browser


class Chromium:
    """The `Driver`."""

    def __init__(self, settings: Settings, host: Host, tabs: Tabs, nursery: trio.Nursery) -> None:
        self._settings = settings
        self._host = host
        self._tabs = tabs
        self._nursery = nursery
        self._browser: Browser | None = None

    @property
    def status(self) -> Json:
        return {}

    async def ready(self) -> None:
        """The browser is launched with the first page."""

    async def open_page(self, *, new_window: bool, active: bool, session: str | None = None) -> Page:
        while (old := self._browser) and old.connection.root.ended:
            await old.finished.wait()
            if self._browser is old:
                self._browser = None
        if self._browser is None:
            from .browser import Browser

            self._browser = Browser(self._settings, self._host, self._tabs)
            self._tabs.windows.ids.clear()
            self._nursery.start_soon(self._browser.run)
        browser = self._browser
        await browser.started.wait()
        return await browser.open_page(session, newWindow=new_window, background=not active)

    async def close_session(self, session: str) -> None:
        if self._browser is None or self._browser.connection.root.ended:
            raise no_session(session)
        await self._browser.close_session(session)
