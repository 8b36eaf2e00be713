"""A client of the Chrome DevTools Protocol, free of I/O: messages go out through a function and are fed in.

Events are handled in order, and before any later reply wakes its caller. Handlers never wait.
"""

import itertools
import logging
from collections.abc import Callable, Iterable
from typing import Any

import trio

from cheetah_core import ActionError

from .._support.json import Json

log = logging.getLogger("cheetah.agent")


class CdpError(ActionError):
    """The browser turned a request down."""

    def __init__(self, method: str, reason: str) -> None:
        super().__init__("browser_error", f"the browser refused {method}: {reason}")
        self.reason = reason


class Reply:
    def __init__(self, session: "Session", method: str) -> None:
        self.session = session
        self.method = method
        self.outcome: Json | ActionError = {}
        self.done = trio.Event()

    def settle(self, outcome: Json | ActionError) -> None:
        self.outcome = outcome
        self.done.set()

    async def result(self) -> Json:
        await self.done.wait()
        if isinstance(self.outcome, ActionError):
            raise self.outcome
        return self.outcome


class Session:
    """The channel to one target: the browser, a page, or a frame in another process."""

    def __init__(self, connection: "Connection", session_id: str | None) -> None:
        self.connection = connection
        self.id = session_id
        self.handlers: dict[str, Callable[[Json], object]] = {}
        self.ended: ActionError | None = None

    def tell(self, method: str, /, **params: Any) -> int:
        """Send a request whose reply does not matter."""
        number = next(self.connection._numbers)
        if not self.ended:
            address = {"sessionId": self.id} if self.id else {}
            self.connection._send({"id": number, "method": method, "params": params, **address})
        return number

    def ask(self, method: str, /, **params: Any) -> Reply:
        """Send a request now, whose reply can be waited for later, or never."""
        self.check()
        reply = self.connection._replies[self.tell(method, **params)] = Reply(self, method)
        return reply

    async def call(self, method: str, /, **params: Any) -> Json:
        await trio.lowlevel.checkpoint_if_cancelled()
        return await self.ask(method, **params).result()

    async def call_each(self, method: str, requests: Iterable[Json]) -> list[Json | ActionError]:
        """Send them all at once, and wait for each one's reply or error."""
        await trio.lowlevel.checkpoint_if_cancelled()
        self.check()
        replies = [self.ask(method, **params) for params in requests]
        for reply in replies:
            await reply.done.wait()
        return [reply.outcome for reply in replies]

    def check(self) -> None:
        """Raise why the session has ended, if it has."""
        if self.ended:
            raise _afresh(self.ended)

    def interrupt(self, reason: ActionError) -> None:
        """Fail the calls in flight."""
        replies = self.connection._replies
        for number in [number for number, reply in replies.items() if reply.session is self]:
            replies.pop(number).settle(_afresh(reason))

    def end(self, reason: ActionError) -> None:
        """Fail the calls in flight, and all later ones."""
        self.ended = self.ended or reason
        self.interrupt(self.ended)
        self.connection._sessions.pop(self.id, None)


def _afresh(error: ActionError) -> ActionError:
    """A stored error that was raised again and again would gather every traceback."""
    return DetachedError() if isinstance(error, DetachedError) else ActionError(error.code, error.message)


class DetachedError(CdpError):
    """A frame's session ended, since the frame was removed or moved to another process."""

    def __init__(self) -> None:
        super().__init__("a request", "the frame navigated or closed")


class Connection:
    """Flat sessions over one ordered stream of messages."""

    def __init__(self, send: Callable[[Json], None]) -> None:
        self._send = send
        self._numbers = itertools.count(1)
        self._replies: dict[int, Reply] = {}
        self._sessions: dict[str | None, Session] = {}
        self.root = self.session(None)

    def session(self, session_id: str | None) -> Session:
        if session_id not in self._sessions:
            self._sessions[session_id] = Session(self, session_id)
        return self._sessions[session_id]

    def feed(self, message: Json) -> None:
        if "id" in message:
            if reply := self._replies.pop(message["id"], None):
                error = message.get("error")
                reply.settle(CdpError(reply.method, error["message"]) if error else message["result"])
            return
        session = self._sessions.get(message.get("sessionId"))
        if session and (handler := session.handlers.get(message["method"])):
            try:
                handler(message.get("params", {}))
            except Exception:
                log.exception("cannot handle the browser's %s", message["method"])

    def end(self, reason: ActionError) -> None:
        for session in list(self._sessions.values()):
            session.end(reason)
