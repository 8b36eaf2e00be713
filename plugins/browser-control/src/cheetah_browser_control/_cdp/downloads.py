"""Downloads in a browser that is driven over CDP.

A URL is fetched by sending a spare tab to it and marking the response as an attachment. The request
so has the browser's cookies, and each hop meets the same policy as any navigation.
"""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import trio

from cheetah_core import ActionError, Origins

from .._interface.driver import Downloaded
from .._origins import check_shown
from .._support.changes import Changes
from .._support.json import Json
from .connection import Session
from .page import CdpPage

_IDLE_S = 60
_CLAIM_S = 10
_MAX_HOPS = 10

# Opens a spare tab that has the cookies of the one given.
OpenHidden = Callable[[CdpPage], AbstractAsyncContextManager[CdpPage]]


def _failed(why: str) -> ActionError:
    return ActionError("download_failed", why)


class Transfer:
    def __init__(self, page: CdpPage) -> None:
        self.pages = [page]  # The one that it comes through, then those that this has opened since.
        self.asker = page
        self.guid = self.url = self.name = ""
        self.size = self.hops = 0
        self.let_through = False  # Whether the browser has been given its response to save.
        self.file: Path | None = None  # Set once it is whole.
        self.error: ActionError | None = None
        self.changes = Changes()

    def fail(self, error: ActionError) -> None:
        if not self.file:
            self.error = self.error or error
            self.changes.notify()

    async def begun(self) -> None:
        await self.changes.until(lambda: self.guid or self.error)
        if self.error:
            raise self.error

    async def finished(self, max_bytes: int | None) -> Downloaded:
        while True:
            if self.error:
                raise self.error
            if max_bytes is not None and self.size > max_bytes:
                raise ActionError("too_large", f"the file is over max_bytes, {max_bytes:,}")
            if self.file:
                return Downloaded(self.url, self.name, self.file)
            with trio.move_on_after(_IDLE_S) as idle:
                await self.changes.until(partial(self._has_moved, self.size))
            if idle.cancelled_caught:
                raise _failed(f"nothing arrived for {_IDLE_S} s")

    def _has_moved(self, size: int) -> bool:
        return self.size != size or self.file is not None or self.error is not None


class Downloads(ABC):
    """Matches the files that a browser reports to the commands that wait for them."""

    def __init__(self, origins: Origins, open_hidden: OpenHidden) -> None:
        self._origins = origins
        self._open_hidden = open_hidden
        self._transfers: list[Transfer] = []

    @abstractmethod
    def _discard(self, guid: str) -> None:
        """Stop a transfer, and remove the browser's copy."""

    @asynccontextmanager
    async def expect(self, page: CdpPage) -> AsyncIterator[Transfer]:
        transfer = Transfer(page)
        self._transfers.append(transfer)
        try:
            yield transfer
        finally:
            if transfer.let_through:  # It would outlive its tab, and cannot be stopped until it has an id.
                with trio.move_on_after(_CLAIM_S, shield=True), suppress(ActionError):
                    await transfer.begun()
            self._transfers.remove(transfer)
            if transfer.guid:
                self._discard(transfer.guid)

    @asynccontextmanager
    async def fetch(self, page: CdpPage, url: str) -> AsyncIterator[Transfer]:
        async with self._open_hidden(page) as spare, self.expect(spare) as transfer:
            transfer.asker = page
            session = spare.session
            # A page that screens its own requests goes on doing so.
            screen = session.handlers.get("Fetch.requestPaused")

            def on_paused(event: Json) -> None:
                if screen and not event.keys() & {"responseStatusCode", "responseErrorReason"}:
                    screen(event)
                else:
                    self._on_response(session, transfer, event)

            session.handlers["Fetch.requestPaused"] = on_paused
            stages = ["Request", "Response"] if screen else ["Response"]
            session.tell("Network.setBypassServiceWorker", bypass=True)
            await session.call("Fetch.enable", patterns=[{"requestStage": stage} for stage in stages])
            referrer = {"referrer": page.url} if page.url.startswith("http") else {}
            with trio.move_on_after(_IDLE_S):
                answer = await session.call(
                    "Page.navigate", url=url, referrerPolicy="strictOriginWhenCrossOrigin", **referrer
                )
                if spare.blocked:
                    raise spare.blocked
                if not answer.get("isDownload"):
                    transfer.fail(_failed(f"the request failed: {answer.get('errorText', 'no file came')}"))
                await transfer.begun()
            if not transfer.guid:
                raise _failed(f"nothing arrived for {_IDLE_S} s")
            yield transfer

    def inherit(self, page: CdpPage, opener: CdpPage) -> None:
        for transfer in self._transfers:
            if opener in transfer.pages:
                transfer.pages.append(page)

    def on_page_end(self, page: CdpPage, reason: ActionError) -> None:
        for transfer in self._transfers:
            if page in (transfer.pages[0], transfer.asker):
                transfer.fail(ActionError(reason.code, reason.message))

    def _on_response(self, session: Session, transfer: Transfer, event: Json) -> None:
        request, status = event["requestId"], event.get("responseStatusCode")
        headers = {header["name"].lower(): header["value"] for header in event.get("responseHeaders", ())}
        transfer.hops += 1
        if transfer not in self._transfers:  # Its tab is closing, and a download would outlive that.
            session.tell("Fetch.failRequest", requestId=request, errorReason="Aborted")
        elif status is None or (300 <= status < 400 and "location" in headers and transfer.hops <= _MAX_HOPS):
            session.tell("Fetch.continueRequest", requestId=request)
        elif status >= 300:
            if "location" in headers and status < 400:
                transfer.fail(ActionError("too_many_redirects", f"more than {_MAX_HOPS} redirects"))
            else:
                transfer.fail(ActionError("http_error", f"HTTP {status}", details={"status": status}))
            session.tell("Fetch.failRequest", requestId=request, errorReason="Aborted")
        else:
            kind, _, rest = headers.get("content-disposition", "").partition(";")
            headers["content-disposition"] = f"attachment;{kind + ';' if '=' in kind else ''}{rest}"
            transfer.let_through = True
            listed = [{"name": name, "value": value} for name, value in headers.items()]
            session.tell(
                "Fetch.continueResponse", requestId=request, responseCode=status, responseHeaders=listed
            )

    def _claim(self, frame_id: str, guid: str, url: str, name: str) -> bool:
        """A download has begun. Returns whether a command was waiting for it."""
        for transfer in self._transfers:
            if not transfer.guid and any(frame_id in page.frame_ids for page in transfer.pages):
                transfer.guid, transfer.url, transfer.name = guid, url, name
                try:
                    if not url.startswith("data:"):
                        check_shown(self._origins, url)
                except ActionError as denial:
                    transfer.fail(denial)
                transfer.changes.notify()
                return True
        return False

    def _advance(self, guid: str, size: int, file: Path | None, failure: str | None) -> bool:
        """A download has moved on. Returns whether a command is waiting for it."""
        for transfer in self._transfers:
            if transfer.guid == guid:
                if failure:
                    transfer.fail(_failed(failure))
                transfer.size, transfer.file = size, file
                transfer.changes.notify()
                return True
        return False
