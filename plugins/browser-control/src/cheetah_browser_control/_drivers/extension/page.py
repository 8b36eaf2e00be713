"""A tab of the person's own browser, through ``chrome.debugger``.

No proxy stands in front of that browser, so the tab's requests are paused and judged one by one. What
cannot be paused meets a `Fence`. Both hold only while the tab is `guarded`. At other times the person
is using it, and it is left to them.
"""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

import trio

from cheetah_core import ActionError, Origin, Origins

from ..._cdp.connection import DetachedError, Session
from ..._cdp.frames import Frames
from ..._cdp.health import Health, answers
from ..._cdp.page import CdpPage, PageOwner
from ..._interface.driver import Area
from ..._origins import check_shown, may_reach
from ..._support.json import Json
from ...page import worker_guard_script
from .fence import Fence

_PATIENCE_S = 5
_FENCE_S = 1
_NO_BODIES = {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1}


class TabOwner(PageOwner, Protocol):
    def let_go(self, page: "ExtensionPage", reason: ActionError, *, close: bool = False) -> None:
        """Stop driving a tab for good."""


def left(why: str) -> ActionError:
    return ActionError("tab_navigated_away", f"the tab went to {why}, and is no longer shared")


class _SparingHealth(Health):
    """Chrome lets no extension stop a script, and the process may be serving the person's other tabs."""

    def __init__(
        self, frames: Frames, nursery: trio.Nursery, close: Callable[[], Awaitable[None]], *, own: bool
    ) -> None:
        super().__init__(frames, nursery, close)
        self._own = own

    async def _revive(self) -> bool:
        frames = self._frames
        if self._own and frames.arriving:
            frames.session.tell("Page.stopLoading")
        return await answers(frames.session, _PATIENCE_S) or (not self._own and bool(frames.arriving))

    async def _reset(self) -> None:
        await self._close()


