"""What the actions share: their params, and the bookkeeping around a command on a tab."""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import trio
from pydantic import Field

from cheetah_core import Action, ActionContext, ActionError, Params, Payload, action

from ._tab import POLL_S, Tab

PAGE_TIMEOUT_S = 30
_CAPTURE_S = 15  # What a command that sets no limit has left for evidence once its action times out.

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


class _FindParams(FrameParams):
    waits_itself: ClassVar[bool] = False

    timeout_ms: Milliseconds = Field(0, description="How long to wait for the element to appear.")


class ElementParams(_FindParams):
    selector: Selector


class ScopeParams(_FindParams):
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


async def _once_found(handler: Handler[P], ctx: ActionContext, params: P) -> Payload:
    """An action that did not find its element has done nothing, so it can be tried again."""
    patience_ms = params.timeout_ms if isinstance(params, _FindParams) and not params.waits_itself else 0
    deadline = trio.current_time() + patience_ms / 1000
    while True:
        try:
            return await handler(ctx, params)
        except ActionError as error:
            if error.code not in ("element_not_found", "frame_not_found") or trio.current_time() >= deadline:
                raise
        await trio.sleep(POLL_S)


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
            bridge_s = math.inf if lengthy(params) else ctx.target.page.deadline_s
            own_s = timeout_s if timeout_s and ctx.command.timeout_ms is None else math.inf
            with commanding(ctx, params) as payload:
                with trio.move_on_after(min(bridge_s, own_s)) as deadline:
                    payload |= await _once_found(handler, ctx, params)
                if deadline.cancelled_caught and bridge_s < own_s:
                    raise ActionError(
                        "timeout", f"the bridge to this tab allows a page action {bridge_s:g} s"
                    )
                if deadline.cancelled_caught:
                    raise ActionError(
                        "timeout", f"it took over {own_s:g} s; give the command a longer timeout_ms"
                    )
            return payload

        whole_s = timeout_s and timeout_s + _CAPTURE_S
        return action(summary=summary, target="tab_id", default_target=True, timeout_s=whole_s, **options)(
            run
        )

    return declare
