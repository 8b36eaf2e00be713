"""``cheetah history``, and the commands that act on something in it."""

import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import anyio
import click

from cheetah_core.cli import echo_json
from cheetah_core.protocol import FINAL, TRANSITIONS, Refused
from cheetah_core.support import duration_ms, printable
from cheetah_sdk import AsyncClient, AsyncCommand, AsyncJob, Record, path_segment

from . import _show
from ._connect import asynchronous, json_option, local_option, reader
from ._export import export_history

F = TypeVar("F", bound=Callable[..., Any])

_CANCEL_WAIT_S = 10
_ASKED = (
    *("id", "status", "caller", "agent", "on", "agents", "action", "params", "steps", "on_failure"),
    *("also", "target", "capture", "timeout_ms", "blobs", "input", "pass_output", "batch", "max_failures"),
)


class Moment(click.ParamType[int]):
    """Converted to milliseconds since 1970."""

    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        with suppress(ValueError):
            return max(time.time_ns() // 1_000_000 - duration_ms(str(value)), 0)
        with suppress(ValueError, OverflowError):
            return max(int(datetime.fromisoformat(str(value)).timestamp() * 1000), 0)
        raise click.BadParameter(
            f"{value!r} is not a time like 2027-01-31T14:00, or an age like 2h", ctx, param
        )


def filter_options(command: F) -> F:
    for option in (
        click.option("--until", type=Moment(), help="Sent before this time, or this long ago."),
        click.option("--since", type=Moment(), help="Sent after this time, or this long ago."),
        click.option("--job", metavar="ID"),
        click.option("--tag"),
        click.option("--caller", metavar="NAME"),
        click.option("--search", metavar="WORDS", help="With all of them in its params, error or output."),
        click.option(
            "--failed", is_flag=True, default=None, help="Not applied, partial, or with an exit code but 0."
        ),
        click.option("--status", type=click.Choice(sorted(FINAL | TRANSITIONS.keys())), metavar="STATUS"),
        click.option("--action", metavar="NAME"),
        click.option("--agent", "--on", "agent", metavar="NAME"),
        local_option,
    ):
        command = option(command)
    return command


class _HistoryGroup(click.Group):
    """``cheetah history`` lists or shows, unless its first word is a subcommand."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_named = args and (args[0] in self.commands or args[0] in ctx.help_option_names)
        return super().parse_args(ctx, args if is_named else ["show", *args])


@click.group(cls=_HistoryGroup, subcommand_metavar="[ID] | export FOLDER")
def history() -> None:
    """List past commands, show one, or export them. `cheetah history show --help` has the filters.

    \b
    Examples:
      cheetah history --agent web-1 --failed --since 2h
      cheetah history --search 'no space' --since 2027-01-30 --until 2027-01-31
      cheetah history 1a2b3c4d5e6f7a8b9c0d1e2f
      cheetah history export ./evidence --tag release-42
    """


@history.command()
@click.argument("command_id", required=False, metavar="[ID]")
@filter_options
@click.option("-n", "--limit", type=click.IntRange(1), default=20, show_default=True)
@json_option
@asynchronous
async def show(command_id: str | None, local: bool, limit: int, as_json: bool, **filters: Any) -> None:
    """List commands, newest first, or show one whole. The word `show` can be left out."""
    async with reader(local) as client:
        if command_id is not None:
            record = await client.history.get(command_id)
            return echo_json(record.to_json()) if as_json else _show_record(record)
        found = [command async for command in client.history.list(limit=limit, **filters)]
    if as_json:
        return echo_json({"commands": found})
    rows = [
        (
            command["id"],
            _show.when_briefly(command["created_at"]),
            command["agent"],
            _status(command),
            f"{command['action']} {command['gist']}",
        )
        for command in found
    ]
    empty = "No command on record matches." if any(filters.values()) else "No command is on record."
    return _show.table(("ID", "SENT", "AGENT", "STATUS", "COMMAND"), rows, empty=empty)


def _status(command: dict[str, Any]) -> str:
    lacks_code = command["runs_program"] and command["exit_code"] is None
    flaw = command["exit_code"] or (
        "partial" if command["partial"] else "no exit code" if lacks_code else None
    )
    return f"applied ({flaw})" if command["status"] == "applied" and flaw else str(command["status"])


def _show_record(record: Record) -> None:
    fields = {
        "id": record.id,
        "agent": record.agent,
        "action": record.action,
        "params": _show.pairs(record.params),
        "also": ", ".join(record.also),
        "target": _show.pairs(record.target),
        "status": _show.verdict(record),
        "started": {True: "yes", False: "no", None: "not known"}[record.started],
        "caller": record.caller,
        "approver": record.approved_by,
        "job": record.job_id,
        "tags": ", ".join(record.tags),
        "sent": _show.when(record.created_at),
        "took": _show.took(vars(record)),
        "erased": _show.pairs(record.erased),
    }
    for label, value in fields.items():
        if value:
            click.echo(f"{label:<9}{printable(value)}")
    payload = record.payload or {}
    if not record.runs_program:
        click.echo(f"\n{_show.payload_text(record)}".rstrip())
        return
    for stream in ("stdout", "stderr"):
        if payload.get(stream):
            click.echo(f"\n{stream}:\n{_show.block(str(payload[stream]), '  ')}")
    if payload.get("truncated") or payload.get("lossy"):
        click.echo("\nThis text is cut or lossy. `cheetah history export` saves the exact bytes.")


@history.command()
@click.argument("folder", required=False, type=click.Path(path_type=Path, file_okay=False))
@click.option(
    "-o", "--output", type=click.Path(path_type=Path, file_okay=False), help="FOLDER, as an option."
)
@click.option("--id", "ids", multiple=True, metavar="ID", help="Just this command.")
@filter_options
@asynchronous
async def export(
    folder: Path | None, output: Path | None, ids: tuple[str, ...], local: bool, **filters: Any
) -> None:
    """Save records as JSON Lines, oldest first, with their screenshots, DOMs and files beside them.

    With no FOLDER the lines go to stdout, and screenshots and DOMs stay inside them.
    """
    async with reader(local) as client:
        chosen = ids or [command["id"] async for command in client.history.list(**filters)][::-1]
        await export_history(client, chosen, folder or output)
    click.echo(f"Exported {_show.count(len(chosen), 'command')}.", err=True)


async def _command_or_job(client: AsyncClient, identifier: str) -> AsyncCommand | AsyncJob:
    try:
        await client.job(identifier).get()
    except Refused as error:
        if error.code != "not_found":
            raise
        await client.request("GET", f"/v1/commands/{path_segment(identifier)}")
        return client.command(identifier)
    return client.job(identifier)


def _report(state: Any, as_json: bool) -> None:
    view = state if isinstance(state, dict) else state.to_json()
    echo_json(view) if as_json else click.echo(f"{view['id']} is {view['status'].replace('_', ' ')}.")


@click.command()
@click.argument("identifier", metavar="ID")
@local_option
@json_option
@asynchronous
async def cancel(identifier: str, local: bool, as_json: bool) -> None:
    """Cancel a command or a job, and say how it ended.

    A cancel for an agent that is away is kept, and takes effect when the agent returns.
    """
    async with reader(local) as client:
        found = await _command_or_job(client, identifier)
        state = await found.cancel()
        with anyio.move_on_after(_CANCEL_WAIT_S) as waiting:
            state = await found.wait()
    _report(state, as_json)
    if waiting.cancelled_caught:
        _show.say("the agent has not confirmed yet; the cancel stands until it does")


@click.command()
@click.argument("identifier", metavar="ID")
@click.option("--reject", is_flag=True, help="Deny it instead.")
@click.option(
    "--show", is_flag=True, help="Decide nothing: show what it asks for, with secret values masked."
)
@click.option("--reveal", is_flag=True, help="Decide nothing: show the secret values too. This is audited.")
@json_option
@asynchronous
async def approve(identifier: str, reject: bool, show: bool, reveal: bool, as_json: bool) -> None:
    """Release a command or job that someone else sent and a rule is holding.

    \b
    To see what is waiting:
      cheetah history --status pending_approval
      cheetah jobs --status pending_approval
      cheetah approve ID --show
    """
    if reject and (show or reveal):
        raise click.UsageError("--show and --reveal decide nothing, so they cannot go with --reject")
    async with AsyncClient() as client:
        found = await _command_or_job(client, identifier)
        if not (show or reveal):
            return _report(await (found.reject() if reject else found.approve()), as_json)
        if isinstance(found, AsyncJob):
            whole = await found.get()
            own = ("name", "values", "filled")
            whole["agents"] = [
                {key: agent[key] for key in own if key in agent} if agent["values"] else agent["name"]
                for agent in whole["agents"]
            ]
        else:
            whole = (await client.history.get(identifier)).to_json()
        asked = {key: whole[key] for key in _ASKED if whole.get(key)}
        return echo_json(asked | (await found.reveal() if reveal else {}))
