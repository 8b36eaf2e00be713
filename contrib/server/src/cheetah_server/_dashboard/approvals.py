"""What waits for a second person. Nothing can be approved from a page that does not show all of it."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import Refused, decode

from .._access import policy, visibility
from .._access.caller import Caller
from .._commands.history import HistoryQuery, page_of_history
from .._jobs.jobs import load as load_job
from .._store import Row
from .render import page, redirect
from .text import compact
from .visit import PAGE_ROWS, Visit, named, own_page, visit_of

_LISTED_CHARS = 2000
_LISTED_AGENTS = 20


def cannot_decide(caller: Caller, held: Row, what: str) -> str | None:
    """Why the caller may not approve or reject it, if there is a reason."""
    try:
        policy.check_approver(caller, held, what)
    except Refused as refusal:
        return refusal.message
    return None


def command_request(row: Row, caller: Caller) -> dict[str, Any]:
    options = {
        key: row["options"].get(key)
        for key in ("also", "target", "timeout_ms", "queue_ms", "blobs", "pass_output")
    }
    params = decode(visibility.shown_part("params", row, caller) or b"{}")
    options["input"] = {True: "written by its caller as it runs", None: None}.get(
        row["options"].get("input"), "stored"
    )
    parts = {"action": row["action"], "params": params, "capture": row["capture"], **options}
    return {key: value for key, value in parts.items() if value}


def job_request(job: Row) -> dict[str, Any]:
    return {key: job[key] for key in ("steps", "batch", "max_failures", "queue_ms") if job[key]}


def _card(visit: Visit, what: str, held: Row, request: Row | None, **more: Any) -> Row:
    return {
        **{key: held[key] for key in ("id", "caller", "created_at", "deadline")},
        "what": what,
        "request": request if len(compact(request)) <= _LISTED_CHARS else None,
        "cannot_decide": cannot_decide(visit.caller, held, what),
        **more,
    }


async def _command_card(visit: Visit, listed: Row) -> Row:
    row = await visit.node.commands.get(visit.caller, listed["id"])
    request = None if visibility.is_withheld(row, visit.caller) else command_request(row, visit.caller)
    return _card(visit, "command", row, request, actions=[row["action"]], agents=[row["agent"]], on=None)


async def _job_card(visit: Visit, listed: Row) -> Row:
    job = await visit.node.jobs.get(visit.caller, listed["id"])
    row = await visit.node.database.read(load_job, visit.caller, job["id"])
    agents = [agent["name"] for agent in job["agents"]]
    fits = len(agents) <= _LISTED_AGENTS and not visibility.is_withheld({**row, "options": job}, visit.caller)
    actions = [step["action"] for step in job["steps"]]
    return _card(
        visit, "job", row, job_request(job) if fits else None, actions=actions, agents=agents, on=job["on"]
    )


async def listing(request: Request) -> Response:
    visit = visit_of(request)
    node, caller = visit.node, visit.caller
    commands = await page_of_history(
        node.database, caller, HistoryQuery(status="pending_approval", limit=PAGE_ROWS)
    )
    jobs = await node.jobs.listing(caller, status="pending_approval", limit=PAGE_ROWS, before=None)
    cards = [
        *[await _command_card(visit, command) for command in commands["commands"]],
        *[await _job_card(visit, job) for job in jobs["jobs"] if not job["halted"]],
    ]
    return await page(
        request,
        "approvals.html",
        cards=sorted(cards, key=lambda card: card["created_at"]),
        more=commands["next_cursor"] or jobs["next_cursor"],
    )


async def reveal(request: Request) -> Response:
    visit, held_id = visit_of(request), named(request, "id")
    what = "job" if request.scope["path"].startswith("/ui/jobs/") else "command"
    whole = await (visit.node.jobs if what == "job" else visit.node.commands).reveal(visit.caller, held_id)
    return await page(request, "revealed.html", what=what, id=held_id, whole=whole)


def _approves(request: Request) -> bool:
    return bool(request.scope["path"].endswith("/approve"))


async def decide_command(request: Request) -> Response:
    visit = visit_of(request)
    await visit.node.commands.decide(visit.caller, named(request, "id"), approve=_approves(request))
    return redirect(own_page(visit.form.get("next", "")))


async def decide_job(request: Request) -> Response:
    visit = visit_of(request)
    await visit.node.jobs.decide(visit.caller, named(request, "id"), approve=_approves(request))
    return redirect(own_page(visit.form.get("next", "")))
