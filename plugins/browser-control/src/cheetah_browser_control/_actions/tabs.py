"""Actions on tabs and windows."""

import math

import trio
from pydantic import Field

from cheetah_core import ActionContext, ActionError, NoParams, Params, Payload, action
from cheetah_core.support.downloads import Url

from .._interface.driver import LoadStage
from .._tabs.provider import Tabs
from .._tabs.secrets import Secrets
from .._tabs.tab import Tab
from .params import LoadParams, Milliseconds
from .running import PAGE_TIMEOUT_S, commanding, page_action

BLANK = "about:blank"


class OpenParams(LoadParams):
    url: Url = Field(BLANK, description="An http or https URL, or about:blank.")
    wait_until: LoadStage = Field("load", description="How far the page must load.")
    timeout_ms: Milliseconds | None = Field(None, description="How long to wait for that.")


class NavigateParams(OpenParams):
    url: Url = Field(description="An http or https URL, or about:blank.")


class CreateTabParams(OpenParams):
    active: bool = Field(True, description="Put the tab in front.")


class WorkerWindowParams(Params):
    window_id: int | None = Field(None, description="Default: the window of the command's tab.")


class OverlayParams(Params):
    visible: bool = True
    text: str = Field("This window is automated by Cheetah", min_length=1, max_length=200)


def _named_tab(ctx: ActionContext) -> Tab:
    if not isinstance(ctx.target, Tab):
        raise ActionError("missing_param", f"{ctx.command.action} needs target.tab_id; see list_tabs")
    return ctx.target


def _identity(tab: Tab) -> Payload:
    return {"tab_id": tab.id, "window_id": tab.window_id}


async def _go(tab: Tab, params: OpenParams) -> Payload:
    patience = trio.move_on_after(math.inf if params.timeout_ms is None else params.timeout_ms / 1000)
    with patience, tab.effect():
        status = await tab.page.navigate(params.url, params.wait_until)
    if patience.cancelled_caught:
        raise ActionError("timeout", f"the page did not load within {params.timeout_ms} ms")
    if "#" not in params.url:  # The caller has moved on, and on other pages the same text is no echo.
        tab.secrets = Secrets()
    address = await tab.read("address")
    if not address["url"].startswith(("http", "about:", "blob:")):
        address = {"url": tab.page.url, "title": ""}  # The browser's page for an empty error response.
    return {**address, "status": status}


async def _start(ctx: ActionContext, tab: Tab, params: OpenParams, *, worker: bool = False) -> Payload:
    ctx.keep(_identity(tab))
    await ctx.lease(tab.id)
    if worker:
        ctx.state.set_worker(tab)
    with commanding(ctx, params) as payload:
        payload |= _identity(tab)
        payload |= (
            {"url": BLANK, "title": "", "status": None} if params.url == BLANK else await _go(tab, params)
        )
    return payload


@action(summary="List the open tabs.", read_only=True, target="tab_id")
async def list_tabs(ctx: ActionContext, params: NoParams) -> Payload:
    tabs: Tabs = ctx.state
    async with trio.open_nursery() as nursery:
        for tab in tabs.open.values():
            nursery.start_soon(tabs.refresh, tab)
    return {"tabs": tabs.state(), "count": len(tabs.open), **tabs.driver.status}


@action(summary="Open a tab, and hold it for capture.", target="tab_id", timeout_s=None)
async def create_tab(ctx: ActionContext, params: CreateTabParams) -> Payload:
    return await _start(ctx, await ctx.state.create(new_window=False, active=params.active), params)


@page_action("Load a URL in a tab.", limit_s=PAGE_TIMEOUT_S)
async def navigate(ctx: ActionContext, params: NavigateParams) -> Payload:
    return {"tab_id": ctx.target.id, **await _go(ctx.target, params)}


@action(summary="Bring the command's tab to the front.", target="tab_id", timeout_s=None)
async def focus_tab(ctx: ActionContext, params: NoParams) -> Payload:
    tab = _named_tab(ctx)
    with commanding(ctx, params) as payload, tab.effect():
        await tab.page.focus()
        payload |= {**_identity(tab), "focused": True}
    return payload


@action(summary="Close the command's tab.", target="tab_id", timeout_s=None)
async def close_tab(ctx: ActionContext, params: NoParams) -> Payload:
    tab = _named_tab(ctx)
    with commanding(ctx, params) as payload, tab.effect():
        await tab.page.close()
        payload |= {"tab_id": tab.id, "closed": True}
    return payload


@action(summary="Open a window whose tab becomes the worker tab.", target="tab_id", timeout_s=None)
async def create_worker_window(ctx: ActionContext, params: OpenParams) -> Payload:
    return await _start(ctx, await ctx.state.create(new_window=True), params, worker=True)


@action(summary="Make an open window the worker window.", target="tab_id")
async def set_worker_window(ctx: ActionContext, params: WorkerWindowParams) -> Payload:
    tabs: Tabs = ctx.state
    if ctx.target is None and params.window_id is None:
        raise ActionError("missing_param", "set_worker_window needs window_id or target.tab_id")
    for tab in [ctx.target] if ctx.target else tabs.open.values():
        if params.window_id in (None, tab.window_id):
            tabs.set_worker(tab)
            return _identity(tab)
    raise ActionError("window_not_found", f"no such tab is in window {params.window_id}; see list_tabs")


@page_action("Show or hide a banner that says the worker window is automated.")
async def set_worker_overlay(ctx: ActionContext, params: OverlayParams) -> Payload:
    ctx.state.set_overlay(params.text if params.visible else None)
    return {"visible": params.visible}


ACTIONS = [
    list_tabs,
    create_tab,
    navigate,
    focus_tab,
    close_tab,
    create_worker_window,
    set_worker_window,
    set_worker_overlay,
]
