"""``cheetah plugins``: what is installed, and what each plugin adds."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click
import importlib_metadata
import trio

from .._execution.runtime import open_runtime
from .._plugins.composition import gather
from .._plugins.config import AgentConfig
from .._plugins.discovery import HOOKS, describe, installed, select
from ..protocol import CheetahError
from ..support import home, printable
from ._agent import load_config
from ._scaffold import write_package
from ._script import echo_json

_OPEN_LIMIT_S = 30


@click.group(invoke_without_command=True)
@click.option("--config", type=click.Path(path_type=Path), help="Open the plugins with these settings.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def plugins(ctx: click.Context, config: Path | None, as_json: bool) -> None:
    """List the installed plugins and what they add.

    Each is loaded by itself, so a broken one is reported beside the rest, and the exit status is 1.
    One that the settings do not enable is listed without being imported.
    """
    if ctx.invoked_subcommand:
        return
    with redirect_stdout(sys.stderr):  # What a plugin prints is no part of the listing.
        found = trio.run(_survey, load_config(config))
    if as_json:
        echo_json({"plugins": found})
    for plugin in () if as_json else found:
        click.secho(printable(f"{plugin['name']}  {plugin['distribution']} {plugin['version']}"), bold=True)
        lines = {
            "source": [plugin["source"]],
            **plugin["contributions"],
            "disabled": [] if plugin["enabled"] else ["`enable` does not name it"],
            "BROKEN": [plugin["error"]],
        }
        for label, items in lines.items():
            if any(items):
                click.echo(printable(f"  {label.replace('_', ' ')}: {', '.join(items)}"))
    sys.exit(any(plugin["error"] for plugin in found))


@plugins.command()
@click.argument("name")
@click.option(
    "--dir", "folder", type=click.Path(path_type=Path), help="Where to write it.  [default: ./NAME]"
)
def new(name: str, folder: Path | None) -> None:
    """Write a plugin package with settings, a typed result, a stream, an event and passing tests.

    \b
    Example:
      cheetah plugins new acme-backup
    """
    folder = folder or Path(name)
    write_package(name, folder)
    click.echo(f"Wrote {printable(str(folder))}. Its README.md says how to test and install it.")


async def _survey(config: AgentConfig) -> list[dict[str, Any]]:
    reports = [_identify(point) for points in installed().values() for point in points]
    wanted = [
        report["name"]
        for report in reports
        if config.enable is None or report["name"] in config.enable or report["name"].startswith("transport-")
    ]
    for name in wanted:
        findings, required = await _inspect(name, config)
        wanted += [other for other in required if other not in wanted]
        for report in reports:
            if report["name"] == name:
                report.update(findings, enabled=True)
    return reports


def _identify(point: importlib_metadata.EntryPoint) -> dict[str, Any]:
    plugin = describe(point)
    origin = point.dist.origin if point.dist else None
    return {
        "name": plugin.name,
        "distribution": plugin.distribution,
        "version": plugin.version,
        "source": origin.url if origin else str(point.dist.locate_file("")) if point.dist else point.value,
        "enabled": False,
        "contributions": {},
        "error": None,
    }


async def _inspect(name: str, config: AgentConfig) -> tuple[dict[str, Any], Sequence[str]]:
    """What opening one plugin shows, and the plugins that it requires."""
    alone = config.model_copy(update={"enable": [name]})
    contributions = {}
    required: Sequence[str] = ()
    try:
        with trio.move_on_after(_OPEN_LIMIT_S) as limit:
            required = select([name])[-1].requires
            async with open_runtime(alone, home() / "tools", with_transports=False, is_check=True) as runtime:
                for kind in (hook.removeprefix("cheetah_register_") for hook in HOOKS):
                    found = gather(runtime.composition.plugins[-1:], kind)
                    if names := [_label(key, item) for key, (item, _) in found.items()]:
                        contributions[kind] = names
        error = f"it did not open and close within {_OPEN_LIMIT_S} s" if limit.cancelled_caught else None
    except CheetahError as fault:
        error = fault.message
    return {"contributions": contributions, "error": error}, required


def _label(key: Any, item: Any) -> str:
    if isinstance(key, str):
        return key
    return str(getattr(item, "name", None) or getattr(item, "__name__", type(item).__name__))
