"""A tab as a target: a driver's page, with the origin policy in front of every use of it.

Each request to the page script lists the sites that policy has approved, and the script declines to
work anywhere else. The check and the action so meet the same document, and share one round trip.
"""

import math
import re
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Protocol, TypeVar

import trio

from cheetah_core import ActionError, Origin, Origins, OutcomeUnknown, Payload, PolicyDenied, Refused
from cheetah_core.protocol import shorten

from .._interface.driver import Document, DocumentGone, Listener, NotSent, Page
from .._origins import check_shown, confirm
from .secrets import Secrets
from .selectors import USUAL_WAIT_MS, Unmatched, is_css, with_matches, with_suggestions
from .windows import Windows

QUIET_MS = 100
POLL_S = 0.02

_BLANK = "about:"
# The browser's own "cannot be reached" page is not what was asked for, so its content is never read.
_ERROR_PAGE = "chrome-error:"
_ON_ANY_PAGE = ("address", "get_page_info", "quiet", "tick")
# What a page does this soon after a command is put down to the command.
_AFTERMATH_S = 2
# With these, the tab is still there but nothing says what the page did with the request.
_UNANSWERED = ("browser_error", "page_changed", "page_error", "page_misbehaved", "tab_crashed")
_MAX_SITES = 16
_MAX_NOTES = 20
_MAX_TEXT = 2000
_MAX_PAST_SECRETS = 256
_EXPLAIN_S = 5
_ASKS_FOR_SECRET = re.compile(r"pass(word|code|phrase)|\b(pin|otp|code)\b", re.IGNORECASE)

T = TypeVar("T")


def maybe_done(cause: ActionError) -> OutcomeUnknown:
    return OutcomeUnknown(cause.code, f"{cause.message}; the action may have taken effect")


class Locked(ActionError):
    """A field is disabled or read-only. That may pass, as being of the wrong kind does not."""

    def __init__(self, message: str) -> None:
        super().__init__("element_not_editable", message)


class TabEvents(Protocol):
    """What a tab reports to its keeper."""

    on_work: Callable[["Tab", str, str], None]

    def changed(self) -> None: ...

    def catch_up(self, tab: "Tab") -> None: ...

    def forget(self, tab: "Tab", reason: ActionError) -> None: ...


