"""Actions on tabs and windows."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated

import trio
from pydantic import Field

from cheetah_core import ActionContext, ActionError, Model, NoParams, Omittable, Params, Payload, action
from cheetah_core.support.downloads import Url

from .._interface.driver import LoadStage
from .._tabs.provider import Tabs
from .._tabs.secrets import Secrets
from .._tabs.tab import Tab
from .aiming import despite
from .params import LoadParams, Milliseconds
from .results import TabResult
from .running import PAGE_TIMEOUT_S, commanding, page_action

BLANK = "about:blank"


SessionName = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$")]


class TravelParams(LoadParams):
    wait_until: LoadStage = Field("load", description="How far the page must load.")
    timeout_ms: Milliseconds | None = Field(None, description="How long to wait for that.")


class OpenParams(TravelParams):
    url: Url = Field(BLANK, description="An http or https URL, or about:blank.")


class NavigateParams(OpenParams):
    url: Url = Field(description="An http or https URL, or about:blank.")


class CreateTabParams(OpenParams):
    active: bool = Field(True, description="Put the tab in front.")
    session: SessionName | None = Field(
        None, description="Tabs of one name share cookies and storage with each other alone."
    )


class SessionParams(Params):
    session: SessionName = Field(description="As given to create_tab.")


class WorkerWindowParams(Params):
    window_id: int | None = Field(None, description="Default: the window of the command's tab.")


class OverlayParams(Params):
    visible: bool = Field(True, description="False takes it down.")
    text: str = Field(
        "This window is automated by Cheetah", min_length=1, max_length=200, description="What it says."
    )


class Placed(Model):
    tab_id: int = Field(description="The tab's id.")
    window_id: int | None = Field(description="Its window's. Null for a cooperative page.")


class Loaded(TabResult):
    tab_id: int = Field(description="The tab's id.")
    url: str = Field(description="Where it is, after any redirects.")
    title: str = Field(description="The page's title.")
    status: int | None = Field(
        description="The HTTP status. Null if there was no response, or none is known."
    )


class OpenedTab(Loaded, Placed):
    pass


class FocusedTab(TabResult, Placed):
    focused: bool = Field(description="True.")


class ClosedTab(TabResult):
    tab_id: int = Field(description="The id that it had.")
    closed: bool = Field(description="True.")


class ClosedSession(Model):
    session: str = Field(description="Its name.")
    closed_tab_ids: list[int] = Field(description="The tabs that it had.")


class TabSummary(Model):
    id: int = Field(description="For a command's target.tab_id.")
    url: str | None = Field(description="Null if policy does not allow the page.")
    title: str | None = Field(description="Null if policy does not allow the page.")
    window_id: int | None = Field(description="Null for a cooperative page.")
    worker: bool = Field(description="Whether commands with no target use it.")
    session: Omittable[str] = Field(None, description="The session that it is in.")
    driver: Omittable[str] = Field(None, description="extension or page. Left out for the launched browser.")
    shared: Omittable[bool] = Field(None, description="With the extension: whether a person shared it.")
    label: Omittable[str] = Field(None, description="What a cooperative page's site calls its visitor.")


class TabList(Model):
    tabs: list[TabSummary] = Field(description="In the order that they were opened.")
    count: int = Field(description="How many there are.")
    extension: Omittable[str] = Field(None, description="With that driver: connected, paused or offline.")


class Overlay(TabResult):
    visible: bool = Field(description="As requested.")


def _named_tab(ctx: ActionContext) -> Tab:
    if not isinstance(ctx.target, Tab):
        raise ActionError("missing_param", f"{ctx.command.action} needs target.tab_id; see list_tabs")
    return ctx.target


def _identity(tab: Tab) -> Payload:
    return {"tab_id": tab.id, "window_id": tab.window_id}


async def _go(tab: Tab, params: OpenParams) -> Payload:
    status = await _load(tab, params, partial(tab.page.navigate, params.url))
    if "#" not in params.url:  # The caller has moved on, and on other pages the same text is no echo.
        tab.secrets = Secrets()
    return await _arrival(tab, status)


async def _travel(tab: Tab, params: TravelParams, step: int) -> Payload:
    status = await _load(tab, params, partial(tab.page.travel, step))
    tab.secrets = tab.past_secrets.whole() if step else tab.secrets  # That page may hold one from before.
    return {"tab_id": tab.id, **await _arrival(tab, status)}


async def _load(
    tab: Tab, params: TravelParams, load: Callable[[LoadStage], Awaitable[int | None]]
) -> int | None:
    with (
        trio.move_on_after(math.inf if params.timeout_ms is None else params.timeout_ms / 1000),
        tab.effect(),
    ):
        return await load(params.wait_until)
    raise ActionError("timeout", f"the page did not load within {params.timeout_ms} ms")


async def _arrival(tab: Tab, status: int | None) -> Payload:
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


@action(summary="List the open tabs.", result=TabList, read_only=True, target="tab_id")
async def list_tabs(ctx: ActionContext, params: NoParams) -> Payload:
    tabs: Tabs = ctx.state
    async with trio.open_nursery() as nursery:
        for tab in tabs.open.values():
            nursery.start_soon(tabs.refresh, tab)
    return {"tabs": tabs.state(), "count": len(tabs.open), **tabs.driver.status}


@action(summary="Open a tab, and hold it for capture.", result=OpenedTab, target="tab_id", timeout_s=None)
async def create_tab(ctx: ActionContext, params: CreateTabParams) -> Payload:
    tab = await ctx.state.create(new_window=False, active=params.active, session=params.session)
    return await _start(ctx, tab, params)


@action(
    summary="Close a session's tabs, and erase its cookies and storage.",
    target="tab_id",
    timeout_s=None,
    traits={"covered_by": ["close_tab"]},
)
async def close_session(ctx: ActionContext, params: SessionParams) -> ClosedSession:
    tabs: Tabs = ctx.state
    closed = []
    # Each under its lease, so that no other command has its tab taken away.
    while tab := next(
        (each for each in tabs.open.values() if each.page.traits.get("session") == params.session), None
    ):
        with despite("target_not_found", "tab_closed"):
            await ctx.lease(tab.id)
            tab.command_id = ctx.command.id
            await tab.page.close()
        closed.append(tab.id)
    await tabs.driver.close_session(params.session)
    return ClosedSession(session=params.session, closed_tab_ids=closed)


@page_action("Load a URL in a tab.", Loaded, limit_s=PAGE_TIMEOUT_S)
async def navigate(ctx: ActionContext, params: NavigateParams) -> Payload:
    return {"tab_id": ctx.target.id, **await _go(ctx.target, params)}


_history_action = partial(
    page_action, result=Loaded, limit_s=PAGE_TIMEOUT_S, traits={"covered_by": ["navigate"]}
)


@_history_action("Go back one page in the tab's history.")
async def go_back(ctx: ActionContext, params: TravelParams) -> Payload:
    return await _travel(ctx.target, params, -1)


@_history_action("Go forward one page in the tab's history.")
async def go_forward(ctx: ActionContext, params: TravelParams) -> Payload:
    return await _travel(ctx.target, params, 1)


@_history_action("Load the tab's page again.")
async def reload(ctx: ActionContext, params: TravelParams) -> Payload:
    return await _travel(ctx.target, params, 0)


@action(summary="Bring the command's tab to the front.", result=FocusedTab, target="tab_id", timeout_s=None)
async def focus_tab(ctx: ActionContext, params: NoParams) -> Payload:
    tab = _named_tab(ctx)
    with commanding(ctx, params) as payload, tab.effect():
        await tab.page.focus()
        payload |= {**_identity(tab), "focused": True}
    return payload


@action(summary="Close the command's tab.", result=ClosedTab, target="tab_id", timeout_s=None)
async def close_tab(ctx: ActionContext, params: NoParams) -> Payload:
    tab = _named_tab(ctx)
    with commanding(ctx, params) as payload, tab.effect():
        await tab.page.close()
        payload |= {"tab_id": tab.id, "closed": True}
    return payload


@action(
    summary="Open a window whose tab becomes the worker tab.",
    result=OpenedTab,
    target="tab_id",
    timeout_s=None,
)
async def create_worker_window(ctx: ActionContext, params: OpenParams) -> Payload:
    return await _start(ctx, await ctx.state.create(new_window=True), params, worker=True)


@action(summary="Make an open window the worker window.", result=Placed, target="tab_id")
async def set_worker_window(ctx: ActionContext, params: WorkerWindowParams) -> Payload:
    tabs: Tabs = ctx.state
    if ctx.target is None and params.window_id is None:
        raise ActionError("missing_param", "set_worker_window needs window_id or target.tab_id")
    for tab in [ctx.target] if ctx.target else tabs.open.values():
        if params.window_id in (None, tab.window_id):
            tabs.set_worker(tab)
            return _identity(tab)
    raise ActionError("window_not_found", f"no such tab is in window {params.window_id}; see list_tabs")


@page_action("Show or hide a banner that says the worker window is automated.", Overlay)
async def set_worker_overlay(ctx: ActionContext, params: OverlayParams) -> Payload:
    ctx.state.set_overlay(params.text if params.visible else None)
    return {"visible": params.visible}


ACTIONS = [
    list_tabs,
    create_tab,
    navigate,
    go_back,
    go_forward,
    reload,
    focus_tab,
    close_tab,
    close_session,
    create_worker_window,
    set_worker_window,
    set_worker_overlay,
]
