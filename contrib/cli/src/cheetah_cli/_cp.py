"""``cheetah cp``."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anyio
import click

from cheetah_core.protocol import ConfigError, path_to_text
from cheetah_core.support import find_login
from cheetah_sdk import (
    CopyOptions,
    CopyProgress,
    SendOptions,
)

from . import _show
from ._connect import EMBEDDED_AGENT, Duration, asynchronous, json_option, on_interrupt, sender
from ._copies import Copies, is_many, own_name, say_if_held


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


def _refuse_collisions(origins: list[tuple[str | None, str]], *, deletes: bool) -> None:
    names = Counter(own_name(path) for _, path in origins)
    if twice := next((name for name, count in names.items() if name and count > 1), None):
        raise ConfigError(
            f"more than one source is named {twice!r}, and one would replace the other; copy them one by one, "
            "or from a selector, which gives each agent a folder"
        )
    if len(origins) > 1 and None in names and deletes:
        raise ConfigError(
            "with --delete, what is in a folder must be the only source, or it would delete the others"
        )


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.argument("destination")
@click.option("-a", "--archive", is_flag=True, help="Keep times, and links as links.")
@click.option(
    "-L", "--follow-links", is_flag=True, help="Copy what each link leads to, even outside the folder."
)
@click.option("--delete", is_flag=True, help="Remove from the copied folders what the source lacks.")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Neither copy nor delete what matches.")
@click.option("--dry-run", is_flag=True, help="List what would change, and change nothing.")
@click.option(
    "-r", "--recursive", is_flag=True, expose_value=False, help="Accepted as in scp. Folders need no flag."
)
@click.option("--queue", "queue_ms", type=Duration(), help="Wait this long for an agent that is offline.")
@click.option(
    "--batch", type=click.IntRange(1), metavar="N", help="Go through the agents this many at a time."
)
@click.option(
    "--max-failures", type=click.IntRange(1), metavar="N", help="Start no more agents after N fail."
)
@click.option("--detach", is_flag=True, help="Leave the files with the server, and print the id.")
@click.option("--tag", "tags", multiple=True, help="Mark it, to find it in history.")
@click.option("--sensitive", is_flag=True, help="Erase its record's names, and any stored files, once read.")
@json_option
@asynchronous
async def cp(
    sources: tuple[str, ...],
    destination: str,
    queue_ms: int | None,
    batch: int | None,
    max_failures: int | None,
    detach: bool,
    tags: tuple[str, ...],
    sensitive: bool,
    as_json: bool,
    **rules: Any,
) -> int:
    """Copy files and folders of any size to or from agents.

    One side is AGENT:PATH or SELECTOR:PATH. Each file is checked by SHA-256, keeps its mode, and appears
    whole or not at all. Files that match already are skipped, and an interrupted copy resumes. The agent
    must have the path in its roots, and allow receive_file (with delete_tree for --delete) or send_file
    (with list_dir for a folder).

    \b
    Examples:
      cheetah cp ./build.tar web-1:/srv/app/
      cheetah cp web-1:/var/log/nginx ./logs
      cheetah cp -a --delete ./site/. web-1:/srv/www    what is in the folder, not the folder
      cheetah cp ./app.tar 'role=web:/srv/'             to many
      cheetah cp 'role=web:/var/log/app.log' logs/      from many, as logs/AGENT/app.log
    """
    (to_agent, to_path), origins = _split(destination), [_split(source) for source in sources]
    if any((agent is None) == (to_agent is None) for agent, _ in origins):
        raise ConfigError(
            "one side must be AGENT:PATH and the other local; write a local name with a colon as ./a:b"
        )
    _refuse_collisions(origins, deletes=rules["delete"])
    if len(sources) > 1 and to_path:
        to_path = to_path.rstrip("/") + "/"
    name = to_agent or origins[0][0]
    is_embedded = name == EMBEDDED_AGENT and find_login() is None
    if detach and (is_embedded or not to_agent):
        raise ConfigError("--detach needs a server, and a copy that goes to agents")
    client, _ = sender(None if is_embedded else name, local=False)
    options = SendOptions(queue_ms=queue_ms, tags=tags, sensitive=sensitive)
    scope = anyio.CancelScope()

    async def cancel() -> None:
        scope.cancel()

    async with client:
        with _progress_bar() as on_totals, on_interrupt(cancel), scope:
            copy = CopyOptions(**rules, on_accepted=say_if_held, on_totals=on_totals)
            copies = Copies(client, options, copy, batch, max_failures, goes_on=len(origins) > 1)
            if to_agent is None:
                for on, path in origins:
                    await copies.fetch(on or "", path, to_path)
            elif detach or is_many(to_agent):
                steps = [
                    await client.upload_step(to_agent, each, to_path, copy) for each in _batches(sources)
                ]
            else:
                for each in _batches(sources):
                    await copies.attempt(
                        f"{to_agent}:", client.upload(to_agent, each, to_path, options, copy=copy), each
                    )
        if scope.cancelled_caught:
            _show.say("cancelled; no file was left half written")
            return 1
        if to_agent and (detach or is_many(to_agent)):
            return await copies.send_stored(to_agent, steps, detach=detach, as_json=as_json)
    copies.show(as_json=as_json)
    return int(not copies.is_complete)


def _batches(sources: tuple[str, ...]) -> list[str | list[str]]:
    """Sources that have names go in one command."""
    named = [source for source in sources if own_name(source)]
    return [*([named] if len(named) > 1 else named), *(source for source in sources if not own_name(source))]


@contextmanager
def _progress_bar() -> Iterator[Callable[[CopyProgress], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=_show.console(), transient=True) as bar:
        task = bar.add_task("", visible=False)
        yield lambda now: bar.update(
            task,
            visible=True,
            description=f"{now.files:,}/{now.total_files:,} files",
            completed=now.bytes,
            total=max(now.total_bytes, now.bytes),
        )
