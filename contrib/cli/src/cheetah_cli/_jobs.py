"""``cheetah jobs``."""

from pathlib import Path
from typing import Annotated, Any

import click
from pydantic import BeforeValidator, ConfigDict, Field

from cheetah_core.cli import echo_json
from cheetah_core.protocol import ActionName, Capture, Model, Target
from cheetah_core.support import check_settings, duration_ms, read_toml
from cheetah_sdk import AsyncClient, SendOptions, Step

from . import _show
from ._connect import asynchronous, json_option, local_option, reader
from ._follow import follow_job
from ._sending import Sending, sending_options


class _StepTable(Model):
    model_config = ConfigDict(strict=False)

    action: ActionName
    params: dict[str, Any] = {}
    target: Target | None = None
    capture: Capture | None = None
    timeout: Annotated[int, BeforeValidator(lambda value: duration_ms(str(value)))] | None = None


class _StepsFile(Model):
    steps: list[_StepTable] = Field(min_length=1)


def _read_steps(path: Path) -> list[Step]:
    return [
        Step(
            step.action,
            step.params,
            SendOptions(target=step.target, capture=step.capture, timeout_ms=step.timeout),
        )
        for step in check_settings(_StepsFile, read_toml(path), str(path)).steps
    ]


@click.group(invoke_without_command=True)
@click.option("--status", metavar="STATUS", help="Only these, such as running or pending_approval.")
@click.option("-n", "--limit", type=click.IntRange(1, 1000), default=20, show_default=True)
@local_option
@json_option
@click.pass_context
def jobs(ctx: click.Context, /, **options: Any) -> None:
    """List jobs, run ordered steps as one, attach to one, or retry where one failed.

    `cheetah run` and `cheetah exec` start a job whenever their selector can match several agents.

    \b
    Examples:
      cheetah jobs run deploy.toml --on role=web --batch 5 --max-failures 2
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
                f"{step['action']} {gist}" for step, gist in zip(job["steps"], job["gists"], strict=True)
            ),
        )
        for job in found["jobs"]
    ]
    headers = ("ID", "STARTED", "CALLER", "STATUS", "OK", "JOB")
    echo_json(found) if as_json else _show.table(headers, rows, empty="No job is on record.")


@jobs.command("run")
@click.argument("steps", type=click.Path(path_type=Path), metavar="STEPS.toml")
@sending_options
@asynchronous
async def run_steps(steps: Path, **options: Any) -> int:
    """Run a file's steps in order on each agent, stopping there at the first that fails.

    \b
    The file has a table for each step:
      [[steps]]
      action = "exec"
      params = { argv = ["nginx", "-t"] }
      timeout = "30s"
    """
    sending, plan = Sending(**options), _read_steps(steps)
    client, on = sending.connect()
    async with client:
        return await sending.send(client, on, plan)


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
@click.option("--steps", type=click.Path(path_type=Path), help="The steps again, if they had secret params.")
@json_option
@asynchronous
async def retry(job_id: str, skipped: bool, steps: Path | None, as_json: bool) -> int:
    """Run a job again, from its first step, on the agents where it failed."""
    async with AsyncClient() as client:
        job = await client.job(job_id).retry(skipped=skipped, steps=_read_steps(steps) if steps else None)
        return await follow_job(client, job, as_json=as_json)
