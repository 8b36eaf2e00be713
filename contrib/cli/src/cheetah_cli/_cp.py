"""``cheetah cp``."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

import anyio
import click

from cheetah_core.cli import echo_json
from cheetah_core.protocol import ConfigError, path_to_text, shorten
from cheetah_core.support import find_login, printable
from cheetah_sdk import AsyncClient, CommandError, Refused, SendOptions, Transfer, TransferError

from . import _show
from ._connect import EMBEDDED_AGENT, Duration, asynchronous, json_option, on_interrupt, sender


def _split(argument: str) -> tuple[str | None, str]:
    """As in scp, a colon before any slash marks an agent."""
    match = re.fullmatch(r"([^/:]+):(.*)", argument, re.DOTALL)
    if not argument:
        raise ConfigError("a path is empty")
    if match and match[2].partition("/")[0] == "~":
        raise ConfigError(
            f"{argument}: ~ means nothing to an agent; give a full path, or one that starts at its workdir"
        )
    return (match[1], path_to_text(match[2])) if match else (None, argument)


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.argument("destination")
@click.option(
    "-r", "--recursive", is_flag=True, expose_value=False, help="Accepted as in scp. Folders need no flag."
)
@click.option("--queue", "queue_ms", type=Duration(), help="Wait this long for an agent that is offline.")
@click.option("--tag", "tags", multiple=True, help="Mark its commands, to find them in history.")
@click.option("--sensitive", is_flag=True, help="Erase the server's copies soon afterwards.")
@json_option
@asynchronous
async def cp(
    sources: tuple[str, ...],
    destination: str,
    queue_ms: int | None,
    tags: tuple[str, ...],
    sensitive: bool,
    as_json: bool,
) -> int:
    """Copy files and folders of any size to or from an agent.

    One side is AGENT:PATH. Each file is checked by SHA-256, keeps its mode, and appears whole or not
    at all. The agent must allow receive_file, or send_file and list_dir, and have the path in its roots.

    \b
    Examples:
      cheetah cp ./build.tar web-1:/srv/app/
      cheetah cp web-1:/var/log/nginx ./logs
      cheetah cp ./site/. web-1:/srv/www        what is in the folder, not the folder
    """
    (to_agent, to_path), origins = _split(destination), [_split(source) for source in sources]
    if any((agent is None) == (to_agent is None) for agent, _ in origins):
        raise ConfigError(
            "one side must be AGENT:PATH and the other local; write a local name with a colon as ./a:b"
        )
    if len(sources) > 1 and to_path:
        to_path = to_path.rstrip("/") + "/"
    name = to_agent or origins[0][0]
    client, _ = sender(None if name == EMBEDDED_AGENT and find_login() is None else name, local=False)
    options = SendOptions(queue_ms=queue_ms, tags=tags, sensitive=sensitive)
    transfers: list[Transfer] = []

    async def copy(client: AsyncClient, on_progress: Callable[[str, int, int], None]) -> bool:
        complete = True
        for agent, path in origins:
            move = client.download if agent else client.upload
            try:
                transfers.append(
                    await move(agent or to_agent or "", path, to_path, options, on_progress=on_progress)
                )
            except TransferError as error:
                complete = False
                transfers.append(error.transfer)
                for failure in error.failures:
                    _show.say(failure.message)
            except (CommandError, Refused) as error:
                if len(origins) == 1 or error.code == "agent_not_found":
                    raise
                complete = False
                _show.say(error.message)
        return complete

    scope = anyio.CancelScope()

    async def cancel() -> None:
        scope.cancel()

    async with client:
        with _progress_bars() as on_progress, on_interrupt(cancel), scope:
            complete = await copy(client, on_progress)
    if scope.cancelled_caught:
        _show.say("cancelled; no file was left half written")
        return 1
    if as_json:
        echo_json({"transfers": [asdict(transfer) for transfer in transfers]})
    for transfer in () if as_json else transfers:
        what = (
            f"sha256 {transfer.files[0]['sha256']}"
            if len(transfer.files) == 1
            else _show.count(len(transfer.files), "file")
        )
        click.echo(
            printable(f"{f'{to_agent}:' if to_agent else ''}{transfer.path}: {transfer.size:,} bytes, {what}")
        )
    return int(not complete)


@contextmanager
def _progress_bars() -> Iterator[Callable[[str, int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, console=_show.console(), transient=True) as bars:

        def update(name: str, done: int, size: int) -> None:
            if name not in tasks:
                tasks[name] = bars.add_task(shorten(printable(name.rpartition("/")[2]), 24), total=size)
            bars.update(tasks[name], completed=done)
            if done >= size:
                bars.remove_task(tasks.pop(name))

        yield update
