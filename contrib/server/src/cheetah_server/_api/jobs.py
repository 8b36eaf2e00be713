"""Routes for jobs and dry runs."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import Field
from starlette.responses import Response

from cheetah_core.protocol import Model

from .. import _dry_run, _jobs, _reveal
from .common import Cursor, Limit, Name, TheCaller, ThisNode, WaitMs, after_waiting, json_response, new_router

router = new_router("jobs")

JobStatus = Literal["pending_approval", "running", "succeeded", "failed", "cancelled", "denied", "expired"]


class RetryRequest(Model):
    skipped: bool = Field(default=False, description="Also the agents that were never started.")
    steps: list[_jobs.Step] | None = Field(default=None, description="Needed if the job had secret params.")


@router.post("/v1/jobs", status_code=202)
async def create_job(node: ThisNode, caller: TheCaller, request: _jobs.JobRequest) -> Response:
    """Run steps on every agent that matches. The job goes on whether or not its caller stays."""
    return json_response(await _jobs.get(node, caller, await _jobs.create(node, caller, request)), 202)


@router.post("/v1/dry-run")
async def dry_run(node: ThisNode, caller: TheCaller, request: _jobs.JobRequest) -> Response:
    """For each matching agent and step, what central and local policy would decide."""
    return json_response({"agents": await _dry_run.dry_run(node, caller, request)})


@router.get("/v1/jobs")
async def list_jobs(
    node: ThisNode,
    caller: TheCaller,
    status: JobStatus | None = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """`jobs`, newest first, and a `next_cursor` if there are more."""
    return json_response(await _jobs.listing(node, caller, status=status, limit=limit, before=cursor))


@router.get("/v1/jobs/{id}")
async def get_job(
    node: ThisNode,
    caller: TheCaller,
    id: Name,
    since: Annotated[int, Query(ge=0, lt=2**53)] = 0,
    wait_ms: WaitMs = 0,
) -> Response:
    """The job, with the `agents` whose state changed after the `version` given as `since`."""
    job = await _jobs.get(node, caller, id, since=since, timeout_s=wait_ms / 1000)
    return await after_waiting(node, caller, wait_ms, job)


@router.post("/v1/jobs/{id}/cancel")
async def cancel_job(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """Cancel the running commands, and start no more."""
    await _jobs.cancel(node, caller, id)
    return json_response(await _jobs.get(node, caller, id))


@router.post("/v1/jobs/{id}/approve")
async def approve_job(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """Release someone else's held job."""
    await _jobs.decide(node, caller, id, approve=True)
    return json_response(await _jobs.get(node, caller, id))


@router.post("/v1/jobs/{id}/reject")
async def reject_job(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """Deny someone else's held job."""
    await _jobs.decide(node, caller, id, approve=False)
    return json_response(await _jobs.get(node, caller, id))


@router.post("/v1/jobs/{id}/reveal")
async def reveal_job(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """The unmasked `steps` of someone else's held job. The audit trail says who asked."""
    return json_response(await _reveal.job(node, caller, id))


@router.post("/v1/jobs/{id}/retry", status_code=202)
async def retry_job(
    node: ThisNode, caller: TheCaller, id: Name, request: RetryRequest | None = None
) -> Response:
    """Start a new job for the agents that failed."""
    request = request or RetryRequest()
    new_id = await _jobs.retry(node, caller, id, skipped=request.skipped, steps=request.steps)
    return json_response(await _jobs.get(node, caller, new_id), 202)
