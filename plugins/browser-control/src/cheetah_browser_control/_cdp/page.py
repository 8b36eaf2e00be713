"""A `Page` over one CDP session. It asks nothing of the browser's own session: that is left to its owner."""

import base64
import math
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import cached_property, partial
from typing import Protocol

import trio

from cheetah_core import ActionError, Origins, PolicyDenied

from .._interface.driver import Area, DocumentGone, Download, Input, Listener, LoadStage
from .._origins import check_load, check_shown
from .._support.json import Json
from .connection import CdpError, DetachedError, Session
from .document import CdpDocument
from .frames import Frames
from .health import Health
from .input import CdpInput
from .journal import KEPT_BODIES, CdpJournal

DOCUMENT_REQUESTS = [{"resourceType": "Document", "requestStage": "Request"}]

_STAGES = {"commit": 0, "domcontentloaded": 1, "load": 2}
_LONG_POLL_S = 5
_SCREENSHOT_S = 15
_EMPTY_ERROR = "net::ERR_HTTP_RESPONSE_CODE_FAILURE"  # An error status with no body is still a response.
_REASONS = {
    "net::ERR_SOCKS_CONNECTION_FAILED": "its host has no address, or refuses the connection",
    "net::ERR_ABORTED": "it is a download, has no content, or was interrupted; see download_files",
    "net::ERR_CACHE_MISS": 'it answered a form; to send that again, reload with dialog: "accept"',
}


class PageOwner(Protocol):
    """What a page's session cannot do, and each browser does in its own way."""

    async def focus(self, page: "CdpPage") -> None: ...

    async def close(self, page: "CdpPage") -> None: ...

    def download(self, page: "CdpPage", url: str | None) -> AbstractAsyncContextManager[Download]: ...


