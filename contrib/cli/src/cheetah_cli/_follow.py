"""Follows a job: a progress bar, live output under each agent's name, and a summary that groups equal endings."""

import asyncio
import codecs
import hashlib
import sys
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

import click

from cheetah_core.cli import echo_json
from cheetah_core.protocol import Refused, root_cause
from cheetah_core.protocol.streams import AWAY_S
from cheetah_sdk import AsyncClient, AsyncCommand, AsyncJob, Record

from . import _show, _stdout
from ._connect import on_interrupt, remark
from ._job_grid import ending, heading, listed

_LONGEST_LINE = 64 * 1024
_NAMES_IN_SUMMARY = 50
_STATES = ("succeeded", "failed", "skipped")
_OUTPUTS = ("stdout", "stderr")
# Following a stream takes a connection. In a large job most commands end, output and all, before that would pay.
_PATIENCE_EACH_S = 0.005


async def follow_job(
    client: AsyncClient,
    job: AsyncJob,
    *,
    as_json: bool,
    embedded: bool = False,
    needs_reader: bool = False,
    feed: Callable[[AsyncCommand], Awaitable[None]] | None = None,
    on_record: Callable[[Record], None] | None = None,
) -> int:
    """Returns 0 if every agent succeeded. A job goes on without us, unless it is ``embedded`` here.

    One that ``needs_reader`` is cancelled if its output's pipe closes, which would end a local program too.
    """
    ended = False
    records: dict[str, Record] = {}
    followed: set[str] = set()
    relayed: set[str] = set()
    unfed: list[str] = []
    introduced = is_sensitive = False
    turn = asyncio.Lock()

    async def follow(command: AsyncCommand, agent: str) -> None:
        async with asyncio.TaskGroup() as tasks:
            feeding = tasks.create_task(give(command, agent))
            # Reading a sensitive record erases its output, so that has to come first.
            early = None if is_sensitive else tasks.create_task(command.result())
            if not as_json:
                patience_s = _PATIENCE_EACH_S * (len(followed) - len(records))
                await relay(command, agent, _output(command, early, patience_s))
            records[command.id] = await (early or command.result())
            feeding.cancel()
        if on_record:
            on_record(records[command.id])

    async def relay(
        command: AsyncCommand, agent: str, output: AsyncGenerator[tuple[str, bytes], None]
    ) -> None:
        try:
            await _relay(output, agent, turn)
            relayed.add(command.id)
        except Refused:
            pass  # Its output is gone, or is not ours to see. The summary has what its record does.
        except BrokenPipeError:
            if needs_reader and not ended:
                await cancel()
                remark(f"job {job.id} is cancelled, since nothing reads its output any more")
            raise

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
                    introduced, is_sensitive = True, view["sensitive"]
                    _introduce(view)
                update(view["counts"])
                for agent in view["agents"]:
                    if not as_json and _begins_on_failure(view, agent, followed):
                        _show.say(f"{agent['name']}: {agent['reason']['message']}; on_failure follows")
                    for command_id in agent["commands"]:
                        if command_id not in followed:
                            followed.add(command_id)
                            tasks.create_task(follow(client.command(command_id), agent["name"]))
            ended = True
    view = await job.get()
    for command_id in [record.id for record in records.values() if record.status == "unknown"]:
        records[command_id] = await client.command(
            command_id
        ).result()  # The real outcome may have come since.
    if as_json:
        ordered = [records[command_id] for agent in view["agents"] for command_id in agent["commands"]]
        echo_json({**view, "records": [record.to_json() for record in ordered]})
    else:
        _summarize(view, records, relayed)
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


def _begins_on_failure(view: dict[str, Any], agent: dict[str, Any], followed: set[str]) -> bool:
    first = len(view["steps"])
    return first in agent["steps"] and agent["commands"][agent["steps"].index(first)] not in followed


