"""``cheetah run``."""

import sys
from pathlib import Path
from typing import Any

import click

from cheetah_core.cli import echo_json
from cheetah_core.protocol import ConfigError, encode, shorten, variant_for
from cheetah_core.support import printable
from cheetah_sdk import AsyncClient, AsyncCommand, Record, SendOptions, Step

from . import _show
from ._connect import Duration, asynchronous
from ._definitions import parser_requests
from ._follow import lacks_exit_code, verdict
from ._params import parse_params, parse_target
from ._sending import Sending, sending_options, target_option, timeout_option

_OUTPUT = click.Path(path_type=Path, dir_okay=False, writable=True)


@click.command()
@click.argument("action")
@click.argument("arguments", nargs=-1, metavar="[KEY=TEXT | KEY:=JSON | KEY=@FILE]...")
@target_option
@timeout_option
@sending_options
@click.option("--also", multiple=True, metavar="ACTION", help="Let it have this action's effect too.")
@click.option("--screenshot", type=_OUTPUT, help="Save a PNG of the page after the action.")
@click.option("--full-page", is_flag=True, help="Have the screenshot show the whole page.")
@click.option("--element", metavar="SELECTOR", help="Have it show one element.")
@click.option("--dom", type=_OUTPUT, help="Save the page's HTML after the action.")
@click.option(
    "--parser", "parsers", multiple=True, metavar="FILE|ID@VERSION", help="Parse the page into JSON."
)
@click.option("--parsed", type=_OUTPUT, help="Save the parsers' data as JSON.")
@click.option(
    "--settle", type=click.Choice(["none", "fixed_delay", "wait_complete"]), help="Wait before capturing."
)
@click.option(
    "--settle-delay", "settle_ms", type=Duration(), help="The delay, or the longest wait.  [default: 5s]"
)
@click.option(
    "--accept-status", type=int, multiple=True, metavar="CODE", help="Parse a page with this HTTP error too."
)
@click.option("--on-failure", is_flag=True, help="Capture even if the action fails.")
@asynchronous
async def run(
    action: str,
    arguments: tuple[str, ...],
    target: str | None,
    timeout_ms: int | None,
    also: tuple[str, ...],
    screenshot: Path | None,
    full_page: bool,
    element: str | None,
    dom: Path | None,
    parsers: tuple[str, ...],
    parsed: Path | None,
    settle: str | None,
    settle_ms: int | None,
    accept_status: tuple[int, ...],
    on_failure: bool,
    **options: Any,
) -> int:
    """Run an action and print its payload.

    KEY=TEXT is converted by the action's schema, so tab_id=3 is a number and name=3 is text.
    `cheetah actions` lists what an agent offers.

    \b
    Examples:
      cheetah run list_dir path=/var/log --on web-1
      cheetah run write_file path=app.conf content=@app.conf --on role=web --batch 2
      cheetah run navigate url=https://example.com --screenshot page.png --parser product.yaml
    """
    sending = Sending(**options)
    files = [path for path in (screenshot, dom, parsed) if path]
    if files and (sending.detach or not sending.to_one_agent):
        raise ConfigError(
            "files are saved only for one agent, without --detach; see `cheetah history export`"
        )
    if missing := [path.parent for path in files if not path.parent.is_dir()]:
        raise ConfigError(f"there is no folder {missing[0]} to save into")
    if parsed and not parsers:
        raise ConfigError("--parsed needs a --parser")
    if (full_page or element is not None) and not screenshot:
        raise ConfigError(f"{'--full-page' if full_page else '--element'} needs --screenshot FILE")
    if full_page and element is not None:
        raise ConfigError("give --full-page or --element, not both")
    capture = None
    if screenshot or dom or parsers or settle:
        from cheetah_core.protocol import Capture, validate  # Only now, since they load pydantic.

        wanted = {
            "screenshot": bool(screenshot),
            "screenshot_full_page": full_page,
            "screenshot_selector": element,
            "dom_content": bool(dom),
            "parsers": await parser_requests(parsers, local=sending.local),
            "accept_status": list(accept_status),
        }
        strategy = settle or ("fixed_delay" if settle_ms else "none")
        capture = validate(
            Capture,
            {**wanted, "settle_strategy": strategy, "settle_delay_ms": settle_ms, "on_failure": on_failure},
        )
    step_options = SendOptions(target=parse_target(target), capture=capture, timeout_ms=timeout_ms, also=also)

    async def follow(command: AsyncCommand) -> int:
        if not sending.as_json and sys.stderr.isatty():
            await _show_progress(command, action)
        record = await command.result()
        saved_all = _save(record, screenshot, dom, parsed)
        if sending.as_json:
            echo_json(record.to_json())
        elif text := _show.payload_text(record):
            click.echo(text)
        if verdict(record) != "applied":
            _show.say(verdict(record))
        falls_short = record.partial or record.payload_lost or lacks_exit_code(record) or not saved_all
        return int(record.status != "applied" or falls_short)

    client, on = sending.connect()
    async with client:
        schema = (
            await _schema(client, on, action, step_options, one=sending.to_one_agent) if arguments else None
        )
        return await sending.send(
            client, on, [Step(action, parse_params(arguments, schema), step_options)], follow
        )


async def _show_progress(command: AsyncCommand, action: str) -> None:
    """The latest event, on one line that is gone when the command ends."""
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=_show.console(), transient=True, redirect_stdout=False) as line:
        task = line.add_task(printable(action), total=None)
        async for event in command.progress():
            news = _show.pairs(event) if isinstance(event, dict) else str(event)
            line.update(task, description=shorten(printable(f"{action} {news[:200]}"), 64))


async def _schema(client: AsyncClient, on: str, action: str, options: SendOptions, *, one: bool) -> Any:
    """From the first matching agent that has the action."""
    names = [on] if one else {agent.description: agent.name for agent in await client.agents(on)}.values()
    for name in names:
        for descriptor in (await client.agent(name)).actions or ():
            if descriptor["name"] == action:
                return variant_for(descriptor, options.target).get("schema")
    return None


def _save(record: Record, screenshot: Path | None, dom: Path | None, parsed: Path | None) -> bool:
    """Write the evidence that came. Returns whether that was all that was asked for."""
    html, results = record.evidence.get("dom_content"), record.evidence.get("parsers", {})
    data = {key: result["data"] for key, result in results.items() if result["success"]}
    artifacts = (
        (screenshot, record.screenshot),
        # The mark outranks a legacy charset that the page still declares, and that no longer holds.
        (dom, None if html is None else html.encode("utf-8" if html.isascii() else "utf-8-sig")),
        (parsed, encode(next(iter(data.values())) if len(results) == 1 else data) + b"\n" if data else None),
    )
    for path, content in artifacts:
        if path and content is not None:
            path.write_bytes(content)
    if record.status == "applied":
        for error in record.evidence.get("capture_errors", ()):
            _show.say(f"{error.get('phase')} was not captured ({error['code']}): {error['message']}")
    return all(content is not None for path, content in artifacts if path)