class CdpPage:
    """Its owner pauses `DOCUMENT_REQUESTS` with ``Fetch.enable``, and passes top-level ones to `screen`."""

    deadline_s = math.inf

    def __init__(
        self, owner: PageOwner, session: Session, frame_id: str, origins: Origins, nursery: trio.Nursery
    ) -> None:
        self.listener = Listener()
        self.url, self.title = "about:blank", ""
        self.window_id: int | None = None
        self.traits: Json = {}
        self.session = session
        self.frame_id = frame_id
        self.frame_ids = {frame_id}
        self.frames = Frames(frame_id, session)
        self.blocked: ActionError | None = None
        self.health = self._make_health(nursery)
        self.journal = CdpJournal(origins)
        self._owner = owner
        self._origins = origins
        self._documents: dict[str, CdpDocument] = {}
        self.top = CdpDocument(self.frames, self.health, self._documents, frame_id, session)
        self._requests: dict[str, float] = {}
        self._stage = 0
        self._status: int | None = None
        self._leaving = False
        self._failed_loader = self._failure = ""
        self._shows_error = False  # The top document is the browser's own.
        self._traversal: Json | None = None  # The event with which the last move in its history began.
        self._method: str | None = None  # Of the last request for a top document,
        self._shown_method: str | None = None  # and of the one that gave this document.
        self._listen(session)
        session.handlers |= {
            "Page.domContentEventFired": self._on_parsed,
            "Page.loadEventFired": lambda _: self._reach("load"),
            "Page.javascriptDialogOpening": self._on_dialog,
            "Inspector.targetCrashed": self._on_crash,
        }
        session.tell("Page.setInterceptFileChooserDialog", enabled=True)

    def _make_health(self, nursery: trio.Nursery) -> Health:
        return Health(self.frames, nursery, self.close)

    @cached_property
    def input(self) -> Input | None:
        return CdpInput(self.session, self.health)

    @property
    def busy(self) -> bool:
        recent = trio.current_time() - _LONG_POLL_S
        return self.frame_id in self.frames.arriving or any(
            began > recent for began in self._requests.values()
        )

    async def ready(self) -> None:
        await self.health.ready()

    async def refresh(self) -> None:
        self.describe((await self.session.call("Target.getTargetInfo"))["targetInfo"])

    def describe(self, info: Json) -> None:
        """Take in a ``TargetInfo``."""
        described = info["url"] or "about:blank", info["title"]
        if described != (self.url, self.title):
            self.url, self.title = described
            self.listener.on_change()

    async def navigate(self, url: str, until: LoadStage) -> int | None:
        async with self._departing() as commits:
            answer = await self.session.call("Page.navigate", url=url)
            failure = answer.get("errorText")
            if failure and self.blocked:
                raise self.blocked
            if failure and failure != _EMPTY_ERROR:
                if failure != "net::ERR_ABORTED":
                    await self.frames.until(lambda: not self.frames.loading)
                reason = _REASONS.get(failure, failure)
                raise ActionError("navigation_failed", f"the page did not open: {reason}")
            if "loaderId" in answer:
                await self._load(commits, None if failure else answer["loaderId"], until)
        return None if url == "about:blank" else self._status

    async def travel(self, step: int, until: LoadStage) -> int | None:
        entry = await self._history_entry(step)
        async with self._departing() as commits:
            self._traversal = None
            if step:
                await self.session.call("Page.navigateToHistoryEntry", entryId=entry["id"])
            else:
                await self.session.call("Page.reload")
            await self.frames.until(lambda: self._traversal)
            assert self._traversal
            frame_id, loader = self._traversal["frameId"], self._traversal["loaderId"]
            if frame_id == self.frame_id and self._traversal["navigationType"] != "historySameDocument":
                await self._load(commits, loader, until)
            else:
                await self.frames.arrive(frame_id)
        return self._status if entry["url"].startswith("http") else None

    async def _history_entry(self, step: int) -> Json:
        """The one that is ``step`` away, if the tab may go there."""
        history = await self.session.call("Page.getNavigationHistory")
        index = history["currentIndex"] + step
        if not 0 <= index < len(history["entries"]):
            raise ActionError("no_history", f"there is no page to go {'back' if step < 0 else 'forward'} to")
        entry: Json = history["entries"][index]
        try:
            # A page that the browser has kept whole comes back with no request that could be screened.
            if origin := check_shown(self._origins, entry["url"]):
                await check_load(self._origins, str(origin))
        except ActionError:
            # A person may have been there, so the address is not given.
            raise PolicyDenied(
                "that page of the tab's history is not allowed", rule="policy.origins"
            ) from None
        posted = (
            self._shown_method == "POST" if self._shown_method else entry["transitionType"] == "form_submit"
        )
        if posted and not step and not self.listener.accept_dialogs:  # The browser would ask a person.
            raise ActionError(
                "form_resubmission", 'reloading would send its form again; give dialog: "accept"'
            )
        return entry

    @asynccontextmanager
    async def _departing(self) -> AsyncIterator[int]:
        """Put around a navigation that an action asks for. Yields the count of commits before it."""
        await self.health.discard_if_unsound()
        self.health.forget()
        self.blocked, self._leaving = None, True
        try:
            with self.health.watching():
                yield self.frames.commits
        except trio.Cancelled:
            self.session.tell("Page.stopLoading")
            raise
        finally:
            self._leaving = False

    async def _load(self, commits: int, loader: str | None, stage: LoadStage) -> None:
        # Until the commit, "stopped loading" may be late news of the page before.
        await self.frames.until(
            lambda: self.frames.commits > commits or self.health.crashed or self._failed_loader == loader
        )
        failed = self._failed_loader == loader
        if self.frames.commits == commits or (failed and self._shows_error):
            reason = _REASONS.get(self._failure, self._failure) if failed else "the browser dropped it"
            raise self.blocked or ActionError("navigation_failed", f"the page did not open: {reason}")
        with suppress(DocumentGone):  # While the page waits for its resources, and not after.
            await self.top.prepare()
        await self.frames.until(lambda: self._stage >= _STAGES[stage] or not self.frames.loading)
        self.health.check()

    async def screenshot(self, area: Area | None = None) -> bytes:
        part: Json = {}
        if area:
            clip = {"x": area.x, "y": area.y, "width": area.width, "height": area.height, "scale": 1}
            part = {"clip": clip, "captureBeyondViewport": not area.on_screen}
        with trio.move_on_after(_SCREENSHOT_S), self.health.watching():
            while True:
                commits = self.frames.commits
                try:
                    image = await self.session.call("Page.captureScreenshot", optimizeForSpeed=True, **part)
                    return base64.b64decode(image["data"])
                except CdpError:
                    if commits == self.frames.commits and not self.frames.loading:
                        raise
                    await trio.sleep(0.02)
        raise ActionError("timeout", f"the page drew nothing for {_SCREENSHOT_S} s")

    async def focus(self) -> None:
        await self._owner.focus(self)

    async def close(self) -> None:
        await self._owner.close(self)

    def download(self, url: str | None) -> AbstractAsyncContextManager[Download]:
        return self._owner.download(self, url)

    async def screen(self, session: Session, paused: Json) -> None:
        """Let a paused request for a top document go on only if policy allows it."""
        if await self._admits(session, paused):
            session.tell("Fetch.continueRequest", requestId=paused["requestId"])

    async def _admits(self, session: Session, paused: Json) -> bool:
        """If not, the request has been failed."""
        try:
            await check_load(self._origins, paused["request"]["url"])
        except ActionError as denial:
            self.blocked = denial
            self.listener.on_blocked(denial)
            self.frames.changes.notify()
            # Aborting leaves the old page in place, where any other reason would show an error page.
            session.tell("Fetch.failRequest", requestId=paused["requestId"], errorReason="Aborted")
            return False
        return True

    def end(self, reason: ActionError) -> None:
        """The page is gone."""
        for session in self.frames.sessions.values():
            session.end(reason)
        self.frames.changes.notify()
        self.listener.on_close(reason)

    def _listen(self, session: Session) -> None:
        session.handlers |= {
            "Page.frameAttached": lambda event: self.frame_ids.add(event["frameId"]),
            "Page.frameDetached": self._on_detached,
            "Page.fileChooserOpened": self._on_chooser,
            "Page.frameRequestedNavigation": self._on_leaving,
            "Page.frameStartedNavigating": self._on_leaving,
            "Page.frameNavigated": self._on_commit,
            "Page.navigatedWithinDocument": self._on_moved,
            "Page.frameStoppedLoading": self._on_stopped,
            "Target.attachedToTarget": partial(self._on_frame_session, session),
            "Target.detachedFromTarget": self._on_frame_session_end,
            "Network.requestWillBeSent": partial(self._on_request, session),
            "Network.responseReceived": self._on_response,
            "Network.loadingFinished": lambda event: self._requests.pop(event["requestId"], None),
            "Network.loadingFailed": self._on_request_failed,
        }
        self.journal.listen(session)
        session.tell("Network.enable", **KEPT_BODIES)
        session.tell("Page.enable")
        session.tell("Target.setAutoAttach", autoAttach=True, waitForDebuggerOnStart=True, flatten=True)

    def _on_frame_session(self, parent: Session, event: Json) -> None:
        session = parent.connection.session(event["sessionId"])
        if event["targetInfo"]["type"] != "iframe":
            self._on_worker(session)
            return
        frame_id = event["targetInfo"]["targetId"]
        self.frames.sessions[frame_id] = session
        self._expire(frame_id)
        self._listen(session)
        session.handlers["Inspector.targetCrashed"] = lambda _: session.interrupt(DetachedError())
        session.tell("Runtime.runIfWaitingForDebugger")

    def _on_worker(self, session: Session) -> None:
        # Workers are of no use here, but one that is filtered out would wait for ever.
        session.tell("Runtime.runIfWaitingForDebugger")
        session.end(DetachedError())

    def _on_frame_session_end(self, event: Json) -> None:
        for frame_id, session in list(self.frames.sessions.items()):
            if session.id == event["sessionId"]:
                del self.frames.sessions[frame_id]
                self._expire(frame_id)
                session.end(DetachedError())

    def _expire(self, frame_id: str) -> None:
        if document := self._documents.get(frame_id):
            document.expire()

    def _on_detached(self, event: Json) -> None:
        if event["reason"] == "remove":
            self.frame_ids.discard(event["frameId"])
            self._documents.pop(event["frameId"], None)
            self._on_stopped(event)

    def _on_chooser(self, event: Json) -> None:
        self.frames.chooser = event
        self.frames.changes.notify()

    def _on_leaving(self, event: Json) -> None:
        disposition = event.get("disposition", "currentTab")
        if disposition == "currentTab":
            self.frames.arriving.add(event["frameId"])
            self.frames.loading |= event["frameId"] == self.frame_id
        elif disposition != "download":  # A link was clicked with the middle button, or with a key held.
            self.count_popup(1)
        is_first = self._traversal is None or event["frameId"] == self.frame_id
        if is_first and event.get("navigationType", "").startswith(("history", "reload", "restore")):
            self._traversal = event
            self.frames.changes.notify()

    def count_popup(self, step: int) -> None:
        """The page says at once that it opens a tab, and the browser tells of that tab later."""
        self.frames.popups_due += step
        self.frames.changes.notify()

    def _on_commit(self, event: Json) -> None:
        frame = event["frame"]
        self._expire(frame["id"])
        if frame["id"] == self.frame_id:
            self.frames.commits += 1
            self._shows_error = "unreachableUrl" in frame
            self.health.has_hung = False
            self._documents.clear()
            self._documents[self.frame_id] = self.top
            self.frame_ids = {self.frame_id}
            self.frames.arriving, self.frames.loading = {self.frame_id}, True
            self._requests.clear()
            self._shown_method, self._method = self._method, None
            # A covered tab then draws and takes input as the front one does. Not on a blank page:
            # leaving one with emulated focus can crash the next page's process.
            self.session.tell("Emulation.setFocusEmulationEnabled", enabled=frame["url"] != "about:blank")
            self._reach("commit")
            if event.get("type") == "BackForwardCacheRestore":  # It is whole already, and fires no load.
                self._status = None
                self._on_parsed(event)
                self._on_stopped({"frameId": self.frame_id})

    def _on_moved(self, event: Json) -> None:
        # A script's own pushState says nothing of a navigation that is under way.
        if event.get("navigationType") != "historyApi":
            self.frames.arriving.discard(event["frameId"])
            self.frames.changes.notify()

    def _on_parsed(self, _: Json) -> None:
        self.frames.arriving.discard(self.frame_id)
        self.frames.parsed_at = trio.current_time()
        self._reach("domcontentloaded")
        self.listener.on_document()

    def _reach(self, stage: LoadStage) -> None:
        self._stage = _STAGES[stage]
        self.frames.changes.notify()

    def _on_stopped(self, event: Json) -> None:
        self.frames.arriving.discard(event["frameId"])
        self.frames.loading &= event["frameId"] != self.frame_id
        self.frames.changes.notify()

    def _on_dialog(self, event: Json) -> None:
        unloading = event["type"] == "beforeunload"
        accept = (unloading and self._leaving) or self.listener.on_dialog(event["type"], event["message"])
        text = (
            event.get("defaultPrompt", "") if self.listener.dialog_text is None else self.listener.dialog_text
        )
        self.session.tell("Page.handleJavaScriptDialog", accept=accept, promptText=text)
        if unloading and not accept:
            self._on_stopped({"frameId": self.frame_id})

    def _on_crash(self, _: Json) -> None:
        self.health.on_crash()
        self._expire(self.frame_id)
        self._on_stopped({"frameId": self.frame_id})

    def _on_request(self, session: Session, event: Json) -> None:
        self.journal.on_request(session, event)
        if event.get("type") in ("Fetch", "XHR", "Script"):
            self._requests[event["requestId"]] = trio.current_time()
        elif event.get("type") == "Document" and event.get("frameId") == self.frame_id:
            self._method = event["request"]["method"]

    def _on_request_failed(self, event: Json) -> None:
        self.journal.on_failure(event)
        self._requests.pop(event["requestId"], None)
        if event["type"] == "Document" and event["errorText"] != _EMPTY_ERROR:
            self._failed_loader, self._failure = event["requestId"], event["errorText"]
            self.frames.changes.notify()

    def _on_response(self, event: Json) -> None:
        self.journal.on_response(event)
        if event["type"] == "Document" and event.get("frameId") == self.frame_id:
            self._status = event["response"]["status"]
