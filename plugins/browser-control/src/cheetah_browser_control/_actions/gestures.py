"""Page actions that use the pointer or the keyboard: real input if the driver has it, else made-up events."""

import math
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Literal

import trio
from pydantic import Field

from cheetah_core import ActionContext, ActionError, Params, Payload
from cheetah_core.support.downloads import SaveFields, Wanted

from .._interface.keys import parse_key
from .._tabs.tab import POLL_S, Tab
from .downloading import begin_batch, save
from .params import DialogParams, ElementParams, Milliseconds, ScopeParams, Selector
from .reading import wait_until
from .running import page_action

_ARRIVAL_S = 10
# However short the wait, a click tries this many other points if its own pointer has brought up a cover.
_SECOND_LOOKS = 2
_NOT_YET = ("element_not_found", "element_not_interactable", "frame_not_found")


class WaitFor(Params):
    selector: Selector
    state: Literal["visible", "gone", "changed"] = "visible"
    timeout_ms: Milliseconds = 5000


class HoverParams(ElementParams, DialogParams):
    waits_itself = True

    timeout_ms: Milliseconds = Field(2000, description="How long to wait until the element can be hit.")


class ClickParams(SaveFields, HoverParams):
    download: bool = Field(False, description="Wait for the file that the click starts, and save it.")
    wait_for: WaitFor | None = Field(None, description="What the click must bring about.")


class KeyParams(ScopeParams, DialogParams):
    key: str = Field(
        min_length=1,
        max_length=64,
        description="Such as Enter, a or Control+a.",
        json_schema_extra={"x-secret-if": "secret"},
    )
    secret: bool = Field(False, description="Mask the key in history and logs, whatever has the focus.")


@contextmanager
def _despite(*codes: str) -> Iterator[None]:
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
    yield afterwards
    # The input has had its effect, even if that was to close the tab or remove the frame.
    with _despite("tab_closed"), trio.move_on_after(_ARRIVAL_S):
        with _despite("page_changed", "policy_denied"):
            afterwards |= await tab.call(document, "tick", {}, top=not frame)
        await document.arrive()
        await tab.page.top.arrive()


def typed_in_secret(reply: Payload, afterwards: Payload) -> bool:
    """Only a plain no counts, which a site's older copy of the page script never gives."""
    return reply.get("secret") is not False or bool(afterwards.get("secret"))


async def _aim(tab: Tab, params: HoverParams, *, enabled: bool) -> tuple[float, float]:
    deadline = trio.current_time() + params.timeout_ms / 1000
    frames = params.frames
    second_looks = _SECOND_LOOKS
    while True:
        arrived = False
        try:
            for depth, selector in enumerate(frames):
                await tab.read("reveal", frame=frames[:depth], selector=selector)
            point = await tab.read("aim", **params.pick("selector"), enabled=enabled)
            for depth in reversed(range(len(frames))):
                point = await tab.read("lift", frame=frames[:depth], selector=frames[depth], **point)
            if tab.page.input and (frames or enabled):
                await tab.page.input.move(point["x"], point["y"])
                if (
                    frames
                ):  # The browser routes input to them by the picture that it last drew, which may be old.
                    await tab.read("confirm_hover", **params.pick("selector"))
                if enabled:
                    arrived = True
                    await tab.read("confirm_aim", **params.pick("selector"))
            return point["x"], point["y"]
        except ActionError as error:
            if error.code not in _NOT_YET:
                raise
            if arrived and second_looks:
                second_looks -= 1
            elif trio.current_time() >= deadline:
                raise
        await trio.sleep(POLL_S)


@page_action("Click an element once it is visible, still and not covered.")
async def click(ctx: ActionContext, params: ClickParams) -> Payload:
    tab: Tab = ctx.target
    payload: Payload = {"clicked": True, "opened_tab_ids": []}
    wanted, before = params.wait_for, None
    point = await _aim(tab, params, enabled=True)
    if wanted:
        before = (await tab.read("observe", frame=params.frames, selector=wanted.selector, content=True))[
            "content"
        ]
    async with AsyncExitStack() as stack:
        download = await stack.enter_async_context(tab.page.download(None)) if params.download else None
        async with following(tab, params.frames):
            if tab.page.input:
                with tab.effect():
                    await tab.page.input.click(*point)
            else:
                await tab.change("imitate_click", **params.pick("selector"))
        try:
            if download:
                tab.limit.deadline = math.inf  # A transfer is limited by its silence.
                file = Wanted(0, "", params.filename, None)
                batch = await begin_batch(ctx, params, [file])
                await save(ctx, batch, file, download, params.max_bytes)
                payload |= batch.finish()
            if wanted and not await wait_until(
                tab, params.frames, wanted.selector, wanted.state, wanted.timeout_ms, before
            ):
                why = f"{wanted.selector!r} was not {wanted.state} within {wanted.timeout_ms} ms"
                raise ActionError("timeout", f"the click was made, but {why}")
        except ActionError as error:
            error.payload = {**payload, **(error.payload or {})}
            raise
    return payload


@page_action("Move the pointer over an element.")
async def hover(ctx: ActionContext, params: HoverParams) -> Payload:
    tab: Tab = ctx.target
    point = await _aim(tab, params, enabled=False)
    if tab.page.input:
        with tab.effect():
            await tab.page.input.move(*point)
    else:
        await tab.change("imitate_hover", **params.pick("selector"))
    return {"hovered": True}


@page_action("Press a key, on an element or wherever the focus is.")
async def press_key(ctx: ActionContext, params: KeyParams) -> Payload:
    tab: Tab = ctx.target
    key = parse_key(params.key)
    if params.selector and not (await tab.change("focus", **params.pick("selector")))["focused"]:
        raise ActionError("element_not_interactable", f"{params.selector!r} cannot take the focus")
    # Real keys go wherever the focus is, which could be a frame that policy does not allow.
    focus = await tab.read("holds_keys", **params.pick(), secret=params.secret)
    if not focus["holds"]:
        raise ActionError("element_not_interactable", "the focus is in another frame; give frame or selector")
    async with following(tab, params.frames) as afterwards:
        if tab.page.input:
            with tab.effect():
                await tab.page.input.press(key)
        else:
            await tab.change(
                "imitate_key", **params.pick(), key=key.key, code=key.code, modifiers=key.modifiers
            )
    spells = len(key.key) == 1 and typed_in_secret(focus, afterwards)
    return {"pressed": True, "secret": params.secret or spells}


ACTIONS = [click, hover, press_key]
