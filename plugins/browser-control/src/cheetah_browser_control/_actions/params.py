"""The params that several actions have."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from cheetah_core import Params, Secret

from .._tabs.selectors import USUAL_WAIT_MS, is_css

Selector = Annotated[str, Field(min_length=1, max_length=10_000)]
Milliseconds = Annotated[int, Field(ge=0, le=3_600_000)]

NOT_THERE = ("element_not_found", "frame_not_found")
NOT_READY = (*NOT_THERE, "element_not_interactable")
_SELECTOR = 'CSS, @e3, text=, role=button[name="Save"], label=, placeholder= or testid=; `>>` chains them.'


class FrameParams(Params):
    frame: Selector | Annotated[list[Selector], Field(max_length=10)] | None = Field(
        None, description="The selector of an iframe, or a list for frames inside frames."
    )

    @property
    def frames(self) -> list[str]:
        return [self.frame] if isinstance(self.frame, str) else self.frame or []

    def pick(self, *names: str) -> dict[str, Any]:
        """Arguments for `Tab.read` and `Tab.change`."""
        return {"frame": self.frames, **{name: getattr(self, name) for name in names}}


class DialogParams(Params):
    dialog: Literal["dismiss", "accept"] | None = Field(
        None, description="How to answer a dialog. Default: dismiss, unless there is a dialog_text."
    )
    dialog_text: Secret[Annotated[str, Field(max_length=10_000)]] | None = Field(
        None, description="The answer to a prompt."
    )

    @property
    def accepts(self) -> bool:
        return self.dialog == "accept" or self.dialog_text is not None

    @model_validator(mode="after")
    def _one_answer(self) -> Self:
        if self.dialog == "dismiss" and self.accepts:
            raise ValueError("a prompt that is dismissed takes no 'dialog_text'")
        return self


class LoadParams(DialogParams):
    """Of an action that loads a page. If its time runs out, the load is stopped and has plainly failed."""


class FindParams(FrameParams):
    css_wait_ms: ClassVar[int] = 0
    not_yet: ClassVar[tuple[str, ...]] = NOT_THERE  # The codes on which the whole action is tried again.

    timeout_ms: Milliseconds | None = Field(
        None, description=f"How long to wait for the element. Default: {USUAL_WAIT_MS}, but 0 for CSS."
    )

    @property
    def selectors(self) -> list[str]:
        return self.frames

    @property
    def wait_ms(self) -> int:
        if self.timeout_ms is not None:
            return self.timeout_ms
        return self.css_wait_ms if all(map(is_css, self.selectors)) else USUAL_WAIT_MS


class ElementParams(FindParams):
    selector: Selector = Field(description=_SELECTOR)

    @property
    def selectors(self) -> list[str]:
        return [*self.frames, self.selector]


class ScopeParams(FindParams):
    selector: Selector | None = Field(None, description=f"{_SELECTOR} Default: the page.")

    @property
    def selectors(self) -> list[str]:
        return [*self.frames, self.selector or ""]


class ReachParams(ElementParams, DialogParams):
    """Of an action that needs its element as a person would: visible, and not covered."""

    css_wait_ms = 2000
    not_yet: ClassVar[tuple[str, ...]] = NOT_READY

    timeout_ms: Milliseconds | None = Field(
        None,
        description=f"How long to wait until it can be used. Default: {USUAL_WAIT_MS}, but 2000 for CSS.",
    )