class ExtensionPage(CdpPage):
    """Its CDP session is named after the extension's grant. ``own`` says that the agent opened the tab."""

    deadline_s = 15.0
    _owner: TabOwner

    def __init__(
        self, owner: TabOwner, session: Session, tab: Json, origins: Origins, nursery: trio.Nursery
    ) -> None:
        self.own: bool = tab["own"]
        self.grant: str = tab["grant"]
        self._nursery = nursery
        self.fence = Fence(session.connection.root, self.grant, origins)
        self._replaying = False  # It is a popup whose first request the fence stopped, and which repeats it.
        self._is_new_popup = False  # It has yet to show a page.
        self._fenced_until = -math.inf
        self._workers: dict[str | None, Session] = {}
        self._dialog: Json | None = None
        super().__init__(owner, session, tab["frameId"], origins, nursery)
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
            self.frames.shows_choosers = True
            session.tell("Page.setInterceptFileChooserDialog", enabled=False)
        if self.url != "about:blank":
            session.tell("Emulation.setFocusEmulationEnabled", enabled=True)

    def _make_health(self, nursery: trio.Nursery) -> Health:
        async def give_up() -> None:
            self.give_up(ActionError("tab_unresponsive", "the tab stopped answering, and was given up"))

        return _SparingHealth(self.frames, nursery, give_up, own=self.own)

    @property
    def guarded(self) -> bool:
        return self.own or self.listener.driven

    async def guard(self, *, popup: bool = False) -> None:
        """Call once it is attached. Raises if the tab has gone meanwhile, or has left the allowed origins."""
        self._is_new_popup = popup
        if self._may_show(self.url) and self.url.startswith("http"):
            await self.fence.clear(self.url)
        if self.own and not self.session.ended:
            self._replaying = True
            replays = await self.fence.enclose()
            self._replaying &= replays
        self.session.check()

    def give_up(self, reason: ActionError) -> None:
        self._owner.let_go(self, reason, close=self.own)

    async def ready(self) -> None:
        if dialog := self._dialog:
            self._dialog = None
            super()._on_dialog(dialog)
        await super().ready()
        if self._replaying:
            with trio.move_on_after(_PATIENCE_S):
                await self.frames.until(lambda: not self._replaying)
            self._replaying = False
        if not self.own:
            down, self._fenced_until = self._fenced_until == -math.inf, trio.current_time() + _FENCE_S
            if down:
                with trio.CancelScope(shield=True, deadline=trio.current_time() + _PATIENCE_S):
                    await self.fence.enclose()
                self._fenced_until = trio.current_time() + _FENCE_S
                self._nursery.start_soon(self._lower_fence)

    async def _lower_fence(self) -> None:
        while (self.guarded or trio.current_time() < self._fenced_until) and not self.session.ended:
            await trio.sleep(_FENCE_S / 10)
        self._fenced_until = -math.inf
        self.fence.lower()

    async def screenshot(self, area: Area | None = None) -> bytes:
        # A covered tab draws a new frame only while something is recording it.
        self.session.tell("Page.startScreencast", format="jpeg", quality=0, maxWidth=16, maxHeight=16)
        try:
            return await super().screenshot(area)
        finally:
            self.session.tell("Page.stopScreencast")

    def describe(self, info: Json) -> None:
        if self._may_show(info["url"]):
            super().describe(info)

    def _may_show(self, url: str) -> bool:
        try:
            check_shown(self._origins, url)
        except ActionError:
            # The address is the person's business, so the error does not name it.
            self._owner.let_go(self, left("an origin that policy does not allow"), close=self._is_new_popup)
            return False
        return True

    def _listen(self, session: Session) -> None:
        self._watch_requests(session)
        super()._listen(session)
        if self.fence.needed:
            script = worker_guard_script()
            session.tell("Page.addScriptToEvaluateOnNewDocument", source=script, runImmediately=True)

    def _on_worker(self, session: Session) -> None:
        """Its session is kept, since a service worker's requests pass through no tab."""
        self._workers[session.id] = session
        self._watch_requests(session)
        session.handlers |= {
            "Network.responseReceived": self._on_response,
            "Target.attachedToTarget": partial(self._on_frame_session, session),
            "Target.detachedFromTarget": self._on_frame_session_end,
        }
        session.tell("Network.enable", **_NO_BODIES)
        session.tell("Target.setAutoAttach", autoAttach=True, waitForDebuggerOnStart=True, flatten=True)
        session.tell("Runtime.runIfWaitingForDebugger")

    def _on_frame_session_end(self, event: Json) -> None:
        if worker := self._workers.pop(event["sessionId"], None):
            worker.end(DetachedError())
        super()._on_frame_session_end(event)

    def end(self, reason: ActionError) -> None:
        for worker in self._workers.values():
            worker.end(reason)
        super().end(reason)

    def _watch_requests(self, session: Session) -> None:
        session.handlers |= {
            "Fetch.requestPaused": partial(self._on_paused, session),
            "Network.webSocketCreated": self._on_socket,
        }
        session.tell("Fetch.enable", patterns=[{"requestStage": "Request"}])

    def _on_paused(self, session: Session, event: Json) -> None:
        if not self.guarded or not event["request"]["url"].startswith("http"):
            session.tell("Fetch.continueRequest", requestId=event["requestId"])
        else:
            self._nursery.start_soon(self._judge, session, event)

    async def _judge(self, session: Session, event: Json) -> None:
        url, document = event["request"]["url"], event["resourceType"] == "Document"
        top = document and event["frameId"] == self.frame_id
        if top and not await self._admits(session, event):
            return
        if await self.fence.clear(url) or top:  # A top document with no address fails by itself.
            if document:
                await self.fence.enclose(url, top=top)
            session.tell("Fetch.continueRequest", requestId=event["requestId"])
        else:
            session.tell("Fetch.failRequest", requestId=event["requestId"], errorReason="BlockedByClient")

    def _on_socket(self, event: Json) -> None:
        """This attempt cannot be held up, but the page's next one finds its host cleared."""
        if self.guarded:
            self._nursery.start_soon(self.fence.clear, event["url"].replace("ws", "http", 1))

    def _on_response(self, event: Json) -> None:
        super()._on_response(event)
        response = event["response"]
        try:
            # The person's own use of a private site is their business, unless the agent could read it.
            origin = (Origin.of if self.guarded else self._origins.check)(response["url"])
            address = response.get("remoteIPAddress", "").strip("[]")
            # From another port, it came by way of the person's proxy, whose address says nothing.
            direct = address and response.get("remotePort") == origin.port
            if not direct or may_reach(self._origins, origin.host, origin.port, [address]):
                return
        except (ActionError, ValueError):
            return
        why = f"{origin} answered from a loopback or private address, so the tab is no longer shared"
        self.give_up(ActionError("private_address", why))

    def _on_commit(self, event: Json) -> None:
        frame = event["frame"]
        if frame["id"] == self.frame_id:
            self.fence.forget()
            self._replaying &= "unreachableUrl" in frame
            if not self._may_show(frame.get("unreachableUrl") or frame["url"]):
                return
            self._is_new_popup &= "unreachableUrl" in frame or frame["url"] == "about:blank"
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
