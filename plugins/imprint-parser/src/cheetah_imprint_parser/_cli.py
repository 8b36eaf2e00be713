"""``cheetah parse``: try a definition on a saved page, with the engine that agents use."""

import json
from pathlib import Path
from typing import BinaryIO

import click
import trio

from cheetah_core import ActionError, CheetahError, ConfigError
from cheetah_core.cli import echo_json
from cheetah_core.support import printable

from ._engine import open_plugin
from ._results import MAX_DEFINITION_BYTES, MAX_INPUT_BYTES, Fault, Result, failure, input_too_large

# The limit is on UTF-8, and a page saved as UTF-16 can be twice that, plus its byte-order mark.
_MAX_FILE_BYTES = 2 * MAX_INPUT_BYTES + 2
_USAGE_CODES = ("invalid_definition", "invalid_options")


def _absolute(context: click.Context, parameter: click.Parameter, url: str | None) -> str | None:
    from ada_url import check_url

    if url is not None and not check_url(url):
        raise click.BadParameter(f"{url!r} is not an absolute URL, such as https://shop.example/item")
    return url


@click.command(short_help="Try an Imprint definition on a saved page.")
@click.argument("definition", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("page", type=click.File("rb"))
@click.option("--url", metavar="URL", callback=_absolute, help="The page's address, to resolve its links.")
@click.option("--locale", metavar="LOCALE", help="For numbers and month names, over the definition's: de-DE.")
@click.option(
    "--timeout-ms",
    type=click.IntRange(1, 86_400_000),
    metavar="N",
    default=3000,
    help="Stop the parse after this long.  [default: 3000]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole result object, and nothing else.")
def parse(
    definition: Path, page: BinaryIO, url: str | None, locale: str | None, timeout_ms: int, as_json: bool
) -> None:
    """Run the Imprint DEFINITION (YAML or JSON) on PAGE: an HTML, MHTML or JSON file, or - for standard input.

    Prints the data, with any warnings on standard error. Exits with 0 on success, 1 if the parse failed,
    and 2 for a bad definition or bad usage.
    """
    with definition.open("rb") as file:
        source = file.read(MAX_DEFINITION_BYTES + 1)
    options = {} if locale is None else {"locale": locale}
    result = trio.run(_run, source, page.read(_MAX_FILE_BYTES + 1), url, options, timeout_ms / 1000)
    code = result.get("error", {}).get("code")
    if as_json:
        echo_json(result)
        raise click.exceptions.Exit(0 if code is None else 2 if code in _USAGE_CODES else 1)
    for warning in result["details"]["warnings"]:
        click.echo(printable(f"warning: {warning['code']} at {warning['path']}"), err=True)
    if code is None:
        lines = json.dumps(result["data"], indent=2, ensure_ascii=False).split("\n")
        click.echo("\n".join(map(_for_terminal, lines)))
        return
    message = result["error"]["message"]
    if code in _USAGE_CODES:
        raise ConfigError(f"{definition}: {message}" if code == "invalid_definition" else message)
    raise CheetahError(code, f"{code}: {message}")


async def _run(
    source: bytes, page: bytes, url: str | None, options: dict[str, str], timeout_s: float
) -> Result:
    from ._saved import read_document, read_page

    async with open_plugin() as engine:
        try:
            body = engine.read_definition(source).body
            compiled = await engine.compile(body, options)
        except ActionError as error:
            return failure(Fault(error.code, error.message, (error.details or {})["path"]))
        if len(page) > _MAX_FILE_BYTES:
            return failure(input_too_large())
        try:
            text, saved_url = (read_document(page), None) if body.get("input") == "json" else read_page(page)
        except Fault as fault:
            return failure(fault)
        return await engine.parse(compiled, text, url=url or saved_url, timeout_s=timeout_s)


def _for_terminal(line: str) -> str:
    """Escape what a terminal would act on, in JSON's own way, so that the output stays JSON."""
    if printable(line) == line:
        return line
    return "".join(each if printable(each) == each else f"\\u{ord(each):04x}" for each in line)
