"""``cheetah jobs``."""

from pathlib import Path
from typing import Any

import click

from cheetah_core.cli import echo_json
from cheetah_sdk import AsyncClient

from . import _job_grid, _show
from ._connect import asynchronous, json_option, local_option, reader
from ._follow import follow_job
from ._sending import Sending, sending_options

_var_option = click.option(
    "--var", "settings", multiple=True, metavar="NAME=VALUE", help="Set one of the file's [vars]."
)


@click.group(invoke_without_command=True)
@click.option("--status", metavar="STATUS", help="Only these, such as running or pending_approval.")
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@local_option
@json_option
@click.pass_context
def jobs(ctx: click.Context, /, **options: Any) -> None:
    """List jobs, run ordered steps as one, show or attach to one, or retry where one failed.

    `cheetah run` and `cheetah exec` start a job whenever their selector can match several agents.

    \b
    Examples:
      cheetah jobs run deploy.toml --on role=web --batch 5 --max-failures 2 --var version=1.4.2
      cheetah jobs show 1a2b3c4d5e6f7a8b9c0d1e2f
      cheetah jobs attach 1a2b3c4d5e6f7a8b9c0d1e2f
      cheetah jobs retry 1a2b3c4d5e6f7a8b9c0d1e2f
    """
    if ctx.invoked_subcommand is None:
        _list(**options)


@asynchronous
async def _list(status: str | None, limit: int, local: bool, as_json: bool) -> None:
    async with reader(local) as client:
        found = await client.request("GET", "/v1/jobs", query={"status": status, "limit": limit})
    rows = [
        (
            job["id"],
            _show.when_briefly(job["created_at"]),
            job["caller"],
            job["status"],
            f"{job['counts']['succeeded']}/{sum(job['counts'].values())}",
            f"{job['on']}: "
            + "; ".join(
                step.get("name") or f"{step['action']} {gist}"
                for step, gist in zip(job["steps"], job["gists"], strict=True)
            ),
        )
        for job in found["jobs"]
    ]
    headers = ("ID", "STARTED", "CALLER", "STATUS", "OK", "JOB")
    echo_json(found) if as_json else _show.table(headers, rows, empty="No job is on record.")


@jobs.command("run")
@click.argument("steps", type=click.Path(path_type=Path), metavar="STEPS.toml")
@_var_option
@sending_options
@asynchronous
async def run_steps(steps: Path, settings: tuple[str, ...], **options: Any) -> int:
    """Run a file's steps in order on each agent, stopping there at the first that fails.

    \b
    The file has a table for each step:
      [[steps]]
      name = "health"
      action = "exec"
      params = { command = "check-health {{ version }}" }
      timeout = "30s"
      retries = 5

    A step may have `copy = { from = "...", to = "..." }` in place of an action. Names in braces are filled in if
    the file has a [vars] table, and [[on_failure]] steps run on an agent whose step failed.
    """
    from ._steps_file import StepsFile  # With pydantic.

    sending, file = Sending(**options), StepsFile(steps, settings)
    client, on = sending.connect()
    async with client:
        plan = await file.checked(client, on)
        if not sending.dry_run:
            plan = await file.stored(client, on)
        with file.blamed():
            return await sending.send(client, on, plan.steps, on_failure=plan.on_failure, vars=plan.vars)


@jobs.command()
@click.argument("job_id", metavar="ID")
@local_option
@json_option
@asynchronous
async def show(job_id: str, local: bool, as_json: bool) -> None:
    """Show a job as agents by steps, and then each step's output, with the identical grouped."""
    async with reader(local) as client:
        grid = await _job_grid.gather(client.job(job_id))
    echo_json(grid) if as_json else _job_grid.show(grid)


@jobs.command()
@click.argument("job_id", metavar="ID")
@local_option
@json_option
@asynchronous
async def attach(job_id: str, local: bool, as_json: bool) -> int:
    """Follow a job from its beginning, whether it is running or has ended. Ctrl-C cancels it."""
    async with reader(local) as client:
        return await follow_job(client, client.job(job_id), as_json=as_json)


@jobs.command()
@click.argument("job_id", metavar="ID")
@click.option("--skipped", is_flag=True, help="Also the agents that were never started.")
@click.option(
    "--steps", type=click.Path(path_type=Path), help="The steps again, if they had secrets or files."
)
@_var_option
@json_option
@asynchronous
async def retry(
    job_id: str, skipped: bool, steps: Path | None, settings: tuple[str, ...], as_json: bool
) -> int:
    """Run a job again, from its first step, on the agents where it failed."""
    from ._steps_file import StepsFile

    if settings and not steps:
        raise click.UsageError("the job's variables are filled in already, so --var needs --steps")
    file = StepsFile(steps, settings) if steps else None
    async with AsyncClient() as client:
        earlier = client.job(job_id)
        if file:
            await earlier.get()
            plan = await file.stored(client, "*")  # Its own selector may no longer find its agents.
            with file.blamed():
                job = await earlier.retry(skipped=skipped, **vars(plan))
        else:
            job = await earlier.retry(skipped=skipped)
        return await follow_job(client, job, as_json=as_json)
