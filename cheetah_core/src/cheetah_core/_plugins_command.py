"""``cheetah plugins``: what is installed, and what each plugin adds."""

import sys
from pathlib import Path
from typing import Any

import click
import importlib_metadata
import trio

from ._agent_commands import load_config
from ._cli import echo_json
from ._composition import gather
from ._config import AgentConfig
from ._discovery import HOOKS, describe, installed
from ._errors import ConfigError
from ._runtime import open_runtime
from ._state import home
from ._text import printable


@click.group(invoke_without_command=True)
@click.option("--config", type=click.Path(path_type=Path), help="Open the plugins with these settings.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def plugins(ctx: click.Context, config: Path | None, as_json: bool) -> None:
    """List the installed plugins and what they add.

    Each is loaded by itself, so a broken one is reported beside the rest, and the exit status is 1.
    """
    if ctx.invoked_subcommand:
        return
    settings = load_config(config)
    found = [trio.run(_inspect, point, settings) for points in installed().values() for point in points]
    if as_json:
        echo_json({"plugins": found})
    for plugin in () if as_json else found:
        click.secho(printable(f"{plugin['name']}  {plugin['distribution']} {plugin['version']}"), bold=True)
        lines = {"source": [plugin["source"]], **plugin["contributions"], "BROKEN": [plugin["error"]]}
        for label, items in lines.items():
            if any(items):
                click.echo(printable(f"  {label.replace('_', ' ')}: {', '.join(items)}"))
    sys.exit(any(plugin["error"] for plugin in found))


async def _inspect(point: importlib_metadata.EntryPoint, config: AgentConfig) -> dict[str, Any]:
    plugin = describe(point)
    origin = point.dist.origin if point.dist else None
    report: dict[str, Any] = {
        "name": plugin.name,
        "distribution": plugin.distribution,
        "version": plugin.version,
        "source": origin.url if origin else str(point.dist.locate_file("")) if point.dist else point.value,
        "contributions": {},
        "error": None,
    }
    alone = config.model_copy(update={"enable": [plugin.name]})
    try:
        async with open_runtime(alone, home() / "tools", with_transports=False) as runtime:
            for kind in (hook.removeprefix("cheetah_register_") for hook in HOOKS):
                found = gather(runtime.composition.plugins[-1:], kind)
                if names := [_label(key, item) for key, (item, _) in found.items()]:
                    report["contributions"][kind] = names
    except ConfigError as error:
        report["error"] = error.message
    return report


def _label(key: Any, item: Any) -> str:
    if isinstance(key, str):
        return key
    return str(getattr(item, "name", None) or getattr(item, "__name__", type(item).__name__))