def _whole_output(record: Record) -> list[tuple[str, bytes]] | None:
    """What a program printed, if its record has exactly that and its order is plain."""
    sizes = {name: record.streams[name].size for name in _OUTPUTS if name in record.streams}
    printed = [(name, str((record.payload or {}).get(name)).encode()) for name, size in sizes.items() if size]
    is_whole = all(hashlib.sha256(data).hexdigest() == record.streams[name].sha256 for name, data in printed)
    is_known = record.streams or record.started is False or not record.runs_program
    return printed if is_known and is_whole and len(printed) < len(_OUTPUTS) else None


async def _output(
    command: AsyncCommand, result: "asyncio.Task[Record] | None", patience_s: float
) -> AsyncGenerator[tuple[str, bytes], None]:
    has_ended = result and (await asyncio.wait([result], timeout=patience_s))[0]
    if result and has_ended and (printed := _whole_output(result.result())) is not None:
        for each in printed:
            yield each
        return
    async with aclosing(command.output()) as pieces:
        async for piece in pieces:
            if piece.stream not in _OUTPUTS:  # A copy's files.
                return
            yield piece.stream, bytes(piece.data)


async def _relay(output: AsyncGenerator[tuple[str, bytes], None], agent: str, turn: asyncio.Lock) -> None:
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

    async with aclosing(output):
        async for stream, data in output:
            text = unfinished[stream] + decoders[stream].decode(data)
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


def _body(record: Record, relayed: set[str]) -> str:
    """What a command gave that has not been shown yet."""
    if not record.runs_program:
        return _show.payload_text(record)
    outputs = (str((record.payload or {}).get(stream) or "") for stream in _OUTPUTS)
    return "" if record.id in relayed else _show.block("\n".join(filter(None, outputs)))


def _result(view: dict[str, Any], agent: dict[str, Any], records: dict[str, Record]) -> tuple[str, Record]:
    """The command that decided how an agent fared, under a heading with nothing particular to the agent."""
    reason, total = agent["reason"], len(view["steps"])
    number = reason["step"] if reason else agent["steps"][-1]
    attempts = [each for each, step in zip(agent["commands"], agent["steps"], strict=True) if step == number]
    record, last = records[attempts[-1]], records[agent["commands"][-1]]
    if record.error and record.error.code == "agent_offline" and not number:
        return "offline", record
    if agent["state"] == "skipped" and record.error:
        return f"never started ({record.error.code}): {record.error.message}", record
    if reason and reason["code"] in ("agent_not_back", "step_late"):
        return reason["message"], record
    name = view["steps"][number].get("name")
    words = f"step {number + 1} of {total}, {name or record.action}: " if total > 1 or name else ""
    words += verdict(record).replace(f": {agent['name']} ", ": the agent ")
    words += f", at attempt {len(attempts)}" if reason and len(attempts) > 1 else ""
    if record.runs_program and (record.payload or {}).get("output_open"):
        words += "; it left children whose output is not shown"
    if agent["steps"][-1] >= total:
        is_through = agent["steps"][-1] + 1 == total + len(view["on_failure"])
        is_well = is_through and last.status == "applied" and not (last.exit_code or last.partial)
        words += (
            "; on_failure ran"
            if is_well and not lacks_exit_code(last)
            else f"; on_failure stopped: {verdict(last)}"
        )
    return words, record


def _summarize(view: dict[str, Any], records: dict[str, Record], relayed: set[str]) -> None:
    groups: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    for agent in view["agents"]:
        if agent["commands"]:
            words, record = _result(view, agent, records)
            groups[agent["state"], words, _body(record, relayed)].append(agent["name"])
    for (state, words, body), names in sorted(
        groups.items(), key=lambda g: (g[0][0] != "succeeded", -len(g[1]))
    ):
        click.echo(
            "\n"
            + heading(listed(names, len(names) if state == "failed" else _NAMES_IN_SUMMARY), state, words)
        )
        for line in body.splitlines():
            click.echo(f"  {line}")
    click.echo(f"\n{ending(view)}")
    if view["counts"]["failed"]:
        click.echo(f"To see each step on each agent: cheetah jobs show {view['id']}")
        click.echo(f"To run it again where it failed: cheetah jobs retry {view['id']}")
