"""A tab of the person's own browser, through ``chrome.debugger``.

No proxy stands in front of that browser, so the tab's requests are paused and judged one by one. That
holds only while the tab is `guarded`. At other times the person is using it, and it is left to them.
"""

from contextlib import suppress
from functools import partial
from typing import Protocol

import trio

from cheetah_core import ActionError, Origin, Origins

from ._cdp import Json, Session
from ._cdp_health import Health, answers
from ._cdp_page import CdpPage, PageOwner
from ._gate import reachable

_POPUP_S = 2
_PATIENCE_S = 5


class TabOwner(PageOwner, Protocol):
    def let_go(self, page: "ExtensionPage", reason: ActionError, *, close: bool = False) -> None:
        """Stop driving a tab for good."""


def left(why: str) -> ActionError:
    return ActionError("tab_navigated_away", f"the tab went to {why}, and is no longer shared")


def check_page(origins: Origins, url: str) -> Origin | None:
    """Raise unless a tab may show ``url``, as far as that can be told with no lookup."""
    return None if url.partition("#")[0] in ("", "about:blank") else origins.check(url.removeprefix("blob:"))


class _SparingHealth(Health):
    """Chrome lets no extension stop a script, and the process may be serving the person's other tabs."""

    _page: "ExtensionPage"

    async def _revive(self) -> bool:
        page = self._page
        if page.own and page.arriving:
            page.session.tell("Page.stopLoading")
        return await answers(page.session, _PATIENCE_S) or (not page.own and bool(page.arriving))

    async def _reset(self) -> None:
        self._page.give_up(ActionError("tab_unresponsive", "the tab stopped answering, and was given up"))


class ExtensionPage(CdpPage):
    """Its session is named after the extension's grant. ``own`` says that the agent opened the tab."""

    deadline_s = 15.0
    _owner: TabOwner

    def __init__(
        self, owner: TabOwner, session: Session, tab: Json, origins: Origins, nursery: trio.Nursery
    ) -> None:
        self.own: bool = tab["own"]
        self.grant: str = tab["grant"]
        self._nursery = nursery
        self._reachable: dict[Origin, bool] = {}
        self._dialog: Json | None = None
        self._popups = 0
        super().__init__(owner, session, tab["frameId"], origins, nursery)
        self.health = _SparingHealth(self, nursery)
        self.traits = {"driver": "extension", "shared": not self.own}
        self.url, self.title, self.window_id = tab["url"] or "about:blank", tab["title"], tab["windowId"]
        session.handlers |= {
            "Page.windowOpen": lambda _: self.count_popup(1),
            "Page.screencastFrame": lambda event: session.tell(
                "Page.screencastFrameAck", sessionId=event["sessionId"]
            ),
            "Page.javascriptDialogClosed": self._on_dialog_closed,
        }
        if not self.own:
            session.tell("Page.setInterceptFileChooserDialog", enabled=False)
        if self.url != "about:blank":
            session.tell("Emulation.setFocusEmulationEnabled", enabled=True)

    @property
    def guarded(self) -> bool:
        return self.own or self.listener.driven

    def give_up(self, reason: ActionError) -> None:
        self._owner.let_go(self, reason, close=self.own)

    def count_popup(self, step: int) -> None:
        """The page says at once that it opens a popup, and the extension offers the new tab later."""
        self._popups += step
        self.changes.notify()

    async def arrive(self, frame_id: str) -> None:
        with trio.move_on_after(_POPUP_S):
            await self.until(lambda: self._popups <= 0)
        self._popups = 0
        await super().arrive(frame_id)

    async def ready(self) -> None:
        if dialog := self._dialog:
            self._dialog = None
            super()._on_dialog(dialog)
        await super().ready()

    async def screenshot(self) -> bytes:
        # A covered tab draws a new frame only while something is recording it.
        self.session.tell("Page.startScreencast", format="jpeg", quality=0, maxWidth=16, maxHeight=16)
        try:
            return await super().screenshot()
        finally:
            self.session.tell("Page.stopScreencast")

    def describe(self, info: Json) -> None:
        if self._may_show(info["url"]):
            super().describe(info)

    def _may_show(self, url: str) -> bool:
        try:
            check_page(self._origins, url)
        except ActionError:
            # The address is the person's business, so the error does not name it.
            self._owner.let_go(self, left("an origin that policy does not allow"))
            return False
        return True

    def _listen(self, session: Session) -> None:
        session.handlers["Fetch.requestPaused"] = partial(self._on_paused, session)
        session.tell("Fetch.enable", patterns=[{"requestStage": "Request"}])
        super()._listen(session)

    def _on_paused(self, session: Session, event: Json) -> None:
        if not self.guarded or not event["request"]["url"].startswith("http"):
            session.tell("Fetch.continueRequest", requestId=event["requestId"])
        elif event["resourceType"] == "Document" and event["frameId"] == self.frame_id:
            self._nursery.start_soon(self.screen, session, event)
        else:
            self._nursery.start_soon(self._screen_resource, session, event)

    async def _screen_resource(self, session: Session, event: Json) -> None:
        with suppress(ActionError):
            origin = Origin.of(event["request"]["url"])
            if self._origins.is_named(origin) or self._reachable.get(origin):
                allowed = True
            else:
                allowed = bool(await reachable(self._origins, origin.host, origin.port))
                self._reachable[origin] = allowed
            if allowed:
                session.tell("Fetch.continueRequest", requestId=event["requestId"])
                return
        session.tell("Fetch.failRequest", requestId=event["requestId"], errorReason="BlockedByClient")

    def _on_commit(self, event: Json) -> None:
        frame = event["frame"]
        if frame["id"] == self.frame_id:
            self._reachable.clear()
            if not self._may_show(frame.get("unreachableUrl") or frame["url"]):
                return
        super()._on_commit(event)

    def _on_dialog(self, event: Json) -> None:
        if self.guarded:
            super()._on_dialog(event)
        else:
            self._dialog = event  # The person's to answer, until a command needs the page.

    def _on_dialog_closed(self, event: Json) -> None:
        if self._dialog and self._dialog["type"] == "beforeunload" and not event["result"]:
            self._on_stopped({"frameId": self.frame_id})
        self._dialog = None

    def _on_crash(self, _: Json) -> None:
        self.give_up(ActionError("tab_crashed", "the tab crashed, and was given up"))
