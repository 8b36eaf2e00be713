"""The pages of the fleet and of one agent."""

from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import Refused

from .._commands.history import HistoryQuery, page_of_history
from .._selector import SelectorText
from .._store import presence
from .preview import Preview, Shown
from .render import page
from .text import brief
from .visit import Paged, filters, named, one_page, query, visit_of

_TARGET_NOUNS = {"tab_id": "tab", "flow_id": "flow"}
_TARGET_KINDS = 8
_PLUGINS = 50
_ACTIONS = 300
_LATEST_JOBS = 3


class _Fleet(Paged):
    on: SelectorText | None = None
    state: Literal["online", "offline"] | None = None


def _shown(view: dict[str, Any]) -> dict[str, Any]:
    """An agent describes itself, so each part is cut to a size that a page can hold."""
    plugins = view["capabilities"].get("plugins", [])[:_PLUGINS]
    targets = list(view["targets"].items())[:_TARGET_KINDS]
    return {
        **view,
        **{key: brief(view[key] or "", 256) for key in ("version", "platform")},
        "plugins": [{key: brief(p.get(key) or "", 256) for key in ("name", "version")} for p in plugins],
        "targets": [
            (_TARGET_NOUNS.get(kind) or brief(kind.removesuffix("_id"), 40), each) for kind, each in targets
        ],
    }


def _dated(target: dict[str, Any]) -> dict[str, Any]:
    at = target.get("created_at")
    return {**target, "created_at": Shown("time", at)} if type(at) is int and 0 < at < 2**45 else target


async def listing(request: Request) -> Response:
    visit = visit_of(request)
    wanted, found, problem = _Fleet(), [], None
    try:
        wanted = query(request, _Fleet)
        found = await visit.node.agents.select(visit.caller, wanted.on)
    except Refused as refusal:
        problem = refusal.message
    online = [agent for agent in found if agent["node"]]
    offline = [agent for agent in found if not agent["node"]]
    chosen = {"online": online, "offline": offline, None: found}[wanted.state]
    shown, next_cursor = ([], None) if problem else one_page(request, chosen)
    node = visit.node
    targets = await node.database.read(presence.targets, [agent["id"] for agent in shown])
    jobs = []
    if not filters(request):
        jobs = (await node.jobs.listing(visit.caller, status=None, limit=_LATEST_JOBS, before=None))["jobs"]
    return await page(
        request,
        "agents.html",
        agents=[
            _shown(await node.agents.view(each | {"targets": targets.get(each["id"])})) for each in shown
        ],
        counts={"online": len(online), "offline": len(offline)},
        problem=problem,
        next_cursor=next_cursor,
        jobs=jobs,
    )


async def detail(request: Request) -> Response:
    visit = visit_of(request)
    row = await visit.node.agents.get(visit.caller, named(request, "name"))
    actions = (await visit.node.agents.descriptions.of(row))["actions"]
    agent = _shown(await visit.node.agents.view(row) | {"actions": [*actions.values()]})
    recent = await page_of_history(
        visit.node.database, visit.caller, HistoryQuery(agent=row["name"], limit=8)
    )
    preview = Preview()
    return await page(
        request,
        "agent.html",
        agent=agent,
        targets=[(noun, len(each), preview.show([*map(_dated, each)])) for noun, each in agent["targets"]],
        actions=[(brief(a["name"]), brief(a.get("summary") or "", 300)) for a in agent["actions"][:_ACTIONS]],
        commands=recent["commands"],
    )
