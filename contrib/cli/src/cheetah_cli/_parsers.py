"""``cheetah parsers``."""

import asyncio
import json
from typing import Any

import click
import trio

from cheetah_core import ConfigError
from cheetah_core.cli import echo_json
from cheetah_core.protocol import shorten

from . import _show
from ._backtest import backtest_definition
from ._connect import asynchronous, json_option, local_option, reader
from ._definitions import load_definition
from ._drift import measure_drift
from ._history import filter_options


@click.group()
def parsers() -> None:
    """Keep parser definitions on the server, and try new ones against past pages.

    \b
    Examples:
      cheetah parsers add product.yaml
      cheetah parsers backtest product.yaml --since 7d
      cheetah parsers drift shop.product
    """


@parsers.command()
@click.argument("definition")
@local_option
@json_option
@asynchronous
async def add(definition: str, local: bool, as_json: bool) -> None:
    """Check a definition and add it to the registry. A version never changes once added."""
    parser = await load_definition(definition)
    async with reader(local) as client:
        added = await client.add_parser(**parser)
    echo_json(added) if as_json else click.echo(f"Added {added['parser_id']}@{added['version']}.")


@parsers.command("list")
@local_option
@json_option
@asynchronous
async def list_(local: bool, as_json: bool) -> None:
    """List the registry."""
    async with reader(local) as client:
        found = await client.request("GET", "/v1/parsers")
    rows = [
        (p["engine"], p["parser_id"], p["version"], _show.when_briefly(p["added_at"]), p["added_by"])
        for p in found["parsers"]
    ]
    headers = ("ENGINE", "ID", "VERSION", "ADDED", "BY")
    echo_json(found) if as_json else _show.table(headers, rows, empty="The registry is empty.")


@parsers.command()
@click.argument("definition")
@filter_options
@click.option("--all", "every_page", is_flag=True, help="Also pages that this parser was never run on.")
@click.option(
    "-n", "--limit", type=click.IntRange(1), default=200, show_default=True, help="The newest N pages."
)
@json_option
@asynchronous
async def backtest(
    definition: str, local: bool, every_page: bool, limit: int, as_json: bool, **filters: Any
) -> int:
    """Run a definition over the DOMs in history, and show which fields would change or go missing.

    Each page is compared with what any version of the same parser gave when it was captured.
    The exit status is 1 if a field would go missing or a parse would fail.
    """
    report = await asyncio.to_thread(
        trio.run, backtest_definition, reader(local), definition, filters, limit, every_page
    )
    differences = [(page, change) for page in report["pages"] for change in page["changes"]]
    if as_json:
        echo_json(report)
    elif report["pages"]:
        rows = [
            (page["id"], change["path"], change["kind"], _value(change["old"]), _value(change["new"]))
            for page, change in differences
        ]
        _show.table(("COMMAND", "FIELD", "CHANGE", "WAS", "WOULD BE"), rows, empty="No field would change.")
        differing = sum(bool(page["changes"]) for page in report["pages"])
        click.echo(f"\n{_show.count(len(report['pages']), 'page')}, {differing} with differences.")
    else:
        click.echo(
            "No page in history has a DOM to test on. Capture one with --dom, or Capture(dom_content=True)."
        )
    return int(any(change["kind"] in ("missing", "failed") for _, change in differences))


@parsers.command()
@click.argument("parser_id", metavar="ID")
@filter_options
@click.option(
    "-n", "--limit", type=click.IntRange(2), default=200, show_default=True, help="The newest N pages."
)
@click.option(
    "--recent",
    type=click.IntRange(1),
    metavar="N",
    default=20,
    show_default=True,
    help="How many of them count as lately; never over half.",
)
@click.option(
    "--tolerance",
    type=click.IntRange(0, 100),
    metavar="POINTS",
    default=0,
    help="Accept a rise of up to this many percentage points.",
)
@json_option
@asynchronous
async def drift(
    parser_id: str, local: bool, limit: int, recent: int, tolerance: int, as_json: bool, **filters: Any
) -> int:
    """Show each field's share of missing, invalid and fallback results, lately against before.

    Reads the results of every version of the parser ID in history. The exit status is 1 if a share has
    risen, and 2 if there are too few results to compare.
    """
    async with reader(local) as client:
        report = await measure_drift(
            client, parser_id, filters, limit=limit, recent=recent, tolerance=tolerance
        )
    before, lately = report["pages"]["before"], report["pages"]["lately"]
    if not lately:
        raise ConfigError(
            f"history has {_show.count(before, 'result')} of the parser {parser_id!r}, and a comparison needs "
            "two; check the id, which takes no @VERSION, and the filters"
        )
    if as_json:
        echo_json(report)
    else:
        rows = [
            (
                field["path"] or "(page)",
                field["kind"],
                _percent(field["before"]),
                _percent(field["lately"]),
                f"{field['first']['id']} {field['first']['url'] or ''}".strip() if field["risen"] else "",
            )
            for field in report["fields"]
        ]
        headers = ("FIELD", "RESULT", "BEFORE", "LATELY", "RISEN SINCE")
        _show.table(headers, rows, empty="No result was missing, invalid or a fallback.")
        click.echo(f"\nThe latest {_show.count(lately, 'page')}, against {before:,} before.")
    return int(any(field["risen"] for field in report["fields"]))


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def _value(value: Any) -> str:
    return shorten(json.dumps(value, ensure_ascii=False), 100)
