"""Real input, over CDP. A gesture is made once the page has taken its press, even if that closes the tab."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

import trio

from cheetah_core import ActionError

from .._interface.driver import Button, Move
from .._interface.keys import MODIFIERS, Key
from .._support.json import Json
from .connection import Session
from .health import Health

_MOUSE, _KEYBOARD = "Input.dispatchMouseEvent", "Input.dispatchKeyEvent"
_BUTTONS = {"left": 1, "right": 2, "middle": 4}
_KEY_CODES = {"Alt": 18, "Control": 17, "Meta": 91, "Shift": 16}


def _bits(modifiers: Sequence[str]) -> int:
    return sum(1 << bit for bit, name in enumerate(MODIFIERS) if name in modifiers)


class CdpInput:
    def __init__(self, session: Session, health: Health) -> None:
        self._session = session
        self._health = health
        self.pointer = (-1.0, -1.0)

    async def move(self, x: float, y: float) -> None:
        self.pointer = x, y
        with self._health.watching():
            await self._session.call(_MOUSE, type="mouseMoved", x=x, y=y)

    async def click(
        self, x: float, y: float, *, button: Button = "left", count: int = 1, modifiers: Sequence[str] = ()
    ) -> None:
        events = []
        for number in range(1, count + 1):
            event = {"x": x, "y": y, "button": button, "clickCount": number, "modifiers": _bits(modifiers)}
            events += [
                {"type": "mousePressed", "buttons": _BUTTONS[button], **event},
                {"type": "mouseReleased", **event},
            ]
        await self._send(_MOUSE, events)

    @asynccontextmanager
    async def hold_button(self, x: float, y: float) -> AsyncIterator[Move]:
        session, place = self._session, {"x": x, "y": y}
        start = dict(place)

        async def move(x: float, y: float) -> None:
            place.update(x=x, y=y)
            self.pointer = x, y
            with self._health.watching():
                await session.call(_MOUSE, type="mouseMoved", button="left", buttons=1, **place)

        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            with self._health.watching():
                await session.call(
                    _MOUSE, type="mousePressed", button="left", buttons=1, clickCount=1, **place
                )
            yield move
            await trio.lowlevel.checkpoint_if_cancelled()
        except BaseException:
            self.pointer = start["x"], start["y"]
            session.tell("Input.cancelDragging")
            session.tell(_MOUSE, type="mouseMoved", button="left", buttons=1, **start)
            session.tell(
                _MOUSE, type="mouseReleased", button="left", clickCount=0, **start
            )  # It is no click.
            raise
        with self._health.watching():
            await session.call(_MOUSE, type="mouseReleased", button="left", clickCount=1, **place)

    @contextmanager
    def hold_keys(self, modifiers: Sequence[str]) -> Iterator[None]:
        def tell(kind: str, name: str, down: Sequence[str]) -> None:
            key = {
                "key": name,
                "code": f"{name}Left",
                "windowsVirtualKeyCode": _KEY_CODES[name],
                "location": 1,
            }
            self._session.tell(_KEYBOARD, type=kind, modifiers=_bits(down), **key)

        for index, name in enumerate(modifiers):
            tell("rawKeyDown", name, modifiers[: index + 1])
        try:
            yield
        finally:
            for index, name in reversed(list(enumerate(modifiers))):
                tell("keyUp", name, modifiers[:index])

    async def press(self, key: Key) -> None:
        event = {
            "key": key.key,
            "code": key.code,
            "windowsVirtualKeyCode": key.key_code,
            "modifiers": _bits(key.modifiers),
        }
        down = {"type": "keyDown", "text": key.text} if key.text else {"type": "rawKeyDown"}
        await self._send(_KEYBOARD, [{**down, **event}, {"type": "keyUp", **event}])

    async def _send(self, method: str, events: list[Json]) -> None:
        """All at once, so that a cancel leaves nothing held down."""
        with self._health.watching():
            for index, outcome in enumerate(await self._session.call_each(method, events)):
                if isinstance(outcome, ActionError) and not (index and outcome.code == "tab_closed"):
                    raise outcome
