"""A cooperative page: one browser tab on one origin, whose documents connect in turn.

Whoever visits the page can make it say anything. So its replies are checked, are matched only to
requests on its own socket, and cannot name another origin. Any other message ends it.
"""

import itertools
import math
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any, Literal, NoReturn

import trio
from pydantic import Field
from websockets import ConnectionClosed
from websockets.frames import CloseCode
from websockets.trio.server import ServerConnection

from cheetah_core import ActionError, CheetahError, Model, Origin, Origins, Refused
from cheetah_core.protocol import encode, shorten, validate

from ..._interface.driver import Area, Document, DocumentGone, Download, Listener, LoadStage, NotSent
from ..._support.changes import Changes
from ..._support.json import Json, read_json
from .journal import CooperativeJournal

RETURN_S = 10  # How long a tab may be without a document that is connected.
_LEAVING_S = 10
_POLL_S = 0.02

_CODES = {
    "ambiguous_selector",
    "element_not_editable",
    "element_not_found",
    "element_not_interactable",
    "field_locked",
    "frame_not_found",
    "invalid_selector",
    "invalid_value",
    "navigation_failed",
    "no_history",
    "option_not_found",
    "page_changed",
}
# The parts of a reply that the agent itself reads.
_SHAPES: dict[str, dict[str, Any]] = {
    "address": {"url": str, "title": str},
    "aim": {"x": int | float, "y": int | float},
    "aim_drop": {"x": int | float, "y": int | float},
    "focus": {"focused": bool},
    "get_dom": {"html": str, "url": str},
    "get_snapshot": {"snapshot": str, "next_reference": int},
    "holds_keys": {"holds": bool},
    "look_again": {"checked": bool | str | None},
    "look_at_box": {"checked": bool | str, "radio": bool},
    "next_key": {"holds": bool, "editable": bool},
    "observe": {"attached": bool, "visible": bool, "content": str | None},
    "quiet": {"quiet": bool},
}
# A site may serve a copy of the script's first revision, which would ignore these params or lack these operations.
_LATER_PARAMS = {"button": "left", "count": 1, "modifiers": [], "position": None}
_LATER_OPERATIONS = {
    *("aim_drop", "begin_keys", "get_console", "get_requests", "get_value", "list_matches", "look_at_box"),
    *("begin_picture", "scroll_into_view", "suggest", "travel"),
}
_AGENTS_KEYS = {"_capture", "blocked", "dialogs", "opened_tab_ids", "tab_id"}


class _Fault(Model):
    code: str
    message: str


class _Reply(Model):
    type: Literal["reply"]
    id: int
    value: Json | None = None
    error: _Fault | None = None


class _News(Model):
    type: Literal["here", "leaving"]
    url: str
    title: str


class _Dialog(Model):
    type: Literal["dialog"]
    kind: Literal["alert", "confirm", "prompt"]
    message: str = Field(max_length=10_000)


_MESSAGES: dict[str, type[_Reply | _News | _Dialog]] = {
    "reply": _Reply,
    "here": _News,
    "leaving": _News,
    "dialog": _Dialog,
}


async def send(socket: ServerConnection, message: Json) -> None:
    await socket.send(encode(message), text=True)


def _unsupported(what: str) -> NoReturn:
    raise ActionError("unsupported", f"a cooperative page cannot {what}")


