"""Runs an action on a tab: its time limit, its wait for an element, and what its outcome is said to be."""

import math
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar

import trio

from cheetah_core import Action, ActionContext, ActionError, OutcomeUnknown, Payload, action

from .._tabs.tab import POLL_S, Tab, maybe_done
from .params import DialogParams, FindParams, LoadParams

PAGE_TIMEOUT_S = 30

P = TypeVar("P")
Handler = Callable[[ActionContext, P], Awaitable[Payload]]


def _waits_s(params: object) -> float:
    """How long the caller has asked the action to wait."""
    waits = (params, getattr(params, "wait_for", None))
    return sum(getattr(wait, "timeout_ms", None) or 0 for wait in waits) / 1000


@contextmanager
def commanding(ctx: ActionContext, params: object, limit_s: float = PAGE_TIMEOUT_S) -> Iterator[Payload]:
    """Yields the payload. What the tab noted is added on the way out, and is kept on failure too.

    A command with no limit of its own has ``limit_s`` beyond its waits. That is applied here and not
    declared with the action, where it would also cut short those waits and the capture's.
    """
    tab: Tab = ctx.target
    tab.command_id, tab.touched = ctx.command.id, False
    tab.accept_dialogs = isinstance(params, DialogParams) and params.dialog == "accept"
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
        tab.accept_dialogs = False
        payload |= tab.take_notes()
        if payload:
            ctx.keep(payload)


async def _once_found(handler: Handler[P], ctx: ActionContext, params: P) -> Payload:
    """An action that could not get at its element has done nothing, so it can be tried again."""
    if not isinstance(params, FindParams) or params.waits_itself:
        return await handler(ctx, params)
    deadline = trio.current_time() + params.timeout_ms / 1000
    while True:
        try:
            return await handler(ctx, params)
        except ActionError as error:
            if error.code not in params.not_yet or trio.current_time() >= deadline:
                raise
        await trio.sleep(POLL_S)


def page_action(
    summary: str, *, limit_s: float | None = None, **options: Any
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

        return action(summary=summary, target="tab_id", default_target=True, timeout_s=None, **options)(run)

    return declare
