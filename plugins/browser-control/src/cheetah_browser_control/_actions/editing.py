"""Page actions on selects, focus and scrolling."""

from typing import Self

from pydantic import Field, model_validator

from cheetah_core import ActionContext, ActionError, Payload

from .._tabs.tab import Tab
from .aiming import following
from .params import NOT_READY, DialogParams, ElementParams, ReachParams, ScopeParams
from .results import ElementResult
from .running import page_action


class SelectParams(ReachParams):
    not_yet = (*NOT_READY, "option_not_found")

    value: str | list[str] | None = Field(None, description="The option's value, or several.")
    label: str | list[str] | None = Field(None, description="Or its text.")
    index: int | list[int] | None = Field(None, description="Or its place, from 0.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        given = [way for way in (self.value, self.label, self.index) if way is not None]
        if len(given) != 1:
            code = "invalid_param" if given else "missing_param"
            raise ActionError(code, "select_option: give one of 'value', 'label' and 'index'")
        return self


class Selected(ElementResult):
    values: list[str] = Field(description="Of the options that were chosen.")


class FocusParams(ElementParams, DialogParams):
    pass


class Focused(ElementResult):
    focused: bool = Field(description="Whether the element took it.")


class BlurParams(ScopeParams, DialogParams):
    pass


class Blurred(ElementResult):
    blurred: bool = Field(description="True.")


class ScrollParams(ScopeParams):
    not_yet = NOT_READY

    x: float | None = Field(None, description="CSS pixels to the right.")
    y: float | None = Field(None, description="CSS pixels down.")
    absolute: bool = Field(False, description="Scroll to the position, in place of by it.")
    into_view: bool = Field(False, description="Bring the element to the middle, in place of scrolling it.")

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.into_view and not self.selector:
            raise ActionError("missing_param", "scroll: 'into_view' needs a 'selector'")
        if self.into_view and (self.x is not None or self.y is not None or self.absolute):
            raise ValueError("'into_view' takes no 'x', 'y' or 'absolute'")
        return self


class Scrolled(ElementResult):
    x: float = Field(description="Where the page or pane now is.")
    y: float = Field(description="The same, downwards.")
    moved: bool = Field(True, description="False if nothing moved. Left out otherwise.")


@page_action("Choose options of a select by value, label or index.", Selected)
async def select_option(ctx: ActionContext, params: SelectParams) -> Payload:
    tab: Tab = ctx.target
    by = next(way for way in ("value", "label", "index") if getattr(params, way) is not None)
    wanted = getattr(params, by)
    async with following(tab, params.frames) as afterwards:
        listed = wanted if isinstance(wanted, list) else [wanted]
        payload = await tab.change(
            "select_option", **params.pick("selector"), ticks=True, by=by, wanted=listed
        )
    if why := afterwards.get("undone"):
        raise ActionError("invalid_value", str(why))
    return payload


@page_action("Give an element the focus.", Focused)
async def focus(ctx: ActionContext, params: FocusParams) -> Payload:
    tab: Tab = ctx.target
    async with following(tab, params.frames):
        return await tab.change("focus", ticks=True, **params.pick("selector"))


@page_action("Take the focus from an element, or from whichever has it.", Blurred)
async def blur(ctx: ActionContext, params: BlurParams) -> Payload:
    tab: Tab = ctx.target
    async with following(tab, params.frames):
        return await tab.change("blur", ticks=True, **params.pick("selector"))


@page_action(
    "Scroll the page, its main pane or an element's content, or bring an element into view.", Scrolled
)
async def scroll(ctx: ActionContext, params: ScrollParams) -> Payload:
    tab: Tab = ctx.target
    if params.into_view:
        return await tab.change("scroll_into_view", **params.pick("selector"))
    return await tab.change("scroll", **params.pick("selector", "x", "y", "absolute"))


ACTIONS = [select_option, focus, blur, scroll]
