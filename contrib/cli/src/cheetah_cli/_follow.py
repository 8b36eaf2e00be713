"""Follows a job: a progress bar, live output under each agent's name, and a summary that groups equal results."""

import asyncio
import codecs
import sys
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from cheetah_core.cli import echo_json
from cheetah_core.protocol import Refused, root_cause
from cheetah_core.protocol.streams import AWAY_S
from cheetah_core.support import printable
from cheetah_sdk import AsyncClient, AsyncCommand, AsyncJob, Record, output_bytes

from . import _show, _stdout
from ._connect import on_interrupt, remark

_LONGEST_LINE = 64 * 1024
_LINES_IN_SUMMARY = 10
_NAMES_IN_SUMMARY = 50
_STATES = ("succeeded", "failed", "skipped")


async def follow_job(
    client: AsyncClient,
    job: AsyncJob,
    *,
    as_json: bool,
    embedded: bool = False,
    feed: Callable[[AsyncCommand], Awaitable[None]] | None = None,
    on_record: Callable[[Record], None] | None = None,
) -> int:
    """Returns 0 if every agent succeeded. A job goes on without us, unless it is ``embedded`` here."""
    ended = False
    records: dict[str, Record] = {}
    followed: set[str] = set()
    unfed: list[str] = []
    introduced = False
    turn = asyncio.Lock()

    async def follow(command: AsyncCommand, agent: str) -> None:
        async with asyncio.TaskGroup() as tasks:
            feeding = tasks.create_task(give(command, agent))
            if not as_json:
                await _relay(command, agent, turn)
            records[command.id] = await command.result()
            feeding.cancel()
        if on_record:
            on_record(records[command.id])

    async def give(command: AsyncCommand, agent: str) -> None:
        try:
            if feed:
                await command.take_over()
                await feed(command)
        except Refused as error:
            unfed.append(agent)
            _show.say(f"{agent}: cancelled, since {error.message}")
            await command.cancel()

    async def cancel() -> None:
        nonlocal ended
        await job.cancel()
        ended = True

    @contextmanager
    def saying_so_if_left() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not (ended or embedded or isinstance(root_cause(error), Refused)):
                remark(f"job {job.id} goes on; follow it with `cheetah jobs attach {job.id}`")
                if feed:
                    remark(
                        f"its input came from here, so a program that has not had the end is stopped in {AWAY_S} s"
                    )
            raise

    with (
        saying_so_if_left(),
        on_interrupt(cancel, hangup_leaves=not embedded),
        _progress_bar(shown=not as_json and sys.stderr.isatty()) as update,
    ):
        async with asyncio.TaskGroup() as tasks:
            async for view in job.changes():
                if not introduced:
                    introduced = True
                    _introduce(view)
                update(view["counts"])
                for agent in view["agents"]:
                    for command_id in agent["commands"]:
                        if command_id not in followed:
                            followed.add(command_id)
                            tasks.create_task(follow(client.command(command_id), agent["name"]))
            ended = True
    view = await job.get()
    if as_json:
        ordered = [records[command_id] for agent in view["agents"] for command_id in agent["commands"]]
        echo_json({**view, "records": [record.to_json() for record in ordered]})
    else:
        _summarize(view, records)
    return int(view["status"] != "succeeded" or bool(unfed) or any(map(lacks_exit_code, records.values())))


def lacks_exit_code(record: Record) -> bool:
    return record.runs_program and record.status == "applied" and record.exit_code is None


def verdict(record: Record) -> str:
    """One line on how a command ended, which for a program includes not knowing."""
    doubt = "; its exit code is not known, so it may have failed" if lacks_exit_code(record) else ""
    return _show.verdict(record) + doubt


def _introduce(view: dict[str, Any]) -> None:
    """The id comes first, so that whoever is cut off can attach again."""
    _show.say(f"job {view['id']} on {_show.count(sum(view['counts'].values()), 'agent')}")
    if view["status"] == "pending_approval":
        _show.say(f"waiting for someone else to run `cheetah approve {view['id']}`")


