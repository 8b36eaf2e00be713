"""``cheetah jobs show``: a job as agents by steps, and then each step's output with the identical grouped."""

from collections import defaultdict
from typing import Any

import click

from cheetah_core.support import printable
from cheetah_sdk import AsyncJob

from . import _show

_ROWS_IN_FULL = 50  # With more agents, those that fared alike share a row.
_NAMES = 12
_GROUPS = 20
_LINES = 10
_WORDS = {"succeeded": "ok"}


def listed(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def heading(names: str, state: str, words: str) -> str:
    colour = {"succeeded": "green", "failed": "red"}.get(state, "yellow")
    return f"{click.style(names, bold=True)}: {click.style(printable(words), fg=colour)}"


def ending(job: dict[str, Any]) -> str:
    """One line on where a job stands."""
    stopped = job.get("cancelled_agents", 0)
    counts = {**job["counts"], "failed": job["counts"]["failed"] - stopped, "cancelled": stopped}
    told = ", ".join(f"{count} {state}" for state, count in counts.items() if count)
    return f"Job {job['id']} {job['status']}: {told}."


def _verdict(result: dict[str, Any]) -> str:
    if error := result["error"]:
        return f"{result['status']} ({error['code']}): {error['message']}"
    return str(result["status"]) + (f", exit code {result['exit_code']}" if result["exit_code"] else "")


def _cell(cell: dict[str, Any] | None) -> str:
    if cell is None or cell["state"] == "skipped":
        return "-"
    code, count = cell["attempts"][-1]["exit_code"], len(cell["attempts"])
    word = f"exit {code}" if code and cell["state"] == "failed" else _WORDS.get(cell["state"], cell["state"])
    return word + (f" (try {count})" if count > 1 else "")


async def gather(job: AsyncJob) -> dict[str, Any]:
    grid = await job.grid()
    grid["groups"] = [await job.groups(step) for step in range(len(grid["columns"]))]
    return grid


def show(grid: dict[str, Any]) -> None:
    job, rows = grid["job"], grid["rows"]
    titles = [
        ("on_failure: " if each["on_failure"] else "") + printable(each["name"]) for each in grid["columns"]
    ]
    click.echo(
        ending(job) + (f" {printable(job['halted']['message']).capitalize()}." if job["halted"] else "")
    )
    click.echo(
        printable(f"Started {_show.when(job['created_at'])} by {job['caller']}, on {job['on']}.") + "\n"
    )
    alike: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for row in rows:
        why = row["reason"]["message"] if row["reason"] else ""
        own = row["name"] if len(rows) <= _ROWS_IN_FULL else ""
        alike[own, row["state"], *map(_cell, row["cells"]), why].append(row["name"])
    lines = [(listed(names, 1), *cells) for (_, *cells), names in alike.items()]
    _show.table(("AGENT", "STATE", *titles, "WHY"), lines, empty="")
    for title, column, groups in zip(titles, grid["columns"], grid["groups"], strict=True):
        if groups:
            click.echo(f"\n{click.style(title, bold=True, underline=True)}  {printable(column['gist'])}")
        for group in groups[:_GROUPS]:
            _show_group(group)
        if groups[_GROUPS:]:
            click.echo(f"  and {_show.count(len(groups) - _GROUPS, 'other result')}, which --json lists")


def _show_group(group: dict[str, Any]) -> None:
    most = _NAMES if group["state"] == "succeeded" else len(group["agents"])
    click.echo("  " + heading(listed(group["agents"], most), group["state"], _verdict(group)))
    lines = _show.block(group["output"]).splitlines()
    if group["is_cut"] or lines[_LINES:]:
        click.echo(f"    (the whole of it: cheetah history show {group['command_id']})")
    for line in lines[-_LINES:]:
        click.echo(f"    {line}")
