"""The params that several actions have."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from cheetah_core import Params

Selector = Annotated[str, Field(min_length=1, max_length=10_000)]
Milliseconds = Annotated[int, Field(ge=0, le=3_600_000)]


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
    dialog: Literal["dismiss", "accept"] = Field("dismiss", description="How to answer a dialog.")


class LoadParams(DialogParams):
    """Of an action that loads a page. If its time runs out, the load is stopped and has plainly failed."""


class FindParams(FrameParams):
    waits_itself: ClassVar[bool] = False
    not_yet: ClassVar[tuple[str, ...]] = ("element_not_found", "frame_not_found")  # What is waited out.

    timeout_ms: Milliseconds = Field(0, description="How long to wait for the element to appear.")


class ElementParams(FindParams):
    selector: Selector


class ScopeParams(FindParams):
    selector: Selector | None = None
