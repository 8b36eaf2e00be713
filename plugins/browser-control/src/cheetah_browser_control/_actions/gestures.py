"""Page actions with the pointer."""

import math
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Literal

import trio
from pydantic import Field

from cheetah_core import ActionContext, ActionError, Omittable, Params, Payload
from cheetah_core.support.downloads import DownloadItem, SaveFields, Wanted

from .._interface.driver import Button, Download, Input
from .._interface.keys import Modifier
from .._tabs.tab import POLL_S, Tab
from .aiming import Position, Spot, aim, click_on, counted, despite, following, locate, missed
from .downloading import begin_batch, save
from .params import Milliseconds, ReachParams, Selector
from .reading import wait_until
from .results import ElementResult
from .running import page_action

# Far enough for a page to tell a drag from a shaky click.
_PICK_UP_PX = 12


class WaitFor(Params):
    selector: Selector = Field(description="What to watch.")
    state: Literal["visible", "gone", "changed"] = Field(
        "visible", description="changed: visible, with other text, links or images."
    )
    timeout_ms: Milliseconds = Field(5000, description="How long to wait for that.")


class ClickParams(SaveFields, ReachParams):
    button: Button = Field("left", description="Which button.")
    count: int = Field(1, ge=1, le=3, description="2 for a double click.")
    modifiers: list[Modifier] = Field([], max_length=4, description="Keys to hold.")
    position: Position | None = Field(None, description="Where on the element. Default: a free point.")
    download: bool = Field(False, description="Wait for the file that the click starts, and save it.")
    wait_for: WaitFor | None = Field(None, description="What the click must bring about.")


class Clicked(ElementResult):
    clicked: bool = Field(description="True, also if what followed failed.")
    opened_tab_ids: list[int] = Field(description="The tabs that the page opened.")
    items: Omittable[Sequence[DownloadItem]] = Field(None, description="With download: the file.")
    dir: Omittable[str] = Field(None, description="With download: the folder that it was saved in.")
    total: Omittable[int] = Field(None, description="With download: 1.")
    succeeded: Omittable[int] = Field(None, description="With download: 1 if it was saved.")
    failed: Omittable[int] = Field(None, description="With download: 1 if it was not.")
    total_size: Omittable[int] = Field(None, description="With download: its size in bytes.")
    partial: Omittable[bool] = Field(None, description="With download: false.")


class Hovered(ElementResult):
    hovered: bool = Field(description="True.")


class CheckParams(ReachParams):
    checked: bool = Field(description="The state to put it in.")


class Checked(ElementResult):
    checked: bool = Field(description="Its state now.")
    changed: bool = Field(description="False if it was so already, and was left alone.")


class DragParams(ReachParams):
    to: Selector = Field(description="The element to drop it on, in the same frame.")
    position: Position | None = Field(None, description="Where to take hold. Default: a free point.")
    to_position: Position | None = Field(None, description="Where to let go, which may be beyond `to`.")

    @property
    def selectors(self) -> list[str]:
        return [*super().selectors, self.to]


class Dragged(ElementResult):
    dragged: bool = Field(description="True.")


@page_action("Click an element once it is visible, still and not covered.", Clicked)
async def click(ctx: ActionContext, params: ClickParams) -> Payload:
    tab: Tab = ctx.target
    payload: Payload = {"clicked": True, "opened_tab_ids": []}
    wanted = params.wait_for
    before: str | None = None
    download: Download | None = None

    async def prepare() -> None:
        nonlocal before, download
        if wanted:
            seen = await tab.read("observe", frame=params.frames, selector=wanted.selector, content=True)
            before = seen["content"]
        if params.download:
            download = await stack.enter_async_context(tab.page.download(None))

    async with AsyncExitStack() as stack:
        payload |= await click_on(
            tab,
            params,
            button=params.button,
            count=params.count,
            modifiers=list(dict.fromkeys(params.modifiers)),
            position=params.position,
            once_aimed=prepare,
        )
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


@page_action("Move the pointer over an element.", Hovered)
async def hover(ctx: ActionContext, params: ReachParams) -> Payload:
    tab: Tab = ctx.target
    spot = await aim(tab, params, to_press=False)
    if tab.page.input:
        with tab.effect():
            await tab.page.input.move(spot.x, spot.y)
    else:
        await tab.change("imitate_hover", **params.pick("selector"), found=True)
    return {"hovered": True, **spot.counted}


@page_action(
    "Tick or clear a checkbox, a radio button or a switch.", Checked, traits={"covered_by": ["click"]}
)
async def set_checked(ctx: ActionContext, params: CheckParams) -> Payload:
    tab: Tab = ctx.target
    box = await tab.read("look_at_box", **params.pick("selector"))
    state, changed = box["checked"], box["checked"] != params.checked
    if changed and box["radio"] and not params.checked:
        raise ActionError("invalid_value", "a radio button is cleared only by choosing another")
    # A click may take a mixed box to either state.
    for _ in range(changed + (state == "mixed")):
        await click_on(tab, params, box=True)
        state = await _next_state(tab, params, state)
        if state in (params.checked, None):
            break
    if state not in (params.checked, None):
        left = {True: "checked", False: "unchecked"}.get(state, "mixed")
        raise ActionError(
            "invalid_value", f"the click was made, but the page left {params.selector!r} {left}"
        )
    return {"checked": params.checked, "changed": changed, **counted(box)}


async def _next_state(tab: Tab, params: CheckParams, before: object) -> object:
    """A page may ask its server first. None if it has done away with the box, as a list of open tasks does."""
    deadline = trio.current_time() + params.wait_ms / 1000
    with despite("frame_not_found", "navigation_failed", "policy_denied", "tab_closed"):
        while True:
            state = (await tab.read("look_again", **params.pick("selector")))["checked"]
            if state != before or trio.current_time() >= deadline:
                return state
            await trio.sleep(POLL_S)
    return None


@page_action("Drag an element onto another.", Dragged, traits={"covered_by": ["click"]})
async def drag(ctx: ActionContext, params: DragParams) -> Payload:
    tab: Tab = ctx.target
    find_end = partial(locate, tab, params.frames, "aim_drop", params.to_position, selector=params.to)
    end = await find_end(under_way=False)
    start = await aim(tab, params, to_press=True, position=params.position)
    await tab.read("follow_drag", **params.pick())

    async def carry(real: Input, end: Spot) -> None:
        async with real.hold_button(start.x, start.y) as move:
            part = min(0.5, _PICK_UP_PX / max(1, math.dist((start.x, start.y), (end.x, end.y))))
            await move(*_between(start, end, part))
            if why := (await tab.read("next_frame", **params.pick()))["missed"]:
                raise missed(params, why)
            if start.scrolled:
                end = await find_end(under_way=True)
            # A page learns what the pointer is over from one move, and acts on that at the next.
            await move(*_between(start, end, 0.5))
            for _ in range(2):
                await move(end.x, end.y)
                await tab.read("next_frame", **params.pick())

    async with following(tab, params.frames) as afterwards:
        if tab.page.input:
            with tab.effect():
                await carry(tab.page.input, end)
        else:
            position = params.to_position and params.to_position.model_dump()
            await tab.change("imitate_drag", to=params.to, position=position)
    if afterwards.get("spurned"):
        raise ActionError(
            "drop_refused", f"{params.selector!r} was dragged, but {params.to!r} did not take it"
        )
    return {"dragged": True, **start.counted}


def _between(start: Spot, end: Spot, part: float) -> tuple[float, float]:
    return start.x + (end.x - start.x) * part, start.y + (end.y - start.y) * part


ACTIONS = [click, hover, set_checked, drag]
