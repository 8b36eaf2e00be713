"""The page script, over CDP.

The script runs in an isolated world, where a page can neither see nor alter it. Calls go to an object
of that world, never to a numbered context: numbers are reused from one process to the next.
"""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import trio

from cheetah_core import ActionError

from .._interface.driver import DocumentGone
from .._support.json import Json
from ..page import page_script
from .connection import CdpError, DetachedError, Reply, Session
from .frames import Frames
from .health import Health

_NEVER_RAN = ("Cannot find context", "Could not find object")
_INTERRUPTED = ("context was destroyed", "navigated or closed", "Promise was collected")
_PRESSES = {
    "auxclick",
    "click",
    "contextmenu",
    "dblclick",
    "mousedown",
    "mouseup",
    "pointerdown",
    "pointerup",
}
# A node with more listeners is a framework's root, which listens for everything inside it.
_MAX_LISTENERS = 60
_NODES_AT_ONCE = 500


@dataclass
class _Script:
    """The script in one document."""

    session: Session
    context_id: int
    object_id: str
    roots: dict[int, str] = field(
        default_factory=dict
    )  # The document and its shadow roots, in the page's world.
    listening: set[int] = field(default_factory=set)  # What it was last told.

    def ask(self, function: str, **options: Any) -> Reply:
        return self.session.ask(
            "Runtime.callFunctionOn", objectId=self.object_id, functionDeclaration=function, **options
        )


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
        self._script: _Script | None = None
        self._generation = 0

    def expire(self) -> None:
        """The frame has a new document."""
        self._script = None
        self._generation += 1

    async def prepare(self) -> None:
        """Install the script ahead of its first use."""
        if not self._script:
            await self._install()

    async def call(self, request: Json, then: Json | None = None) -> Json:
        def send(method: str, request: Json) -> Reply:
            function = f"function (request) {{ return this.{method}(request); }}"
            return script.ask(function, arguments=[{"value": request}], returnByValue=True, awaitPromise=True)

        async def answer(sent: Reply) -> Json:
            with self._health.watching():
                return cast(Json, (await self._outcome(sent))["value"])

        with self._health.watching():
            script = await self._ready()
            sent = send("handle", request)
            more = {"then": partial(answer, send("handleNext", then))} if then else {}
            return cast(Json, (await self._outcome(sent))["value"]) | more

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

    async def find_listeners(self) -> None:
        with self._health.watching():
            script = self._script or await self._install()
            try:
                listeners = await self._listeners(script)
            except DetachedError:
                raise DocumentGone(ran=False) from None
            counts = Counter(each["backendNodeId"] for each in listeners)
            pressed = {each["backendNodeId"] for each in listeners if each["type"] in _PRESSES}
            listening = {node for node in pressed if counts[node] <= _MAX_LISTENERS}
            if listening == script.listening:
                return
            new = list(listening - script.listening)
            for start in range(0, len(new), _NODES_AT_ONCE):
                await self._hand_over(
                    script, "this.numberNodes(numbers, ...nodes)", new[start : start + _NODES_AT_ONCE]
                )
            await self._invoke(
                "function (all) { this.setListening(all); }", arguments=[{"value": list(listening)}]
            )
            script.listening = listening

    async def _listeners(self, script: _Script) -> list[Json]:
        """Those of the page's own world, asked of each root in that world.

        Not in one call with ``pierce``: if that meets a listener of another world, Chromium corrupts its memory.
        """
        session, deep = script.session, {"serialization": "deep", "maxDepth": 1}
        found = await self._invoke(
            "function () { return this.allRoots(); }", serializationOptions=deep, objectGroup="nodes"
        )
        session.tell("Runtime.releaseObjectGroup", objectGroup="nodes")
        numbers = {each["value"]["backendNodeId"] for each in found["deepSerializedValue"]["value"]}
        for gone in script.roots.keys() - numbers:
            session.tell("Runtime.releaseObject", objectId=script.roots.pop(gone))
        script.roots |= await _resolve(session, list(numbers - script.roots.keys()))
        requests = [{"objectId": root, "depth": -1} for root in script.roots.values()]
        answers = await session.call_each("DOMDebugger.getEventListeners", requests)
        heard = [each for answer in answers if isinstance(answer, dict) for each in answer["listeners"]]
        return [each for each in heard if "backendNodeId" in each]

    @asynccontextmanager
    async def catch_chooser(self) -> AsyncIterator[Callable[[], Awaitable[None]]]:
        frames, session = self._frames, self._session

        async def caught() -> None:
            await frames.until(lambda: frames.chooser and frames.chooser["frameId"] == self._frame_id)
            if not (node := (frames.chooser or {}).get("backendNodeId")):
                raise ActionError(
                    "unsupported", "the page asks for files by showOpenFilePicker, not by an input"
                )
            await self._hand_over(self._script or await self._install(), "this.setChooser(nodes[0])", [node])

        frames.chooser = None
        try:
            await session.call("Page.setInterceptFileChooserDialog", enabled=True)
            yield caught
        finally:
            if frames.shows_choosers:
                session.tell("Page.setInterceptFileChooserDialog", enabled=False)

    async def _hand_over(self, script: _Script, statement: str, numbers: list[int]) -> None:
        """Run a statement on those of the browser's nodes that are still there."""
        nodes = await _resolve(
            script.session, numbers, executionContextId=script.context_id, objectGroup="nodes"
        )
        try:
            arguments = [{"value": list(nodes)}, *({"objectId": node} for node in nodes.values())]
            await self._invoke(f"function (numbers, ...nodes) {{ {statement}; }}", arguments=arguments)
        finally:
            script.session.tell("Runtime.releaseObjectGroup", objectGroup="nodes")

    @property
    def _session(self) -> Session:
        return self._frames.sessions.get(self._frame_id, self._parent_session)

    async def _invoke(self, function: str, **options: Any) -> Json:
        with self._health.watching():
            return await self._outcome((await self._ready()).ask(function, **options))

    async def _ready(self) -> _Script:
        script = self._script or await self._install()
        await trio.lowlevel.checkpoint_if_cancelled()
        return script

    async def _outcome(self, sent: Reply) -> Json:
        try:
            answer = await sent.result()
        except CdpError as error:
            if not any(sign in error.reason for sign in _NEVER_RAN + _INTERRUPTED):
                raise
            self._script = None
            raise DocumentGone(ran=not any(sign in error.reason for sign in _NEVER_RAN)) from None
        return _result(answer)

    async def _install(self) -> _Script:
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
        self._script = self._script or _Script(
            session, world["executionContextId"], _result(answer)["objectId"]
        )
        return self._script


async def _resolve(session: Session, numbers: list[int], **where: Any) -> dict[int, str]:
    """The object of each node that is still there, by default in the page's own world."""
    answers = await session.call_each(
        "DOM.resolveNode", [{"backendNodeId": each, **where} for each in numbers]
    )
    return {
        number: answer["object"]["objectId"]
        for number, answer in zip(numbers, answers, strict=True)
        if isinstance(answer, dict) and "objectId" in answer["object"]
    }


def _result(answer: Json) -> Json:
    result: Json = answer["result"]
    if "exceptionDetails" in answer:
        raise ActionError("page_error", f"the page script failed: {result.get('description', 'stopped')}")
    return result
