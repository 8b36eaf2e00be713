"""The pages of all jobs and of one."""

from typing import Literal, get_args

from starlette.requests import Request
from starlette.responses import Response

from .._access import visibility
from .._commands import records
from .._jobs.request import JobStatus
from .._store import commands
from .approvals import cannot_decide, job_request
from .preview import Preview
from .render import page, redirect
from .visit import PAGE_ROWS, Paged, named, query, visit_of


class _Jobs(Paged):
    status: JobStatus | None = None


class _Members(Paged):
    state: Literal["waiting", "running", "succeeded", "failed", "skipped"] | None = None


async def listing(request: Request) -> Response:
    visit, wanted = visit_of(request), query(request, _Jobs)
    found = await visit.node.jobs.listing(
        visit.caller, status=wanted.status, limit=PAGE_ROWS, before=wanted.cursor
    )
    return await page(request, "jobs.html", **found, statuses=get_args(JobStatus))


async def detail(request: Request) -> Response:
    visit, wanted = visit_of(request), query(request, _Members)
    job = await visit.node.jobs.get(visit.caller, named(request, "id"))
    chosen = [agent for agent in job["agents"] if wanted.state in (None, agent["state"])]
    start = wanted.cursor or 0
    end = start + PAGE_ROWS
    latest = [agent["commands"][-1] for agent in chosen[start:end] if agent["commands"]]
    rows = await visit.node.database.read(commands.summaries, latest)
    withheld = visibility.is_withheld({**job, "options": job}, visit.caller)
    waiting = job["status"] == "pending_approval" and not job["halted"]
    preview = Preview()
    return await page(
        request,
        "job.html",
        job=job,
        members=chosen[start:end],
        latest={row["id"]: records.summary(row, visit.caller) for row in rows},
        steps=[(step["action"], step["params"] and preview.show(step["params"])) for step in job["steps"]],
        withheld=withheld,
        waiting=waiting,
        exact=job_request(job) if waiting and not withheld else None,
        cannot_decide=cannot_decide(visit.caller, job, "job"),
        next_cursor=end if end < len(chosen) else None,
    )


async def cancel(request: Request) -> Response:
    visit, job_id = visit_of(request), named(request, "id")
    await visit.node.jobs.cancel(visit.caller, job_id)
    return redirect(f"/ui/jobs/{job_id}")
