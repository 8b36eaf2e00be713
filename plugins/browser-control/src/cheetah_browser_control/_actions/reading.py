"""Page actions that read or wait."""

from typing import Literal

import trio
from pydantic import Field

from cheetah_core import ActionContext, ActionError, Params, Payload

from .._tabs.tab import POLL_S, QUIET_MS, Tab
from .params import ElementParams, FrameParams, Milliseconds, ScopeParams
from .running import page_action

# However short the wait, the page gets this long to answer the first look.
_FIRST_LOOK_S = 1
_MAX_OVERREAD = 16


class AttributeParams(ElementParams):
    attribute: str = Field(min_length=1)


class QueryParams(ElementParams):
    limit: int = Field(100, ge=0, le=10_000, description="How many matches to describe. All are counted.")


class SnapshotParams(ScopeParams):
    max_chars: int = Field(20_000, ge=100, le=1_000_000)
    offset: int = Field(0, ge=0, description="The next_offset of a truncated snapshot, for the rest.")


class WaitParams(ElementParams):
    waits_itself = True

    state: Literal["attached", "visible", "gone"] = "attached"
    timeout_ms: Milliseconds = 5000


class SettleParams(Params):
    timeout_ms: Milliseconds = 5000
    quiet_ms: Milliseconds = Field(QUIET_MS, description="How long the content must stay the same.")


async def wait_until(
    tab: Tab, frame: list[str], selector: str, state: str, timeout_ms: int, before: str | None = None
) -> bool:
    """Whether ``selector`` reached ``state`` in time. ``changed`` compares with the content ``before``."""
    deadline = trio.current_time() + timeout_ms / 1000
    with trio.move_on_at(deadline + _FIRST_LOOK_S):
        while True:
            try:
                seen = await tab.read("observe", frame=frame, selector=selector, content=state == "changed")
            except ActionError as error:
                if error.code != "frame_not_found" or trio.current_time() >= deadline:
                    raise
            else:
                changed = seen["visible"] and seen["content"] != before
                if {**seen, "gone": not seen["visible"], "changed": changed}[state]:
                    return True
            if trio.current_time() >= deadline:
                break
            await trio.sleep(POLL_S)
    return False


@page_action("Read an element's text, or the start of the page's visible text.", read_only=True)
async def get_text(ctx: ActionContext, params: ScopeParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.read("get_text", **params.pick("selector"))


@page_action("Read the HTML of the page or of an element.", read_only=True)
async def get_dom(ctx: ActionContext, params: ScopeParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.read("get_dom", **params.pick("selector"))


@page_action("Read the page's address, title, viewport and scroll position.", read_only=True)
async def get_page_info(ctx: ActionContext, params: FrameParams) -> Payload:
    tab: Tab = ctx.target
    return {**await tab.read("get_page_info", **params.pick()), "tab_id": tab.id}


@page_action("Describe an element.", read_only=True)
async def get_element_info(ctx: ActionContext, params: ElementParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.read("get_element_info", **params.pick("selector"))


@page_action("Count and describe the elements that match a selector.", read_only=True)
async def query_selector_all(ctx: ActionContext, params: QueryParams) -> Payload:
    tab: Tab = ctx.target
    if params.timeout_ms:
        await wait_until(tab, params.frames, params.selector, "attached", params.timeout_ms)
    return await tab.read("query_selector_all", **params.pick("selector", "limit"))


@page_action("Read one attribute of an element.", read_only=True)
async def get_attribute(ctx: ActionContext, params: AttributeParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.read("get_attribute", **params.pick("selector", "attribute"))


@page_action("Outline the page, with references such as @e3 that work as selectors.", read_only=True)
async def get_snapshot(ctx: ActionContext, params: SnapshotParams) -> Payload:
    tab: Tab = ctx.target
    budget = end = params.offset + params.max_chars
    while True:
        # The count outlives the document, so an old reference never names an element of a new page.
        outline = await tab.read(
            "get_snapshot", **params.pick("selector"), max_chars=budget, next_reference=tab.next_reference
        )
        tab.next_reference = outline.pop("next_reference")
        # It is cut here, where secrets are masked already. The page counts other characters.
        text = outline["snapshot"]
        if len(text) > end or not outline.get("truncated") or budget > _MAX_OVERREAD * end:
            break
        budget *= 2
    if len(text) <= end and not outline.get("truncated"):
        return outline | {"snapshot": text[params.offset :]}
    # Between lines, or else words: half a reference would name another element.
    part = text[params.offset : end]
    part = part[: part.rfind("\n") + 1 or part.rfind(" ") + 1 or None]
    return outline | {"snapshot": part, "truncated": True, "next_offset": params.offset + len(part)}


@page_action("Wait until an element is there, visible or gone.", read_only=True)
async def wait_for_element(ctx: ActionContext, params: WaitParams) -> Payload:
    if await wait_until(ctx.target, params.frames, params.selector, params.state, params.timeout_ms):
        return {"found": params.state != "gone", "state": params.state}
    raise ActionError("timeout", f"{params.selector!r} was not {params.state} within {params.timeout_ms} ms")


@page_action("Wait until the page has loaded and stopped changing.", read_only=True)
async def wait_settled(ctx: ActionContext, params: SettleParams) -> Payload:
    return {"settled": await ctx.target.settle(params.timeout_ms / 1000, quiet_ms=params.quiet_ms)}


ACTIONS = [
    get_text,
    get_dom,
    get_page_info,
    get_element_info,
    query_selector_all,
    get_attribute,
    get_snapshot,
    wait_for_element,
    wait_settled,
]
