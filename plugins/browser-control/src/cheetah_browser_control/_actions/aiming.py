"""What actions with the pointer or the keyboard share: real input if the driver has it, else made-up events."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

import trio
from pydantic import Field

from cheetah_core import ActionError, Params, Payload

from .._interface.driver import Button
from .._interface.keys import Key
from .._tabs.tab import Tab
from .params import ReachParams

_ARRIVAL_S = 10
# However short the wait, a click tries this many other points if its own pointer has brought up a cover.
_SECOND_LOOKS = 2


class Position(Params):
    x: float = Field(ge=-1e6, le=1e6, description="CSS pixels from the element's left edge.")
    y: float = Field(ge=-1e6, le=1e6, description="From its top edge.")


@dataclass(frozen=True)
class Spot:
    """A point in the top viewport. ``counted`` is for the payload."""

    x: float
    y: float
    scrolled: bool
    counted: Payload


def counted(reply: Payload) -> Payload:
    return {"matches": reply["matches"]} if "matches" in reply else {}


@contextmanager
def despite(*codes: str) -> Iterator[None]:
    try:
        yield
    except ActionError as error:
        if error.code not in codes:
            raise


@asynccontextmanager
async def following(tab: Tab, frame: list[str]) -> AsyncIterator[Payload]:
    """Put around an input. If that starts a navigation, the new document is waited for, within reason.

    What it yields is filled in on the way out, with what the page says once it has handled the input.
    """
    document = await tab.document(frame)
    afterwards: Payload = {}
    tab.early_tick = None
    yield afterwards
    # The input has had its effect, even if that was to close the tab or remove the frame.
    with despite("tab_closed"), trio.move_on_after(_ARRIVAL_S):
        with despite("page_changed", "policy_denied"):
            afterwards |= await tab.call(document, "tick", {}, top=not frame)
        await document.arrive()
        await tab.page.top.arrive()


def typed_in_secret(reply: Payload, afterwards: Payload) -> bool:
    """Only a plain no counts, which a site's older copy of the page script never gives."""
    return reply.get("secret") is not False or bool(afterwards.get("secret"))


async def locate(
    tab: Tab, frames: list[str], operation: str, position: Position | None, **params: Any
) -> Spot:
    """Run an operation that gives a point, and carry that out of its frames."""
    for depth, selector in enumerate(frames):
        await tab.read("reveal", frame=frames[:depth], selector=selector)
    point = reply = await tab.read(
        operation, frame=frames, position=position and position.model_dump(), **params
    )
    for depth in reversed(range(len(frames))):
        point = await tab.read(
            "lift", frame=frames[:depth], selector=frames[depth], x=point["x"], y=point["y"]
        )
    return Spot(point["x"], point["y"], bool(frames or reply.get("scrolled")), counted(reply))


async def aim(
    tab: Tab, params: ReachParams, *, to_press: bool, position: Position | None = None, box: bool = False
) -> Spot:
    """Find where the element can be hit now. A real pointer that is ``to_press`` it is moved there.

    ``box`` aims at the checkbox that the element is, labels or holds.
    """
    frames, second_looks = params.frames, _SECOND_LOOKS
    early = bool(tab.page.input) and to_press and not frames
    while True:
        spot = await locate(
            tab, frames, "aim", position, selector=params.selector, enabled=to_press, box=box, early=early
        )
        if not (tab.page.input and (frames or to_press)):
            return spot
        early, before = False, tab.page.input.pointer
        await tab.page.input.move(spot.x, spot.y)
        if frames:  # The browser routes input to them by the picture that it last drew, which may be old.
            await tab.read("confirm_hover", **params.pick("selector"))
        try:
            if not (to_press and (await tab.read("confirm_aim", **params.pick("selector"))).get("moved")):
                return spot
            await tab.page.input.move(*before)  # To see whether it is still when left alone.
        except ActionError as error:
            if error.code != "element_not_interactable" or not second_looks:
                raise
            second_looks -= 1


def missed(params: ReachParams, why: object) -> ActionError:
    return ActionError("element_not_interactable", f"{params.selector!r} {why} as the button went down")


async def click_on(
    tab: Tab,
    params: ReachParams,
    *,
    button: Button = "left",
    count: int = 1,
    modifiers: Sequence[str] = (),
    position: Position | None = None,
    box: bool = False,
    once_aimed: Callable[[], Awaitable[None]] | None = None,
) -> Payload:
    """One try, which returns the count of matches. Unless the tab is then touched, the page has had no click."""
    spot = await aim(tab, params, to_press=True, position=position, box=box)
    if once_aimed:
        await once_aimed()
    touched, real = tab.touched, tab.page.input
    # Real keys go wherever the focus is, which could be a frame that policy does not allow.
    with_keys = real and modifiers and (await tab.read("holds_keys", **params.pick(), secret=False))["holds"]
    async with following(tab, params.frames) as afterwards:
        if real:
            with tab.effect(), real.hold_keys(modifiers if with_keys else ()):
                await real.click(spot.x, spot.y, button=button, count=count, modifiers=modifiers)
        else:
            how: Payload = {"button": button, "count": count, "modifiers": list(modifiers)}
            await tab.change("imitate_click", **params.pick("selector"), found=True, **how)
    if real and afterwards.get("missed"):
        tab.touched = touched
        raise missed(params, afterwards["missed"])
    if real and afterwards.get("strayed"):
        why = f"the first click was made, but {params.selector!r} then moved from under the pointer"
        raise ActionError("element_not_interactable", why)
    return spot.counted


async def send_key(tab: Tab, frame: list[str], key: Key) -> None:
    if tab.page.input:
        with tab.effect():
            await tab.page.input.press(key)
    else:
        await tab.change(
            "imitate_key",
            frame=frame,
            key=key.key,
            code=key.code,
            key_code=key.key_code,
            modifiers=key.modifiers,
        )
