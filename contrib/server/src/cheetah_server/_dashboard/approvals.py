"""What waits for a second person. Nothing can be approved from a page that does not show all of it.

A stray click must never decide a second request. So Approve leads to a page that asks about one request alone,
and every decision ends on that request's own page, which has nothing else to decide.
"""

from typing import Annotated, Any

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import Refused, decode

from .._access import policy, visibility
from .._access.caller import Caller
from .._jobs import views
from .._jobs.plan import from_bytes
from .._store import Connection, Row, held, jobs, presence
from .render import page, redirect
from .text import compact
from .visit import PAGE_ROWS, Visit, named, one_page, query, visit_of

_LISTED_CHARS = 2000
_LISTED_AGENTS = 20


class _After(BaseModel):
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,16}-[01]-[0-9]{1,16}$")] = "0-0-0"


def cannot_decide(caller: Caller, asked: Row, what: str) -> str | None:
    """Why the caller may not approve or reject it, if there is a reason."""
    try:
        policy.check_approver(caller, asked, what)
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


def job_request(connection: Connection, visit: Visit, job: Row, names: list[str]) -> dict[str, Any]:
    """What a held job asks for, with its steps as they are filled in for the agents of these names."""
    asked = {
        key: job[key] for key in ("steps", "on_failure", "batch", "max_failures", "queue_ms") if job[key]
    }
    agents = [agent for agent in held.member_values(connection, job["id"], names) if agent["values"]]
    if agents and (sealed := views.load(connection, visit.caller, job["id"])["sealed"]):
        agents = views.with_filled(agents, from_bytes(visit.node.vault.unseal(sealed)), job)
    own = {agent["name"]: agent.get("filled", agent["values"]) for agent in agents}
    return asked | ({"filled in": own} if own else {})


def _card(visit: Visit, what: str, asked: Row, request: Row | None, **more: Any) -> Row:
    return {
        **{key: asked[key] for key in ("id", "caller", "created_at", "deadline")},
        "what": what,
        "request": request if len(compact(request)) <= _LISTED_CHARS else None,
        "cannot_decide": cannot_decide(visit.caller, asked, what),
        **more,
    }


def _command_card(visit: Visit, row: Row) -> Row:
    fits = row["params"] is not None and not visibility.is_withheld(row, visit.caller)
    request = command_request(row, visit.caller) if fits else None
    return _card(visit, "command", row, request, steps=[row], agents=[row["agent"]], on=None)


def _job(connection: Connection, caller: Caller, job_id: str) -> Row:
    row = views.load(connection, caller, job_id)
    return views.view(row, jobs.count_states(connection, job_id), caller) | {"deadline": row["deadline"]}


def _job_card(connection: Connection, visit: Visit, job_id: str) -> Row:
    job, request, names = _job(connection, visit.caller, job_id), None, []
    is_withheld = visibility.is_withheld({**job, "options": job}, visit.caller)
    if sum(job["counts"].values()) <= _LISTED_AGENTS and not is_withheld:
        names = held.member_names(connection, job_id)
        request = job_request(connection, visit, job, names)
    return _card(visit, "job", job, request, steps=job["steps"], agents=names, on=job["on"])


async def listing(request: Request) -> Response:
    visit, after = visit_of(request), held.Place(*map(int, query(request, _After).cursor.split("-")))
    found = await visit.node.database.read(held.page, visit.caller.confined_to, after, PAGE_ROWS + 1)
    cards = [
        await visit.node.database.read(_job_card, visit, row["id"])
        if place.is_job
        else _command_card(visit, row)
        for place, row in found[:PAGE_ROWS]
    ]
    next_cursor = "-".join(map(str, found[PAGE_ROWS - 1][0])) if found[PAGE_ROWS:] else None
    return await page(request, "approvals.html", cards=cards, next_cursor=next_cursor)


def _subject(request: Request) -> tuple[str, str]:
    return "job" if request.scope["path"].startswith("/ui/jobs/") else "command", named(request, "id")


async def _look_up(visit: Visit, what: str, held_id: str) -> Row:
    if what == "job":
        return await visit.node.database.read(_job, visit.caller, held_id)
    return await visit.node.commands.get(visit.caller, held_id)


async def confirm(request: Request) -> Response:
    visit, (what, held_id) = visit_of(request), _subject(request)
    node, caller = visit.node, visit.caller
    asked = await _look_up(visit, what, held_id)
    shown: Row = {"what": what, "held_one": asked, "cannot_decide": cannot_decide(caller, asked, what)}
    if shown["cannot_decide"]:
        return await page(request, "confirm.html", **shown)
    if what == "job":
        names = await node.database.read(held.member_names, held_id)
        some, next_cursor = one_page(request, names)
        exact = await node.database.read(job_request, visit, asked, some)
        shown |= {
            "names": names,
            "exact": exact,
            "next_cursor": next_cursor if "filled in" in exact else None,
            "absent": await node.database.read(presence.absent_for_job, held_id),
            "queue_ms": asked["queue_ms"],
        }
    else:
        shown |= {
            "names": [asked["agent"]],
            "exact": command_request(asked, caller),
            "next_cursor": None,
            "absent": await node.database.read(presence.absent_for_command, asked["agent_id"]),
            "queue_ms": asked["options"].get("queue_ms"),
        }
    return await page(request, "confirm.html", **shown)


async def reveal(request: Request) -> Response:
    visit, (what, held_id) = visit_of(request), _subject(request)
    whole = await (visit.node.jobs if what == "job" else visit.node.commands).reveal(visit.caller, held_id)
    return await page(request, "revealed.html", what=what, id=held_id, whole=whole)


async def decide(request: Request) -> Response:
    visit, (what, held_id) = visit_of(request), _subject(request)
    subjects = visit.node.jobs if what == "job" else visit.node.commands
    approve = request.scope["path"].endswith("/approve")
    try:
        await subjects.decide(visit.caller, held_id, approve=approve)
    except Refused as refusal:
        if refusal.code != "conflict":
            raise
        # A form that is sent twice has had its way the first time.
        now = await _look_up(visit, what, held_id)
        if not (now["approved_by"] == visit.caller.name if approve else now["status"] == "denied"):
            raise
    return redirect(f"/ui/{what}s/{held_id}")
