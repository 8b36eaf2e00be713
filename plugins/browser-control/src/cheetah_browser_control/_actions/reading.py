"""Page actions that read or wait."""

from contextlib import suppress
from typing import Literal

import trio
from pydantic import Field

from cheetah_core import ActionContext, ActionError, Model, Omittable, Params, Payload

from .._interface.driver import DocumentGone
from .._tabs.tab import POLL_S, QUIET_MS, Tab
from .params import ElementParams, FrameParams, Milliseconds, ScopeParams
from .results import ElementResult, TabResult
from .running import page_action

# However short the wait, the page gets this long to answer the first look.
_FIRST_LOOK_S = 1
_MAX_OVERREAD = 16


class Text(TabResult):
    text: str = Field(description="The element's textContent, or the first 5,000 characters of visible text.")
    truncated: Omittable[bool] = Field(None, description="Without a selector: whether the page has more.")


class Dom(TabResult):
    html: str = Field(description="Open shadow roots appear as declarative templates.")
    url: str = Field(description="The document's address.")


class Size(Model):
    width: float = Field(description="In CSS pixels.")
    height: float = Field(description="In CSS pixels.")


class Point(Model):
    x: float = Field(description="CSS pixels from the left.")
    y: float = Field(description="CSS pixels from the top.")


class Rect(Size, Point):
    pass


class PageInfo(TabResult):
    tab_id: int = Field(description="The tab's id.")
    url: str = Field(description="The document's address.")
    title: str = Field(description="The document's title.")
    ready_state: str = Field(description="loading, interactive or complete.")
    viewport: Size = Field(description="The size of what is on screen.")
    scroll: Point = Field(description="How far the page is scrolled.")


class Element(Model):
    tag: str = Field(description="Such as div.")
    id: str = Field(description="Its id attribute, or empty.")
    class_: str = Field(alias="class", description="Its class attribute, or empty.")
    text: str = Field(description="The first 200 characters of its textContent.")
    rect: Rect = Field(description="Its box in the viewport.")
    visible: bool = Field(description="Whether a person could see it, perhaps by scrolling.")


class ElementInfo(Element, TabResult):
    pass


class QueryParams(ElementParams):
    not_yet = ()

    timeout_ms: Milliseconds = Field(0, description="How long to wait for a first match.")
    limit: int = Field(100, ge=0, le=10_000, description="How many matches to describe. All are counted.")


class Elements(TabResult):
    count: int = Field(description="Of all the matches.")
    elements: list[Element] = Field(description="The first of them, up to the limit.")
    truncated: bool = Field(description="Whether there are more.")


class AttributeParams(ElementParams):
    attribute: str = Field(min_length=1, description="Its name.")


class Attribute(TabResult):
    value: str | None = Field(description="Null if the element has no such attribute.")


class Value(ElementResult):
    value: str | None = Field(description="What it holds now. Null for a secret, or a box with no value.")
    checked: Omittable[bool] = Field(None, description="Of a checkbox, a radio button or a switch.")
    mixed: Omittable[bool] = Field(None, description="True for a checkbox that is partly checked.")
    values: Omittable[list[str]] = Field(
        None, description="A select's chosen values, or the chosen files' names."
    )
    secret: Omittable[bool] = Field(
        None, description="True for a password, a one-time code or a card number."
    )


class SnapshotParams(ScopeParams):
    max_chars: int = Field(20_000, ge=100, le=1_000_000, description="The most to return at once.")
    offset: int = Field(0, ge=0, description="The next_offset of a truncated snapshot, for the rest.")


class Snapshot(TabResult):
    snapshot: str = Field(description="A line for each control and each run of text, indented by nesting.")
    truncated: bool = Field(description="Whether there is more.")
    next_offset: Omittable[int] = Field(None, description="If truncated: the offset of the rest.")
    url: str = Field(description="The document's address.")
    title: str = Field(description="The document's title.")


class WaitParams(ElementParams):
    not_yet = ()

    state: Literal["attached", "visible", "gone"] = Field(
        "attached", description="gone: no match is visible."
    )
    timeout_ms: Milliseconds = Field(5000, description="How long to wait for that.")


class Waited(TabResult):
    found: bool = Field(description="False if the wait was for it to be gone.")
    state: str = Field(description="The state that it reached.")


class SettleParams(Params):
    timeout_ms: Milliseconds = Field(5000, description="How long to wait.")
    quiet_ms: Milliseconds = Field(QUIET_MS, description="How long the content must stay the same.")


class Settled(TabResult):
    settled: bool = Field(description="False if the time ran out first.")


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


@page_action("Read an element's text, or the start of the page's visible text.", Text, read_only=True)
async def get_text(ctx: ActionContext, params: ScopeParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.read("get_text", **params.pick("selector"))


@page_action("Read the HTML of the page or of an element.", Dom, read_only=True)
async def get_dom(ctx: ActionContext, params: ScopeParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.read("get_dom", **params.pick("selector"))


@page_action("Read the page's address, title, viewport and scroll position.", PageInfo, read_only=True)
async def get_page_info(ctx: ActionContext, params: FrameParams) -> Payload:
    tab: Tab = ctx.target
    return {**await tab.read("get_page_info", **params.pick()), "tab_id": tab.id}


@page_action("Describe an element.", ElementInfo, read_only=True)
async def get_element_info(ctx: ActionContext, params: ElementParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.read("get_element_info", **params.pick("selector"))


@page_action("Count and describe the elements that match a selector.", Elements, read_only=True)
async def query_selector_all(ctx: ActionContext, params: QueryParams) -> Payload:
    tab: Tab = ctx.target
    if params.timeout_ms:
        await wait_until(tab, params.frames, params.selector, "attached", params.timeout_ms)
    return await tab.read("query_selector_all", **params.pick("selector", "limit"))


@page_action("Read one attribute of an element.", Attribute, read_only=True)
async def get_attribute(ctx: ActionContext, params: AttributeParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.read("get_attribute", **params.pick("selector", "attribute"))


@page_action(
    "Read what a field holds now, unless that is secret.",
    Value,
    read_only=True,
    traits={"covered_by": ["get_attribute", "get_dom"]},
)
async def get_value(ctx: ActionContext, params: ElementParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.read("get_value", **params.pick("selector"))


@page_action(
    "Outline the page, with references such as @e3 that work as selectors.", Snapshot, read_only=True
)
async def get_snapshot(ctx: ActionContext, params: SnapshotParams) -> Payload:
    tab: Tab = ctx.target
    while True:
        with suppress(DocumentGone):
            await (await tab.document(params.frames)).find_listeners()
            break
        await trio.sleep(POLL_S)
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


@page_action("Wait until an element is there, visible or gone.", Waited, read_only=True)
async def wait_for_element(ctx: ActionContext, params: WaitParams) -> Payload:
    if await wait_until(ctx.target, params.frames, params.selector, params.state, params.timeout_ms):
        return {"found": params.state != "gone", "state": params.state}
    raise ActionError("timeout", f"{params.selector!r} was not {params.state} within {params.timeout_ms} ms")


@page_action("Wait until the page has loaded and stopped changing.", Settled, read_only=True)
async def wait_settled(ctx: ActionContext, params: SettleParams) -> Payload:
    return {"settled": await ctx.target.settle(params.timeout_ms / 1000, quiet_ms=params.quiet_ms)}


ACTIONS = [
    get_text,
    get_dom,
    get_page_info,
    get_element_info,
    query_selector_all,
    get_attribute,
    get_value,
    get_snapshot,
    wait_for_element,
    wait_settled,
]
