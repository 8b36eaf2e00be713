"""One run of Chromium, from its launch to its end, and its pages."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path

import trio

from cheetah_core import ActionError, Host
from cheetah_core.protocol import encode, root_cause
from cheetah_core.support import printable

from ..._cdp.connection import CdpError, Connection
from ..._cdp.page import DOCUMENT_REQUESTS, CdpPage
from ..._interface.driver import Download
from ..._settings import Settings
from ..._support.changes import Changes
from ..._support.json import Json, read_json
from ..._tabs.provider import Tabs
from .downloads import LaunchedDownloads
from .gate import serve_gate
from .process import MIN_VERSION, Process, command_line, find_chromium, open_folders, open_process
from .sessions import Sessions

_START_S = 30
_CLOSE_S = 5
_LOG_TAIL = 600
_OPENING_AT_ONCE = 4


class Browser:
    def __init__(self, settings: Settings, host: Host, tabs: Tabs) -> None:
        # The commands that an agent runs at once, and the events that they answer, bound this queue.
        self._unsent = bytearray()
        self._pipe: trio.lowlevel.FdStream | None = None
        self._backlog = Changes()
        self.connection = Connection(self._send)
        self.started, self.finished = trio.Event(), trio.Event()
        self._root = self.connection.root
        self._program = find_chromium(settings)
        self._settings = settings
        self._host = host
        self._tabs = tabs
        self._sessions = Sessions(
            self._root, settings.max_tabs, lambda context: self._downloads.take_over(context)
        )
        self._pages: dict[str, CdpPage] = {}
        self._unclaimed: dict[str, CdpPage] = {}
        self._opening = 0
        self._turns = trio.Semaphore(_OPENING_AT_ONCE)
        self._changes = Changes()
        self._log = b""

    async def run(self) -> None:
        """Never raises: whatever ends the browser is the error of the commands that needed it."""
        try:
            folders = open_folders(self._program, self._host.lasting_dir, self._settings.profile)
            with folders as (profile, downloads):
                async with trio.open_nursery() as self._nursery:
                    port = await self._nursery.start(serve_gate, self._host.origins)
                    arguments = command_line(self._program, self._settings, profile, port)
                    async with open_process(arguments) as process:
                        await self._serve(process, downloads)
                    self._nursery.cancel_scope.cancel()
        except* Exception as error:
            cause = root_cause(error)
            self._end(cause if isinstance(cause, ActionError) else self._failure(str(cause)))
        finally:
            self._end(ActionError("browser_closed", "the agent closed the browser"))
            self.finished.set()

    async def _serve(self, process: Process, downloads: Path) -> None:
        try:
            async with trio.open_nursery() as pipes:
                pipes.start_soon(self._write, process.stdin)
                pipes.start_soon(self._keep_log, process.stderr)
                pipes.start_soon(self._start, downloads)
                await self._read(process.stdout)
                if not self.started.is_set():
                    await trio.sleep(0.1)  # Its last words may still be in the other pipe.
                raise self._failure(printable(self._log.decode(errors="replace").strip()) or "it exited")
        except BaseException as error:
            if isinstance(cause := root_cause(error), ActionError):
                self._end(cause)
            elif self._settings.profile:
                # Only an orderly exit writes the latest cookies to the profile.
                with trio.move_on_after(_CLOSE_S, shield=True), suppress(trio.BrokenResourceError):
                    await process.stdin.send_all(b'{"id":0,"method":"Browser.close"}\0')
                    async for _ in process.stdout:
                        pass
                    await process.child.wait()
            raise

    def _failure(self, why: str) -> ActionError:
        if self.started.is_set():
            return ActionError("browser_crashed", "the browser exited; the next command starts a new one")
        return ActionError("browser_launch_failed", f"{self._program} did not start: {why}")

    def _end(self, reason: ActionError) -> None:
        self.connection.end(reason)
        for page in list(self._pages.values()):
            self._drop(page, reason)
        self.started.set()

    async def _start(self, downloads: Path) -> None:
        root = self._root
        root.handlers |= {
            "Target.attachedToTarget": self._on_attached,
            "Target.detachedFromTarget": self._on_detached,
            "Target.targetInfoChanged": self._on_info,
            "Fetch.requestPaused": self._on_request,
        }
        pages = [{"type": "page"}]
        with trio.move_on_after(_START_S):
            version = re.search(r"/(\d+)\.", (await root.call("Browser.getVersion"))["product"])
            if version and int(version[1]) < MIN_VERSION:
                raise ActionError(
                    "browser_outdated",
                    f"{self._program} is version {version[1]}, and Cheetah needs {MIN_VERSION} or later; "
                    "upgrade it, or name another as `executable` under [plugins.browser-control]",
                )
            self._downloads: LaunchedDownloads = LaunchedDownloads(
                root, downloads, self._host.origins, self._open_hidden, self._sessions
            )
            root.tell("Target.setDiscoverTargets", discover=True, filter=pages)
            await root.call("Fetch.enable", patterns=DOCUMENT_REQUESTS)
            await root.call(
                "Target.setAutoAttach",
                autoAttach=True,
                waitForDebuggerOnStart=True,
                flatten=True,
                filter=pages,
            )
            self.started.set()
            return
        raise self._failure(f"it gave no answer in {_START_S} s")

    def _send(self, message: Json) -> None:
        """At once if the pipe has room, since a turn of the scheduler is much of a round trip."""
        self._unsent += encode(message) + b"\0"
        self._flush()
        if self._unsent:
            self._backlog.notify()

    def _flush(self) -> None:
        if self._pipe:
            with suppress(BlockingIOError):
                try:
                    del self._unsent[: os.write(self._pipe.fileno(), self._unsent)]
                except BrokenPipeError:  # The reader is about to find that the browser has gone.
                    self._unsent.clear()

    async def _write(self, pipe: trio.lowlevel.FdStream) -> None:
        self._pipe = pipe
        try:
            while True:
                await self._backlog.until(lambda: self._unsent)
                await trio.lowlevel.wait_writable(pipe)
                self._flush()
        finally:
            self._pipe = None

    async def _read(self, pipe: trio.abc.ReceiveStream) -> None:
        partial: list[bytes] = []
        while chunk := await pipe.receive_some(1 << 18):
            *ends, rest = bytes(chunk).split(b"\0")
            for end in ends:
                self.connection.feed(read_json(b"".join([*partial, end])))
                partial.clear()
            partial.append(rest)

    async def _keep_log(self, pipe: trio.abc.ReceiveStream) -> None:
        async for chunk in pipe:
            self._log = (self._log + chunk)[-_LOG_TAIL:]

    async def open_page(self, session: str | None, *, adopt: bool = True, **options: bool) -> CdpPage:
        async with self._turns:  # Else many at once would all run out of time together.
            return await self._open_page(session, adopt, options)

    async def close_session(self, session: str) -> None:
        await self._sessions.close(session)
        for page in list(self._pages.values()):
            if page.traits.get("session") == session:
                self._drop(page, ActionError("tab_closed", "the tab's session was closed"))

    async def _open_page(self, session: str | None, adopt: bool, options: dict[str, bool]) -> CdpPage:
        self._opening += 1
        try:
            # Shielded, since a page that is made and never claimed would stay open for good.
            with trio.fail_after(_START_S, shield=True):
                wanted = {name: True for name, value in options.items() if value} | await self._sessions.open(
                    session
                )
                target = (await self._root.call("Target.createTarget", url="about:blank", **wanted))[
                    "targetId"
                ]
                await self._changes.until(lambda: target in self._unclaimed or self._root.ended)
                await self._locate(self._unclaimed.get(target), target)
                page = self._unclaimed[target]
                # The blank page has to finish loading, or its events would pass for the next one's.
                await page.session.call("Runtime.evaluate", expression="0")
                del self._unclaimed[target]
        except trio.TooSlowError:
            raise ActionError("browser_error", f"the browser opened no tab in {_START_S} s") from None
        else:
            if adopt:
                self._tabs.adopt(page)
            return page
        finally:
            self._opening -= 1
            self._adopt_strays()

    @asynccontextmanager
    async def _open_hidden(self, asker: CdpPage) -> AsyncIterator[CdpPage]:
        page = await self.open_page(asker.traits.get("session"), adopt=False, background=True)
        try:
            yield page
        finally:
            self._root.tell("Target.closeTarget", targetId=page.frame_id)

    async def focus(self, page: CdpPage) -> None:
        await page.session.call("Page.bringToFront")

    async def close(self, page: CdpPage) -> None:
        with suppress(CdpError):
            await self._root.call("Target.closeTarget", targetId=page.frame_id)
        self._drop(page, ActionError("tab_closed", "the tab was closed"))

    def download(self, page: CdpPage, url: str | None) -> AbstractAsyncContextManager[Download]:
        return self._downloads.expect(page) if url is None else self._downloads.fetch(page, url)

    def _on_attached(self, event: Json) -> None:
        info, session = event["targetInfo"], self.connection.session(event["sessionId"])
        target = info["targetId"]
        page = self._pages[target] = CdpPage(self, session, target, self._host.origins, self._nursery)
        if name := self._sessions.name_of(info.get("browserContextId")):
            page.traits["session"] = name
        if self._settings.headless:
            size = {"width": self._settings.width, "height": self._settings.height}
            session.tell("Emulation.setDeviceMetricsOverride", **size, deviceScaleFactor=1, mobile=False)
        session.tell("Runtime.runIfWaitingForDebugger")
        if opener := self._pages.get(info.get("openerId", "")):
            self._downloads.inherit(page, opener)
            self._adopt(page, opener)
        else:
            # Until the reply to createTarget comes, ours look like those that a person opens.
            self._unclaimed[target] = page
            self._changes.notify()
            self._adopt_strays()

    def _adopt_strays(self) -> None:
        while self._unclaimed and not self._opening:
            page = self._unclaimed.popitem()[1]
            # A link that is opened in a new tab has no opener. Its page has said that one is due.
            due = (each for each in self._pages.values() if each.frames.popups_due > 0)
            opener = next((each for each in due if each.traits == page.traits), None)
            self._adopt(page, opener)
            if opener:
                opener.count_popup(-1)

    def _adopt(self, page: CdpPage, opener: CdpPage | None) -> None:
        async def locate() -> None:
            with suppress(ActionError):
                await self._locate(page, page.frame_id)

        if page.session.ended:
            return
        if self._tabs.full:
            self._root.tell("Target.closeTarget", targetId=page.frame_id)
        else:
            self._tabs.adopt(page, opener=opener)
            self._nursery.start_soon(locate)

    async def _locate(self, page: CdpPage | None, target: str) -> None:
        window = await self._root.call("Browser.getWindowForTarget", targetId=target)
        if page:
            page.window_id = window["windowId"]
            page.listener.on_change()

    def _on_detached(self, event: Json) -> None:
        if page := self._pages.get(event.get("targetId", "")):
            self._drop(page, ActionError("tab_closed", "the tab was closed"))

    def _drop(self, page: CdpPage, reason: ActionError) -> None:
        if self._pages.pop(page.frame_id, None):
            page.end(reason)
            self._downloads.on_page_end(page, reason)
            self._changes.notify()

    def _on_info(self, event: Json) -> None:
        info = event["targetInfo"]
        if page := self._pages.get(info["targetId"]):
            page.describe(info)

    def _on_request(self, event: Json) -> None:
        if page := self._pages.get(event["frameId"]):
            self._nursery.start_soon(page.screen, self._root, event)
        else:
            self._root.tell("Fetch.continueRequest", requestId=event["requestId"])