async def _relay(command: AsyncCommand, agent: str, turn: asyncio.Lock) -> None:
    """Whoever has the ``turn`` writes, so that agents' lines do not mix."""
    decoders = defaultdict(lambda: codecs.getincrementaldecoder("utf-8")("backslashreplace"))  # type: ignore[var-annotated]
    unfinished: defaultdict[str, str] = defaultdict(str)

    async def show(stream: str, lines: str) -> None:
        file = sys.stderr if stream == "stderr" else sys.stdout
        text = _show.block(lines.removesuffix("\n").removesuffix("\r"), f"{agent} | ") + "\n"
        async with turn:
            if file.isatty():  # Above the progress bar.
                print(text, end="", file=file, flush=True)
            else:
                await _stdout.write(file, text.encode(file.encoding, "backslashreplace"))

    with suppress(Refused):  # Its progress is gone, or is not ours to see. The summary has the rest.
        async for event in command.progress():
            with suppress(KeyError, TypeError, ValueError):
                stream = "stderr" if event["stream"] == "stderr" else "stdout"
                text = unfinished[stream] + decoders[stream].decode(output_bytes(event))
                end = text.rfind("\n") + 1
                end = end if len(text) - end < _LONGEST_LINE else len(text)
                unfinished[stream] = text[end:]
                if end:
                    await show(stream, text[:end])
    for stream, rest in unfinished.items():
        if last := rest + decoders[stream].decode(b"", True):
            await show(stream, last)


@contextmanager
def _progress_bar(*, shown: bool) -> Iterator[Callable[[dict[str, int]], None]]:
    if not shown:
        yield lambda counts: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeElapsedColumn())
    with Progress(
        *columns, console=_show.console(), transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", visible=False)
        yield lambda counts: bar.update(
            task,
            visible=True,
            total=sum(counts.values()),
            completed=sum(counts[state] for state in _STATES),
            description=f"{counts['running']} running, {counts['failed']} failed",
        )


def _result(record: Record, step: str) -> tuple[str, str]:
    """A heading and a body, with nothing in them that is particular to the agent."""
    if record.error and record.error.code == "agent_offline":
        return "offline", ""
    body = _show.payload_text(record)
    if record.runs_program:
        outputs = (str((record.payload or {}).get(stream) or "") for stream in ("stdout", "stderr"))
        body = _show.block("\n".join(filter(None, outputs)))
    is_open = record.runs_program and (record.payload or {}).get("output_open")
    return step + verdict(record) + ("; it left children whose output is not shown" if is_open else ""), body


def _summarize(view: dict[str, Any], records: dict[str, Record]) -> None:
    groups: defaultdict[tuple[str, bool, str, str], list[str]] = defaultdict(list)
    for agent in view["agents"]:
        if agent["commands"]:
            number, total = len(agent["commands"]), len(view["steps"])
            record = records[agent["commands"][-1]]
            step = f"step {number} of {total}, {record.action}: " if total > 1 else ""
            groups[agent["state"], record.runs_program, *_result(record, step)].append(agent["name"])
    for (state, is_output, heading, body), names in sorted(
        groups.items(), key=lambda g: (g[0][0] != "succeeded", -len(g[1]))
    ):
        hidden = len(names) - _NAMES_IN_SUMMARY if state == "succeeded" else 0
        listed = (
            ", ".join(names[:_NAMES_IN_SUMMARY]) + f" and {hidden} more" if hidden > 0 else ", ".join(names)
        )
        colour = {"succeeded": "green", "failed": "red"}.get(state, "yellow")
        click.echo(f"\n{click.style(listed, bold=True)}: {click.style(printable(heading), fg=colour)}")
        lines = body.splitlines()
        # A program's output has just been shown whole.
        cut = len(lines) - _LINES_IN_SUMMARY if is_output else 0
        for line in [f"({cut} earlier lines)", *lines[cut:]] if cut > 0 else lines:
            click.echo(f"  {line}")
    counts = ", ".join(f"{view['counts'][state]} {state}" for state in _STATES if view["counts"][state])
    click.echo(f"\nJob {view['id']} {view['status']}: {counts}.")
    if view["counts"]["failed"]:
        click.echo(f"To run it again where it failed: cheetah jobs retry {view['id']}")
