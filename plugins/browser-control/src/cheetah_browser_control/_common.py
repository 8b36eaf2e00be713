"""What the actions share: their params, and the bookkeeping around a command on a tab."""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any, Literal, TypeVar

import trio
from pydantic import Field

from cheetah_core import Action, ActionContext, ActionError, Params, Payload, action

from ._tab import Tab

PAGE_TIMEOUT_S = 30

Selector = Annotated[str, Field(min_length=1, max_length=10_000)]
Milliseconds = Annotated[int, Field(ge=0, le=3_600_000)]

P = TypeVar("P")
Handler = Callable[[ActionContext, P], Awaitable[Payload]]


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


class ElementParams(FrameParams):
    selector: Selector


class ScopeParams(FrameParams):
    selector: Selector | None = None


@contextmanager
def commanding(ctx: ActionContext, params: object) -> Iterator[Payload]:
    """Yields the payload. What the tab noted is added on the way out, and is kept on failure too."""
    tab: Tab = ctx.target
    tab.command_id = ctx.command.id
    tab.accept_dialogs = isinstance(params, DialogParams) and params.dialog == "accept"
    payload: Payload = {}
    try:
        with tab.working(ctx.command.action):
            yield payload
    except ActionError as error:
        payload |= error.payload or {}
        error.payload = None
        raise
    finally:
        tab.accept_dialogs = False
        payload |= tab.take_notes()
        if payload:
            ctx.keep(payload)


def page_action(
    summary: str,
    *,
    timeout_s: float | None = PAGE_TIMEOUT_S,
    lengthy: Callable[[Any], bool] = lambda params: False,
    **options: Any,
) -> Callable[[Handler[P]], Action]:
    """Declare an action on the command's tab, or else the worker tab.

    Its driver's deadline applies, unless ``lengthy`` says that with these params it waits on a transfer.
    """

    def declare(handler: Handler[P]) -> Action:
        @wraps(handler)
        async def run(ctx: ActionContext, params: P) -> Payload:
            limit_s = math.inf if lengthy(params) else ctx.target.page.deadline_s
            with commanding(ctx, params) as payload:
                with trio.move_on_after(limit_s) as deadline:
                    payload |= await handler(ctx, params)
                if deadline.cancelled_caught:
                    raise ActionError("timeout", f"the bridge to this tab allows a page action {limit_s:g} s")
            return payload

        return action(summary=summary, target="tab_id", default_target=True, timeout_s=timeout_s, **options)(
            run
        )

    return declare
