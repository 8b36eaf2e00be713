"""Routes for jobs and dry runs."""

from typing import Annotated

from fastapi import Query
from pydantic import Field
from starlette.responses import Response

from cheetah_core.protocol import AGENT_NAME, Model

from .._jobs.dry_run import dry_run, refuse_mistakes
from .._jobs.request import AgentState, JobRequest, JobStatus, JobStep, Variables
from .requests import Cursor, Limit, Name, TheCaller, ThisNode, WaitMs, new_router
from .responses import after_waiting, answers, json_response

router = new_router("jobs")


class RetryRequest(Model):
    skipped: bool = Field(default=False, description="Also the agents that were never started.")
    steps: list[JobStep] | None = Field(default=None, description="Needed if the job had secret params.")
    on_failure: list[JobStep] = Field(default=[], description="With `steps`, in place of the job's own.")
    vars: Variables = None


@router.post("/v1/jobs", status_code=202)
@answers("Job")
async def create_job(node: ThisNode, caller: TheCaller, request: JobRequest) -> Response:
    """Run steps on every agent that matches. The job goes on whether or not its caller stays."""
    return json_response(await node.jobs.get(caller, await node.jobs.create(caller, request)), 202)


@router.post("/v1/dry-run")
@answers("DryRun")
async def dry_run_job(
    node: ThisNode,
    caller: TheCaller,
    request: JobRequest,
    only_check: Annotated[
        bool, Query(description="Only refuse a wrong action, param or name, and list no agent.")
    ] = False,
) -> Response:
    """For each matching agent and step, what central and local policy would decide."""
    if only_check:
        await refuse_mistakes(node.commands, caller, request)
    return json_response({"agents": [] if only_check else await dry_run(node.commands, caller, request)})


@router.get("/v1/jobs")
@answers("JobPage")
async def list_jobs(
    node: ThisNode,
    caller: TheCaller,
    status: Annotated[JobStatus | None, Query(description="Only jobs that have it.")] = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """`jobs`, newest first, and a `next_cursor` if there are more."""
    return json_response(await node.jobs.listing(caller, status=status, limit=limit, before=cursor))


@router.get("/v1/jobs/{id}")
@answers("Job")
async def get_job(
    node: ThisNode,
    caller: TheCaller,
    id: Name,
    since: Annotated[int, Query(ge=0, lt=2**53, description="A `version` of the job.")] = 0,
    wait_ms: WaitMs = 0,
) -> Response:
    """The job, with the `agents` whose state changed after the `version` given as `since`."""
    job = await node.jobs.get(caller, id, since=since, timeout_s=wait_ms / 1000)
    return await after_waiting(node, caller, wait_ms, job)


@router.get("/v1/jobs/{id}/grid")
@answers("JobGrid")
async def get_job_grid(
    node: ThisNode,
    caller: TheCaller,
    id: Name,
    state: Annotated[AgentState | None, Query(description="Only the agents that are in it.")] = None,
    limit: Limit = 100,
    cursor: Annotated[
        str | None, Query(pattern=AGENT_NAME, description="The `next_cursor` of the page before.")
    ] = None,
) -> Response:
    """A page of agents by steps. The `columns` are the job's `steps` and then its `on_failure`.

    Each of the `rows` has a cell for each column, with every attempt at that step, and a `reason` if the agent
    did not succeed. To keep it current, wait on the job with `since`, and read the page again.
    """
    return json_response(await node.jobs.grid(caller, id, state=state, after=cursor, limit=limit))


@router.get("/v1/jobs/{id}/groups")
@answers("JobGroups")
async def get_job_groups(
    node: ThisNode,
    caller: TheCaller,
    id: Name,
    step: Annotated[int, Query(ge=0, description="Its place among the grid's `columns`, from 0.")] = 0,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Response:
    """Each agent's last attempt at one step, with those that ended alike and gave the same output grouped."""
    return json_response(await node.jobs.groups(caller, id, step, start=cursor or 0, limit=limit))


@router.post("/v1/jobs/{id}/cancel")
@answers("Job")
async def cancel_job(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """Cancel the running commands, and start no more."""
    await node.jobs.cancel(caller, id)
    return json_response(await node.jobs.get(caller, id))


@router.post("/v1/jobs/{id}/approve")
@answers("Job")
async def approve_job(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """Release someone else's held job."""
    await node.jobs.decide(caller, id, approve=True)
    return json_response(await node.jobs.get(caller, id))


@router.post("/v1/jobs/{id}/reject")
@answers("Job")
async def reject_job(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """Deny someone else's held job."""
    await node.jobs.decide(caller, id, approve=False)
    return json_response(await node.jobs.get(caller, id))


@router.post("/v1/jobs/{id}/reveal")
@answers("RevealedJob")
async def reveal_job(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """The unmasked `steps` of someone else's held job. The audit trail says who asked."""
    return json_response(await node.jobs.reveal(caller, id))


@router.post("/v1/jobs/{id}/retry", status_code=202)
@answers("Job")
async def retry_job(
    node: ThisNode, caller: TheCaller, id: Name, request: RetryRequest | None = None
) -> Response:
    """Start a new job for the agents that failed."""
    request = request or RetryRequest()
    again = {key: value for key, value in request if key != "skipped"} if request.steps else {}
    new_id = await node.jobs.retry(caller, id, skipped=request.skipped, again=again)
    return json_response(await node.jobs.get(caller, new_id), 202)
