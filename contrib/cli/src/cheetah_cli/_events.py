"""``cheetah events``."""

import json
import sys

import click

from cheetah_core.support import printable
from cheetah_sdk import Event

from . import _show, _stdout
from ._connect import asynchronous, local_option, reader


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Go on to print each event as it happens.")
@click.option("--type", "types", multiple=True, metavar="GLOB", help="Only these types, such as 'agent.*'.")
@click.option(
    "--after", metavar="CURSOR", help="Start after this event, or `now`.  [default: the oldest kept]"
)
@local_option
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON, with its cursor.")
@asynchronous
async def events(follow: bool, types: tuple[str, ...], after: str | None, local: bool, as_json: bool) -> None:
    """Print what has happened, oldest first: agents coming and going, work ending, and what plugins emit.

    \b
    Examples:
      cheetah events --type 'agent.*'
      cheetah events --follow --after now --json
    """
    async with reader(local) as client:
        async for event in client.events(after=after, types=types, follow=follow):
            line = json.dumps(event.to_json()) if as_json else _line(event)
            await _stdout.write(sys.stdout, f"{line}\n".encode())


def _line(event: Event) -> str:
    data = {key: value for key, value in event.data.items() if value is not None}
    return printable(
        f"{_show.when(event.time)}  {event.type:<18}  {event.agent or '-'}  {_show.pairs(data)}"
    ).rstrip()