class Tab(Listener):
    """The handle of a ``tab_id`` target."""

    def __init__(
        self, tab_id: int, page: Page, windows: Windows, origins: Origins, events: TabEvents
    ) -> None:
        self.id = tab_id
        self.page = page
        self.command_id: str | None = None
        self.accept_dialogs = False
        self.next_reference = 1
        self.closed: ActionError | None = None  # Why it is gone.
        self.touched = False  # Whether the command in hand may have had an effect on the page.
        self.limit = trio.CancelScope()  # That command's default time limit.
        # The answer to a `tick` that was sent behind the last change.
        self.early_tick: Callable[[], Awaitable[Payload]] | None = None
        self.secrets = Secrets()  # Those since the last `navigate`.
        self.past_secrets = Secrets(_MAX_PAST_SECRETS)  # All of them, for the journal, which outlasts that.
        self._windows = windows
        self._events = events
        self._origins = origins
        self._sites: list[str] = []
        self._answering = (
            False  # Whether the top document carried out the tab's last request, and is still there.
        )
        self._frame_source = ""
        self._notes: dict[str, list[Any]] = {}
        self._driven_until = -math.inf
        page.listener = self

    @property
    def driven(self) -> bool:
        return trio.current_time() < self._driven_until

    @property
    def window_id(self) -> int | None:
        return self._windows.id_of(self.page)

    @contextmanager
    def effect(self) -> Iterator[None]:
        """Put around whatever acts on the page. From then on, losing the page leaves the outcome unknown."""
        if self.closed:
            raise NotSent(self.closed.code, self.closed.message)
        before, self.touched = self.touched, True
        try:
            yield
        except ActionError as error:
            unsent = isinstance(error, NotSent) or (isinstance(error, DocumentGone) and not error.ran)
            if unsent or not self.doubt(error):  # Or else the page has answered, with a refusal.
                self.touched = before
            raise

    def doubt(self, error: ActionError) -> OutcomeUnknown | None:
        """What to raise in place of ``error``, if with it the command may have taken effect."""
        if not self.touched or isinstance(error, PolicyDenied):
            return None
        cause = error if error.code in _UNANSWERED else self.closed
        return maybe_done(cause) if cause else None

    @contextmanager
    def working(self, what: str) -> Iterator[None]:
        """Put around an action or a capture, so that a person who shares the tab is shown it."""
        self._driven_until, outcome = math.inf, "stopped"
        self._events.on_work(self, what, "running")
        try:
            yield
            outcome = "done"
        except ActionError as error:
            outcome = error.code
            raise
        finally:
            self._driven_until = trio.current_time() + _AFTERMATH_S
            self._events.on_work(self, what, outcome)

    def summary(self) -> Payload:
        """With no address or title if policy does not allow the page."""
        page = self.page
        url, title = (shorten(self.secrets.hide(text), _MAX_TEXT) for text in (page.url, page.title))
        shown: Payload = {"url": url, "title": title}
        try:
            check_shown(self._origins, page.url)
        except ActionError:
            shown = {"url": None, "title": None}
        place = {"window_id": self.window_id, "worker": page is self._windows.worker}
        return {"id": self.id, **shown, **place, **page.traits}

    async def read(self, operation: str, /, *, frame: Sequence[str] = (), **params: Any) -> Payload:
        """Run an operation of the page script that is safe to repeat, again if a navigation cuts it off."""
        while True:
            with suppress(DocumentGone):
                return await self.call(await self.document(frame), operation, params, top=not frame)
            await trio.sleep(POLL_S)

    async def change(
        self,
        operation: str,
        /,
        *,
        frame: Sequence[str] = (),
        found: bool = False,
        ticks: bool = False,
        **params: Any,
    ) -> Payload:
        """Run an operation of the page script at most once.

        From then on a timeout leaves the outcome unknown. So a document that may be new, away, hung or still
        without the element is first asked something harmless. ``found`` says that the element has been seen.
        ``ticks`` sends the `tick` of `following` along, which then need not wait for the page to be drawn.
        """
        while True:
            if frame or self.page.busy or not self._answering:
                if not found and (selector := params.get("selector")):
                    await self.read("get_attribute", frame=frame, selector=selector, attribute="id")
                else:
                    await self.read("address", frame=frame)
            document = await self.document(frame)
            try:
                with self.effect():
                    return await self.call(document, operation, params, top=not frame, ticks=ticks)
            except DocumentGone as gone:
                if gone.ran:
                    raise
            await trio.sleep(POLL_S)

    async def patiently(
        self, attempt: Callable[[], Awaitable[T]], wait_s: float, not_yet: Collection[str]
    ) -> T:
        """Try until ``attempt`` gets past the codes ``not_yet``, or has touched the page.

        If a selector is at fault in the end, the error says what the page has instead.
        """
        deadline, touched = trio.current_time() + wait_s, self.touched
        while True:
            try:
                return await attempt()
            except ActionError as error:
                passing = error.code in not_yet or isinstance(error, Locked)
                if not passing or self.touched != touched or trio.current_time() >= deadline:
                    if isinstance(error, Unmatched):
                        raise await self._explained(error) from None
                    raise
            await trio.sleep(POLL_S)

    async def _explained(self, error: Unmatched) -> ActionError:
        params: Payload = {"selector": error.selector}
        with trio.move_on_after(_EXPLAIN_S), suppress(ActionError, Refused):
            if error.code != "ambiguous_selector":
                return with_suggestions(
                    error, await self.call(error.document, "suggest", params, top=error.top)
                )
            params["next_reference"] = self.next_reference
            reply = await self.call(error.document, "list_matches", params, top=error.top)
            explained = with_matches(error, reply)
            self.next_reference = reply["next_reference"]
            return explained
        return ActionError(error.code, error.message)

    async def find(self, operation: str, selector: str) -> Payload:
        """`read`, for an element of the top document, with the wait that an action has by default."""
        wait_s = 0 if is_css(selector) else USUAL_WAIT_MS / 1000
        not_yet = ("element_not_found", "element_not_interactable")
        return await self.patiently(lambda: self.read(operation, selector=selector), wait_s, not_yet)

    def add_secret(self, text: str, *, by_keys: bool = False) -> None:
        self.secrets.add(text)
        self.past_secrets.add(text, by_keys=by_keys)

    async def document(self, frame: Sequence[str]) -> Document:
        """Follow selectors of frames, each inside the one before."""
        while True:
            with suppress(DocumentGone):
                document = self.page.top
                for depth, selector in enumerate(frame):
                    await self._choose_frame(document, selector, top=not depth)
                    document = await document.enter()
                return document
            await trio.sleep(POLL_S)

    async def settle(self, timeout_s: float, *, quiet_ms: int = QUIET_MS) -> bool:
        """Wait until the page is loaded, has no request open, and keeps its content for ``quiet_ms``."""
        with trio.move_on_after(timeout_s):
            while True:
                was_busy = self.page.busy
                answer = await self.read("quiet", quiet_ms=0 if was_busy else quiet_ms)
                if answer["quiet"] and not was_busy and not self.page.busy:
                    return True
                await trio.sleep(POLL_S)
        return False

    def note(self, key: str, value: Any) -> None:
        """Keep something for the payload of this tab's current or next command."""
        if len(notes := self._notes.setdefault(key, [])) < _MAX_NOTES:
            notes.append(value)

    def take_notes(self) -> Payload:
        notes, self._notes = self._notes, {}
        return {key: self.secrets.hide(values) for key, values in notes.items()}

    def on_change(self) -> None:
        self._events.changed()

    def on_document(self) -> None:
        self._answering = False
        self._events.catch_up(self)

    def on_dialog(self, kind: str, message: str) -> bool:
        if kind == "prompt" and self.dialog_text and _ASKS_FOR_SECRET.search(message):
            self.add_secret(self.dialog_text)
        shown = shorten(message, _MAX_TEXT) if self.summary()["url"] else None
        self.note("dialogs", {"type": kind, "message": shown, "accepted": self.accept_dialogs})
        return self.accept_dialogs

    def on_blocked(self, denial: ActionError) -> None:
        self.note("blocked", denial.message)

    def on_close(self, reason: ActionError) -> None:
        self.closed = reason
        self._events.forget(self, reason)

    async def _choose_frame(self, document: Document, selector: str, *, top: bool) -> None:
        try:
            self._frame_source = (await self.call(document, "choose_frame", {"selector": selector}, top=top))[
                "src"
            ]
        except Unmatched as error:
            if error.code == "element_not_found":
                raise Unmatched("frame_not_found", error.message, selector, document, top=top) from None
            raise

    async def call(
        self, document: Document, operation: str, params: Payload, *, top: bool, ticks: bool = False
    ) -> Payload:
        """One try at an operation, if policy allows the document. May raise `DocumentGone`."""
        request = {
            "operation": operation,
            "params": params,
            "banner": self._windows.banner(self.page) if top else None,
            "secrets": [*self.secrets.for_page().items()],
        }
        free = (
            [_BLANK, _ERROR_PAGE] if operation in _ON_ANY_PAGE and (top or operation == "tick") else [_BLANK]
        )
        self._answering = False

        async def attempt() -> Payload:
            if operation == "tick" and (early := self.early_tick):
                self.early_tick = None
                return await early()
            whole = {**request, "sites": [*free, *self._sites]}
            return await document.call(whole, {**whole, "operation": "tick", "params": {}} if ticks else None)

        while "site" in (reply := await attempt()):
            if reply["site"] == _ERROR_PAGE:
                if not top and self._frame_source.startswith("http"):
                    await self._approve(str(Origin.of(self._frame_source)))
                raise ActionError("navigation_failed", f"the {'page' if top else 'frame'} did not load")
            await self._approve(reply["site"])
        if "error" in reply:
            code, message = reply["error"]["code"], self.secrets.hide(reply["error"]["message"])
            if code in ("ambiguous_selector", "element_not_found") and "selector" in params:
                raise Unmatched(code, message, params["selector"], document, top=top)
            raise Locked(message) if code == "field_locked" else ActionError(code, message)
        self._answering = top
        self.early_tick = reply.get("then", self.early_tick)
        value: Payload = self.secrets.hide(reply["value"])
        return value

    async def _approve(self, site: str) -> None:
        if not site.startswith(("http://", "https://")):
            raise PolicyDenied(f"{site} pages have no origin that could be allowed", rule="policy.origins")
        try:
            await confirm(self._origins, site)
        except OSError:
            raise ActionError("navigation_failed", f"cannot look up the address of {site}") from None
        self._sites = [*self._sites[-_MAX_SITES:], site]
