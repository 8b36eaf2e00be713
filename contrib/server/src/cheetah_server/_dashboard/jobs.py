"""The pages of all jobs, of one as a grid, and of one step's results."""

from typing import Annotated, get_args

from pydantic import BaseModel, Field
from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import AGENT_NAME, Refused, decode

from .._access import visibility
from .._jobs.request import AgentState, JobStatus
from .._store import Row, presence
from .._store import jobs as stored_jobs
from . import output
from .approvals import cannot_decide, job_request
from .preview import Preview, as_dict
from .render import page, redirect
from .visit import PAGE_ROWS, Paged, Visit, named, query, visit_of

_FAILURES = 4
_FAILURE_BYTES = 1500
_GROUPS = 20


class _Jobs(Paged):
    status: JobStatus | None = None


class _Members(BaseModel):
    state: AgentState | None = None
    cursor: Annotated[str, Field(pattern=AGENT_NAME)] | None = None


async def listing(request: Request) -> Response:
    visit, wanted = visit_of(request), query(request, _Jobs)
    found = await visit.node.jobs.listing(
        visit.caller, status=wanted.status, limit=PAGE_ROWS, before=wanted.cursor
    )
    return await page(request, "jobs.html", **found, statuses=get_args(JobStatus))


def _culprit(member: Row) -> Row | None:
    """The attempt to blame for a row of the grid. Jobs of format 1 recorded no reason, and ended at it."""
    cells = member["cells"]
    steps = [member["reason"]["step"]] if member["reason"] else range(len(cells) - 1, -1, -1)
    return next(({**cells[step]["attempts"][-1], "step": step} for step in steps if cells[step]), None)


async def _last_words(visit: Visit, command_id: str) -> list[tuple[str, str]]:
    try:
        row = await visit.node.commands.get(visit.caller, command_id)
        visibility.require_content(row, visit.caller, "its output")
    except Refused:
        return []
    payload = as_dict(decode(visibility.shown_part("payload", row, visit.caller) or b"{}"))
    windows, _ = await output.newest(visit, row, payload, output.Seen(), _FAILURE_BYTES)
    return [(stream, text[-_FAILURE_BYTES:]) for stream, text in windows[0].runs] if windows else []


async def _failures(visit: Visit, job_id: str, counts: dict[str, int]) -> list[Row]:
    """How the first of the failed agents failed, wherever they stand in the grid."""
    kinds: dict[object, Row] = {}
    for state in filter(counts.get, ("failed", "recovering")):
        for member in (await visit.node.jobs.grid(visit.caller, job_id, state=state, limit=PAGE_ROWS))[
            "rows"
        ]:
            if attempt := _culprit(member):
                reason = member["reason"] and member["reason"]["message"]
                key = attempt["step"], reason, attempt["exit_code"], (attempt["error"] or {}).get("code")
                kind = kinds.setdefault(key, {"attempt": attempt, "reason": reason, "agents": []})
                kind["agents"].append(member["name"])
    return [
        kind | {"runs": await _last_words(visit, kind["attempt"]["id"])}
        for kind in list(kinds.values())[:_FAILURES]
    ]


async def _standing(visit: Visit, job: Row) -> Row:
    """A job that has ended may have left commands with agents that it gave up on."""
    if not job["finished_at"]:
        return {"may_change": True, "cancellable": (job["halted"] or {}).get("status") != "cancelled"}
    return await visit.node.database.read(presence.left_by_job, job["id"])


async def detail(request: Request) -> Response:
    visit, wanted, job_id = visit_of(request), query(request, _Members), named(request, "id")
    jobs, caller = visit.node.jobs, visit.caller
    grid = await jobs.grid(caller, job_id, state=wanted.state, after=wanted.cursor, limit=PAGE_ROWS)
    job, exact, preview = grid["job"], None, Preview()
    names = [row["name"] for row in grid["rows"]]
    waiting = job["status"] == "pending_approval" and not job["halted"]
    if waiting and not visibility.is_withheld({**job, "options": job}, caller):
        exact = await visit.node.database.read(job_request, visit, job, names)
    return await page(
        request,
        "job.html",
        **grid | {"rows": [row | {"culprit": _culprit(row)} for row in grid["rows"]]},
        **await _standing(visit, job),
        renamed=await visit.node.database.read(stored_jobs.renamed_members, job_id, names),
        failures=await _failures(visit, job_id, grid["counts"]),
        params=[step["params"] and preview.show(step["params"]) for step in job["steps"] + job["on_failure"]],
        waiting=waiting,
        exact=exact,
        cannot_decide=cannot_decide(caller, job, "job"),
    )


async def step(request: Request) -> Response:
    visit, job_id, number = visit_of(request), named(request, "id"), named(request, "number")
    grid = await visit.node.jobs.grid(visit.caller, job_id, limit=1)
    if number not in map(str, range(1, len(grid["columns"]) + 1)):
        raise Refused("not_found", "the job has no such step")
    start = query(request, Paged).cursor or 0
    found = await visit.node.jobs.groups(visit.caller, job_id, int(number) - 1, start=start, limit=_GROUPS)
    return await page(
        request,
        "step.html",
        **found,
        **await _standing(visit, grid["job"]),
        job=grid["job"],
        columns=grid["columns"],
        number=int(number),
    )


async def cancel(request: Request) -> Response:
    visit, job_id = visit_of(request), named(request, "id")
    await visit.node.jobs.cancel(visit.caller, job_id)
    return redirect(f"/ui/jobs/{job_id}")
