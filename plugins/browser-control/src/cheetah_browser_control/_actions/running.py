"""Runs an action on a tab: its time limit, its wait for an element, and what its outcome is said to be."""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, TypeVar

import trio

from cheetah_core import Action, ActionContext, ActionError, Model, OutcomeUnknown, Payload, action

from .._tabs.tab import Tab, maybe_done
from .params import DialogParams, FindParams, LoadParams

PAGE_TIMEOUT_S = 30

P = TypeVar("P")
Handler = Callable[[ActionContext, P], Awaitable[Payload]]


def _waits_s(params: object) -> float:
    """How long the caller has asked the action to wait."""
    own = params.wait_ms if isinstance(params, FindParams) else getattr(params, "timeout_ms", None)
    return ((own or 0) + getattr(getattr(params, "wait_for", None), "timeout_ms", 0)) / 1000


@contextmanager
def commanding(ctx: ActionContext, params: object, limit_s: float = PAGE_TIMEOUT_S) -> Iterator[Payload]:
    """Yields the payload. What the tab noted is added on the way out, and is kept on failure too.

    A command with no limit of its own has ``limit_s`` beyond its waits. That is applied here and not
    declared with the action, where it would also cut short those waits and the capture's.
    """
    tab: Tab = ctx.target
    tab.command_id, tab.touched = ctx.command.id, False
    if isinstance(params, DialogParams):
        tab.accept_dialogs, tab.dialog_text = params.accepts, params.dialog_text
    limit_s = limit_s + _waits_s(params) if ctx.command.timeout_ms is None else math.inf
    payload: Payload = {}
    try:
        with tab.working(ctx.command.action):
            with trio.move_on_after(limit_s) as tab.limit:
                yield payload
            if tab.limit.cancelled_caught:
                failure = (
                    OutcomeUnknown if tab.touched and not isinstance(params, LoadParams) else ActionError
                )
                raise failure("timeout", f"it took over {limit_s:g} s; give the command a longer timeout_ms")
    except trio.Cancelled:
        stop = ctx.stop_reason
        plain = ("cancelled", "timeout") if isinstance(params, LoadParams) else ("cancelled",)
        if tab.touched and stop and stop.code not in plain:
            raise maybe_done(stop) from None
        raise
    except ActionError as error:
        payload |= error.payload or {}
        error.payload = None
        if unknown := tab.doubt(error):
            raise unknown from None
        raise
    finally:
        tab.accept_dialogs, tab.dialog_text = False, None
        payload |= tab.take_notes()
        if payload:
            ctx.keep(payload)


async def _once_found(handler: Handler[P], ctx: ActionContext, params: P) -> Payload:
    """An action that could not get at its element has done nothing, so it can be tried again."""
    tab: Tab = ctx.target
    wait_s, not_yet = (params.wait_ms / 1000, params.not_yet) if isinstance(params, FindParams) else (0, ())
    return await tab.patiently(partial(handler, ctx, params), wait_s, not_yet)


def page_action(
    summary: str, result: type[Model], *, limit_s: float | None = None, **options: Any
) -> Callable[[Handler[P]], Action]:
    """Declare an action on the command's tab, or else the worker tab. ``limit_s`` replaces the driver's."""

    def declare(handler: Handler[P]) -> Action:
        @wraps(handler)
        async def run(ctx: ActionContext, params: P) -> Payload:
            with commanding(
                ctx, params, limit_s or min(PAGE_TIMEOUT_S, ctx.target.page.deadline_s)
            ) as payload:
                payload |= await _once_found(handler, ctx, params)
            return payload

        return action(
            summary=summary, result=result, target="tab_id", default_target=True, timeout_s=None, **options
        )(run)

    return declare
