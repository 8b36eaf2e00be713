"""The page script and real input, over CDP.

The script runs in an isolated world, where a page can neither see nor alter it. Calls go to an object
of that world, never to a numbered context: numbers are reused from one process to the next.
"""

from typing import Any

import trio

from cheetah_core import ActionError

from .._interface.driver import DocumentGone
from .._interface.keys import MODIFIERS, Key
from .._support.json import Json
from ..page import page_script
from .connection import CdpError, Session
from .frames import Frames
from .health import Health

_NEVER_RAN = ("Cannot find context", "Could not find object")
_INTERRUPTED = ("context was destroyed", "navigated or closed", "Promise was collected")


class CdpDocument:
    """It enters itself in ``known``, which holds one for each of the page's frames that has been used."""

    def __init__(
        self, frames: Frames, health: Health, known: dict[str, "CdpDocument"], frame_id: str, session: Session
    ) -> None:
        known[frame_id] = self
        self._frames = frames
        self._health = health
        self._known = known
        self._frame_id = frame_id
        self._parent_session = session
        self._script: tuple[Session, str] | None = None
        self._generation = 0

    def expire(self) -> None:
        """The frame has a new document."""
        self._script = None
        self._generation += 1

    async def call(self, request: dict[str, Any]) -> dict[str, Any]:
        result = await self._invoke(
            "function (request) { return this.handle(request); }",
            arguments=[{"value": request}],
            returnByValue=True,
            awaitPromise=True,
        )
        reply: dict[str, Any] = result["value"]
        return reply

    async def enter(self) -> "CdpDocument":
        element = (await self._invoke("function () { return this.chosenFrame(); }")).get("objectId")
        session = self._session
        try:
            node = (await session.call("DOM.describeNode", objectId=element))["node"]
        except CdpError:
            raise DocumentGone(ran=False) from None
        session.tell("Runtime.releaseObject", objectId=element)
        if "frameId" not in node:
            raise DocumentGone(ran=False)
        frame_id = node["frameId"]
        return self._known.get(frame_id) or CdpDocument(
            self._frames, self._health, self._known, frame_id, session
        )

    async def arrive(self) -> None:
        await self._frames.arrive(self._frame_id)

    @property
    def _session(self) -> Session:
        return self._frames.sessions.get(self._frame_id, self._parent_session)

    async def _invoke(self, function: str, **options: Any) -> Json:
        with self._health.watching():
            session, script = self._script or await self._install()
            try:
                answer = await session.call(
                    "Runtime.callFunctionOn", objectId=script, functionDeclaration=function, **options
                )
            except CdpError as error:
                if not any(sign in error.reason for sign in _NEVER_RAN + _INTERRUPTED):
                    raise
                self._script = None
                raise DocumentGone(ran=not any(sign in error.reason for sign in _NEVER_RAN)) from None
        return _result(answer)

    async def _install(self) -> tuple[Session, str]:
        session, generation = self._session, self._generation
        try:
            world = await session.call(
                "Page.createIsolatedWorld", frameId=self._frame_id, worldName="cheetah"
            )
            answer = await session.call(
                "Runtime.evaluate", expression=page_script(), contextId=world["executionContextId"]
            )
        except CdpError:
            raise DocumentGone(ran=False) from None
        if generation != self._generation:
            raise DocumentGone(ran=False)
        # Of two tasks that install at once, the first wins: the script keeps state.
        self._script = self._script or (session, _result(answer)["objectId"])
        return self._script


def _result(answer: Json) -> Json:
    result: Json = answer["result"]
    if "exceptionDetails" in answer:
        raise ActionError("page_error", f"the page script failed: {result.get('description', 'stopped')}")
    return result


class CdpInput:
    """A gesture is made once the page has taken its press, even if it closes the tab before the release."""

    def __init__(self, session: Session, health: Health) -> None:
        self._session = session
        self._health = health

    async def move(self, x: float, y: float) -> None:
        with self._health.watching():
            await self._session.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    async def click(self, x: float, y: float) -> None:
        button = {"x": x, "y": y, "button": "left", "clickCount": 1}
        await self._send(
            "Input.dispatchMouseEvent",
            {"type": "mouseMoved", "x": x, "y": y},
            {"type": "mousePressed", "buttons": 1, **button},
            {"type": "mouseReleased", **button},
        )

    async def press(self, key: Key) -> None:
        event = {
            "key": key.key,
            "code": key.code,
            "windowsVirtualKeyCode": key.key_code,
            "modifiers": sum(1 << bit for bit, name in enumerate(MODIFIERS) if name in key.modifiers),
        }
        down = {"type": "keyDown", "text": key.text} if key.text else {"type": "rawKeyDown"}
        await self._send("Input.dispatchKeyEvent", {**down, **event}, {"type": "keyUp", **event})

    async def _send(self, method: str, *events: Json) -> None:
        *approach, press, release = events
        session = self._session
        await trio.lowlevel.checkpoint_if_cancelled()
        with self._health.watching():
            for event in approach:
                session.tell(method, **event)
            try:
                await session.call(method, **press)
                await trio.lowlevel.checkpoint_if_cancelled()
            except BaseException:
                session.tell(method, **release)  # Nothing is left held down.
                raise
            try:
                await session.call(method, **release)
            except ActionError as error:
                if error.code != "tab_closed":
                    raise
