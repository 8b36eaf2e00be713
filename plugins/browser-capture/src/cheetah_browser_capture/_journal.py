"""The actions that read a tab's requests and console. Each text is masked before it is cut or searched."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, TypeVar

from pydantic import Field

from cheetah_browser_control import Tab
from cheetah_core import Action, ActionContext, ActionError, Model, Omittable, Params, action, hookimpl
from cheetah_core.protocol import mask_urls, shorten
from cheetah_core.support.downloads import without_credentials

from ._provider import taking

_MAX_CHARS = 2000

T = TypeVar("T")
Level = Literal["debug", "log", "info", "warning", "error", "uncaught"]


class _RecentParams(Params):
    limit: int = Field(100, ge=1, le=500, description="How many of the latest to give.")


class RequestParams(_RecentParams):
    url: str | None = Field(None, max_length=_MAX_CHARS, description="Only those whose URL holds this text.")
    type: str | None = Field(None, description="Only those of a type, such as fetch, xhr or document.")
    body_of: int | None = Field(
        None, description="A request's id. Gives just that one, and its response's text."
    )


class PageRequest(Model):
    id: int = Field(description="For body_of.")
    method: str | None = Field(description="Such as GET. Null in a cooperative page.")
    url: str = Field(description="With its passwords and tokens masked.")
    status: int | None = Field(description="The HTTP status. Null while there is no response.")
    type: str = Field(description="Such as document, script, image, fetch or xhr.")
    time_ms: int = Field(description="When it began, since the Unix epoch.")
    error: Omittable[str] = Field(None, description="Why it failed, in the browser's words.")


class PageRequests(Model):
    requests: list[PageRequest] = Field(description="Oldest first. Each hop of a redirect is one.")
    truncated: bool = Field(description="Whether there were earlier ones.")
    body: Omittable[str] = Field(None, description="With body_of: the whole text of the response.")


class ConsoleParams(_RecentParams):
    levels: list[Level] | None = Field(None, description="Only messages of these levels.")


class ConsoleMessage(Model):
    level: str = Field(
        description="debug, log, info, warning, error, or uncaught for an error that nothing caught."
    )
    text: str = Field(description="Its first 2,000 characters.")
    time_ms: int = Field(description="Since the Unix epoch.")
    url: Omittable[str] = Field(None, description="Of the script that it came from.")
    line: Omittable[int] = Field(None, description="In that script, from 1.")


class ConsoleMessages(Model):
    messages: list[ConsoleMessage] = Field(description="Oldest first.")
    truncated: bool = Field(description="Whether there were earlier ones.")


_reader = partial(
    action,
    read_only=True,
    target="tab_id",
    default_target=True,
    traits={"covered_by": ["get_attribute", "get_dom"]},
)


def _shown(tab: Tab, text: str) -> str:
    return shorten(mask_urls(tab.past_secrets.hide(text)), _MAX_CHARS)


def _latest(entries: Sequence[T], limit: int, dropped: bool) -> tuple[list[T], bool]:
    return list(entries[-limit:]), dropped or len(entries) > limit


@_reader(summary="List the tab's recent requests, or read one's response.")
async def get_requests(ctx: ActionContext, params: RequestParams) -> PageRequests:
    tab: Tab = ctx.target
    body = None
    with taking(tab, "get_requests"):
        await tab.read("address")  # All that the page has done so far is told before its answer.
        made, dropped = await tab.page.journal.requests()
        if params.body_of is not None:
            made, dropped = [each for each in made if each.id == params.body_of], False
            if not made:
                raise ActionError(
                    "request_not_found", f"there is no request {params.body_of} among the recent ones"
                )
            body = tab.past_secrets.hide(await tab.page.journal.body(made[0]))
    listed = [
        PageRequest.model_validate(vars(each) | {"url": _shown(tab, without_credentials(each.url))})
        for each in made
    ]
    wanted = [each for each in listed if (params.url or "") in each.url and params.type in (None, each.type)]
    requests, truncated = _latest(wanted, params.limit, dropped)
    return PageRequests(requests=requests, truncated=truncated, body=body)


@_reader(summary="Read the tab's recent console messages and uncaught errors.")
async def get_console(ctx: ActionContext, params: ConsoleParams) -> ConsoleMessages:
    tab: Tab = ctx.target
    with taking(tab, "get_console"):
        await tab.read("address")
        said, dropped = await tab.page.journal.messages()
    wanted = [each for each in said if params.levels is None or each.level in params.levels]
    latest, truncated = _latest(wanted, params.limit, dropped)
    messages = []
    for each in latest:
        masked = {"text": _shown(tab, each.text), "url": each.url and _shown(tab, each.url)}
        messages.append(ConsoleMessage.model_validate(vars(each) | masked))
    return ConsoleMessages(messages=messages, truncated=truncated)


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [get_requests, get_console]