class CooperativePage:
    """Both the `Page` and its top `Document`. ``key`` lets the tab's next document take its place."""

    input = None
    deadline_s = math.inf

    def __init__(self, origin: Origin, label: str | None, origins: Origins) -> None:
        self.journal = CooperativeJournal(self._ask, origins)
        self.listener = Listener()
        self.origin = origin
        self.key = secrets.token_urlsafe(24)
        self.url, self.title = f"{origin}/", ""
        self.window_id: int | None = None
        self.traits: Json = {"driver": "page", "label": label}
        self.ended: ActionError | None = None
        self._socket: ServerConnection | None = None
        self._revision = 1
        self._banner: str | None = None
        self._typed: list[
            str
        ] = []  # The last text that this document was given, and earlier ones that are secret.
        self._serving = trio.CancelScope()
        self._numbers = itertools.count(1)
        self._replies: dict[int, _Reply | None] = {}
        self._leaving_until = -math.inf
        self._changes = Changes()

    async def serve(self, socket: ServerConnection, revision: int) -> None:
        """Talk to one document, then wait for the next. If none comes, the page ends."""
        self._serving.cancel()
        self._socket, self._typed = None, []
        with trio.CancelScope() as self._serving:
            try:
                await send(socket, {"type": "welcome", "resume": self.key})
                self._socket, self._leaving_until, self._revision = socket, -math.inf, revision
                self._changes.notify()
                while True:
                    self._receive(await socket.recv(decode=False))
            except ConnectionClosed as closed:
                if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
                    self._end(ActionError("too_large", "the page's reply was over the limit of 32 MiB"))
                    return
            except (CheetahError, ValueError, RecursionError) as error:
                reason = ActionError("page_misbehaved", f"the page was dropped: {shorten(str(error), 200)}")
                self._end(reason)
                await send(socket, {"type": "refused", "code": reason.code, "message": reason.message})
                return
            self._socket = None
            self._changes.notify()
            await trio.sleep(RETURN_S)
            why = f"the page closed, or went where none of its site connected within {RETURN_S:g} s"
            self._end(ActionError("page_disconnected", why))

    def _receive(self, data: bytes) -> None:
        raw = read_json(data)
        model = _MESSAGES.get(str(raw.get("type"))) if isinstance(raw, dict) else None
        if model is None:
            raise Refused("invalid_request", "a page can only answer requests")
        message = validate(model, raw)
        if isinstance(message, _Reply):
            if message.id in self._replies:
                self._replies[message.id] = message
        elif isinstance(message, _News):
            self._check_url(message.url)
            leaving = message.type == "leaving"
            self._leaving_until = trio.current_time() + _LEAVING_S if leaving else -math.inf
            self._describe(message.url, message.title)
        elif isinstance(message, _Dialog):
            self.listener.on_dialog(message.kind, message.message)
        self._changes.notify()

    def _check_url(self, url: object) -> None:
        with suppress(ActionError):
            if isinstance(url, str) and Origin.of(url) == self.origin:
                return
        raise ActionError("page_misbehaved", "the page claimed an address outside its origin")

    def _describe(self, url: str, title: str) -> None:
        described = shorten(url, 2000), shorten(title, 2000)
        if described != (self.url, self.title):
            self.url, self.title = described
            self.listener.on_change()

    def _end(self, reason: ActionError) -> None:
        self.ended, self._socket = reason, None
        self._changes.notify()
        self.listener.on_close(reason)

    async def _connected(self) -> ServerConnection:
        await self._changes.until(lambda: self._socket or self.ended)
        if self.ended:
            raise NotSent(self.ended.code, self.ended.message)
        assert self._socket
        return self._socket

    async def call(self, request: Json, then: Json | None = None) -> Json:
        socket, number = await self._connected(), next(self._numbers)
        # The connection has proved the origin, so the page has no say in which site it is.
        if str(self.origin) not in request["sites"]:
            return {"site": str(self.origin)}
        if self._revision < 2 and self._needs_later_script(request["operation"], request["params"]):
            _unsupported(
                "do this with its site's old copy of the script; save `cheetah browser script` again"
            )
        self._banner = request["banner"]
        # Other sites, and what other documents were told in secret, are none of its business.
        known = [pair for pair in request.get("secrets", ()) if any(pair[0] in text for text in self._typed)]
        if "text" in request["params"]:
            kept = [text for text in self._typed if any(secret in text for secret, _ in known)]
            self._typed = [*{*kept, request["params"]["text"]}]
        asked = {**request, "sites": [str(self.origin)], "secrets": known}
        self._replies[number] = None
        try:
            with suppress(ConnectionClosed):
                answer = {"accept": self.listener.accept_dialogs, "text": self.listener.dialog_text}
                await send(socket, {"type": "request", "id": number, "request": asked, **answer})
            await self._changes.until(lambda: self._replies[number] or self._socket is not socket)
            reply = self._replies[number]
        finally:
            del self._replies[number]
        if reply is None:
            if self.ended:
                raise ActionError(self.ended.code, self.ended.message)
            raise DocumentGone(ran=True)
        return self._checked(request["operation"], reply)

    def _needs_later_script(self, operation: str, params: Json) -> bool:
        pointing = operation in ("aim", "imitate_click")
        unusual = pointing and any(params.get(key, usual) != usual for key, usual in _LATER_PARAMS.items())
        return unusual or operation in _LATER_OPERATIONS or self.listener.dialog_text is not None

    async def _ask(self, operation: str, **params: Any) -> Json:
        """For what a debugger would tell. The page's origin was allowed when it connected."""
        request = {
            "operation": operation,
            "params": params,
            "sites": [str(self.origin)],
            "banner": self._banner,
        }
        reply = await self.call(request)
        if "error" in reply:
            raise ActionError(reply["error"]["code"], reply["error"]["message"])
        value: Json = reply["value"]
        return value

    async def find_listeners(self) -> None:
        if self._revision > 1:
            await self._ask("find_listeners")

    @asynccontextmanager
    async def catch_chooser(self) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        async def caught() -> None:
            while not (await self._ask("chooser_caught")).get("caught"):
                await trio.sleep(_POLL_S)

        try:
            await self._ask("catch_chooser")
            yield caught
        finally:
            with trio.move_on_after(1, shield=True), suppress(ActionError):
                await self._ask("release_chooser")

    def _checked(self, operation: str, reply: _Reply) -> Json:
        if fault := reply.error:
            code = fault.code if fault.code in _CODES else "page_error"
            return {"error": {"code": code, "message": shorten(fault.message, 1000)}}
        value, shape = reply.value, _SHAPES.get(operation, {})
        if (
            value is None
            or value.keys() & _AGENTS_KEYS
            or not all(key in value and isinstance(value[key], kind) for key, kind in shape.items())
        ):
            raise ActionError("page_misbehaved", f"the page's reply to {operation} has the wrong shape")
        if "url" in value:
            self._check_url(value["url"])
        return {"value": value}

    async def enter(self) -> Document:
        _unsupported("reach into a frame")

    async def arrive(self) -> None:
        with trio.move_on_at(self._leaving_until):
            await self._changes.until(lambda: not self.busy or self.ended)

    @property
    def top(self) -> Document:
        return self

    @property
    def busy(self) -> bool:
        return self._socket is None or trio.current_time() < self._leaving_until

    async def ready(self) -> None:
        """An abandoned request leaves nothing behind that the agent could undo."""

    async def refresh(self) -> None:
        """The page reports its own changes."""

    async def navigate(self, url: str, until: LoadStage) -> int | None:
        _unsupported("be sent to a URL; click a link")

    async def travel(self, step: int, until: LoadStage) -> int | None:
        with suppress(DocumentGone):
            await self._ask("travel", step=step)
        await self._connected()
        return None

    async def screenshot(self, area: Area | None = None) -> bytes:
        _unsupported("take a screenshot")

    async def focus(self) -> None:
        _unsupported("come to the front")

    async def close(self) -> None:
        _unsupported("close its tab")

    def download(self, url: str | None) -> AbstractAsyncContextManager[Download]:
        _unsupported("download files")
