"""A page's recent requests and console messages. Nothing is kept of a document that policy does not allow."""

import base64
import itertools
import re
from collections import deque
from contextlib import suppress
from functools import partial

from cheetah_core import ActionError, Origins

from .._interface.driver import Message, Request
from .._origins import is_allowed
from .._support.json import Json
from .connection import CdpError, Session

_MAX_BODY_MIB = 5
# The browser holds the bodies, and drops the oldest.
KEPT_BODIES = {
    "maxTotalBufferSize": 20 * 2**20,
    "maxResourceBufferSize": _MAX_BODY_MIB * 2**20,
    "maxPostDataSize": 1,
}

_MAX_KEPT = 500
_MAX_CHARS = 8000
_RELEASE_EVERY = 100
_LEVELS = {"debug": "debug", "info": "info", "warning": "warning", "error": "error", "assert": "error"}
_UNSAID = ("clear", "endGroup", "profile", "profileEnd")
_PREVIEW_CHARS = 100


class CdpJournal:
    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._numbers = itertools.count(1)
        self._requests: dict[int, tuple[Request, Session, str]] = {}
        self._last_hops: dict[str, Request] = {}  # By the browser's id, which redirects keep.
        self._messages: deque[Message] = deque(maxlen=_MAX_KEPT)
        self._heard = self._said = 0

    async def requests(self) -> tuple[list[Request], bool]:
        return [request for request, *_ in self._requests.values()], 1 not in self._requests and bool(
            self._requests
        )

    async def messages(self) -> tuple[list[Message], bool]:
        return list(self._messages), self._said > _MAX_KEPT

    async def body(self, request: Request) -> str:
        _, session, key = self._requests[request.id]
        why = f"it is unfinished, a redirect, over {_MAX_BODY_MIB} MiB, or was dropped with its page"
        if self._last_hops.get(key) is request and request.status is not None:
            try:
                answer = await session.call("Network.getResponseBody", requestId=key)
                return (
                    base64.b64decode(answer["body"]).decode() if answer["base64Encoded"] else answer["body"]
                )
            except UnicodeDecodeError:
                why = "it is not text; see download_files"
            except CdpError:
                pass
        raise ActionError("body_unavailable", f"there is no body of request {request.id}: {why}")

    def listen(self, session: Session) -> None:
        """For the console. The page passes on its requests."""
        allowed: set[int] = set()

        def on_context(event: Json) -> None:
            context = event["context"]
            # Any other world is ours, or another extension's.
            if context.get("auxData", {}).get("isDefault") and is_allowed(self._origins, context["origin"]):
                allowed.add(context["id"])
            else:
                allowed.discard(context["id"])

        session.handlers |= {
            "Runtime.executionContextCreated": on_context,
            "Runtime.executionContextDestroyed": lambda event: allowed.discard(event["executionContextId"]),
            "Runtime.executionContextsCleared": lambda _: allowed.clear(),
            "Runtime.consoleAPICalled": partial(self._on_console, session, allowed),
            "Runtime.exceptionThrown": partial(self._on_console, session, allowed),
        }
        session.tell("Runtime.enable")

    def on_request(self, session: Session, event: Json) -> None:
        key, url = event["requestId"], event["request"]["url"]
        if (earlier := self._last_hops.pop(key, None)) and "redirectResponse" in event:
            earlier.status = event["redirectResponse"]["status"]
        if not (is_allowed(self._origins, url) and is_allowed(self._origins, event["documentURL"])):
            return
        kind, time_ms = event.get("type", "other").lower(), round(event["wallTime"] * 1000)
        request = Request(next(self._numbers), event["request"]["method"], url[:_MAX_CHARS], kind, time_ms)
        self._requests[request.id], self._last_hops[key] = (request, session, key), request
        if len(self._requests) > _MAX_KEPT:
            oldest, _, key = self._requests.pop(next(iter(self._requests)))
            if self._last_hops.get(key) is oldest:
                del self._last_hops[key]

    def on_response(self, event: Json) -> None:
        if request := self._last_hops.get(event["requestId"]):
            request.status = event["response"]["status"]
            # A service worker can answer with what it has fetched from anywhere.
            if event["response"]["url"] != request.url and not is_allowed(
                self._origins, event["response"]["url"]
            ):
                del self._last_hops[event["requestId"]]

    def on_failure(self, event: Json) -> None:
        if request := self._last_hops.get(event["requestId"]):
            request.error = event["errorText"]

    def _on_console(self, session: Session, allowed: set[int], event: Json) -> None:
        self._heard += 1
        if self._heard % _RELEASE_EVERY == 0:  # Else the page could free nothing that it has logged.
            session.tell("Runtime.releaseObjectGroup", objectGroup="console")
        about = event.get("exceptionDetails", event)
        if about.get("executionContextId") not in allowed or event.get("type") in _UNSAID:
            return
        if about is event:
            level, text = _LEVELS.get(event["type"], "log"), _format(event["args"])
        else:
            level, text = "uncaught", _spell(about["exception"]) if "exception" in about else about["text"]
        place = next(iter(about.get("stackTrace", {}).get("callFrames", ())), about)
        url = place.get("url", "")[:_MAX_CHARS] or None
        self._said += 1
        line = place["lineNumber"] + 1 if url else None
        self._messages.append(Message(level, text[:_MAX_CHARS], round(event["timestamp"]), url, line))


def _format(arguments: list[Json]) -> str:
    """As a console shows them, with ``%s`` and the like filled in."""
    words = list(map(_spell, arguments))

    def fill(mark: re.Match[str]) -> str:
        with suppress(IndexError):
            value = words.pop(1)
            return "" if mark[0] == "%c" else value
        return mark[0]

    if words and arguments[0]["type"] == "string":
        words[0] = re.sub(r"%[sdifoOc]", fill, words[0][:_MAX_CHARS])
    return " ".join(words)


def _spell(value: Json) -> str:
    """A ``RemoteObject``. An object shows its first few properties, one level deep."""
    if value["type"] == "string":
        return str(value["value"])
    preview = value.get("preview")
    if not preview or preview.get("subtype") not in (None, "array"):
        plain = {None: "null", True: "true", False: "false"}
        return str(value.get("description") or (plain[value["value"]] if "value" in value else "undefined"))
    is_array, parts = "subtype" in preview, []
    for each in preview["properties"]:
        text = each.get("value", "…")
        if each["type"] == "string":
            # The browser cuts the middle out of a long one, and part of a secret would not be recognised.
            text = f'"{text if len(text) < _PREVIEW_CHARS else "…"}"'
        parts.append(text if is_array else f"{each['name']}: {text}")
    listed = ", ".join([*parts, "…"] if preview["overflow"] else parts)
    return f"[{listed}]" if is_array else f"{{{listed}}}"
