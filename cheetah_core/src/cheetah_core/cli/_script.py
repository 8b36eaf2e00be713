"""The ``cheetah`` script. Each subcommand is an entry point, imported only when it is used."""

import json
import os
import sys
from functools import cache
from importlib import metadata
from typing import Any

import click

from .. import support
from ..protocol import CheetahError, ConfigError, leaves
from ..support import did_you_mean, loading, printable

GROUP = "cheetah.commands"


@cache
def _find(name: str) -> list[metadata.EntryPoint]:
    """These two come first: reading every distribution takes a tenth of a start, and none may take their names."""
    for own in ("cheetah-cli", "cheetah-core"):
        for distribution in metadata.distributions(name=own):
            for point in distribution.entry_points.select(group=GROUP, name=name):
                return [point]
    return list(metadata.entry_points(group=GROUP, name=name))


def _owner(point: metadata.EntryPoint) -> str:
    return point.dist.name if point.dist else point.value


class _Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(metadata.entry_points(group=GROUP).names)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if not (points := _find(cmd_name)):
            return None
        if len(points) > 1:
            rivals = " and ".join(sorted(map(_owner, points)))
            return _broken(cmd_name, f"both {rivals} add this command; uninstall one of them")
        try:
            with loading():
                command = points[0].load()
        except (Exception, SystemExit) as error:
            return _broken(cmd_name, f"{_owner(points[0])} is broken: {error!r}")
        if not isinstance(command, click.Command):
            return _broken(cmd_name, f"{_owner(points[0])} is broken: {points[0].value} is no click command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and not _find(args[0]):
            ctx.fail(f"no command {args[0]!r} is installed{did_you_mean(args[0], self.list_commands(ctx))}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:  # Of which click says only "Aborted!".
            for error in leaves(interrupt.__cause__) if interrupt.__cause__ else ():
                _report(error)
            raise


def _broken(name: str, why: str) -> click.Command:
    @click.command(
        name, help=why, context_settings={"ignore_unknown_options": True, "allow_extra_args": True}
    )
    def command() -> None:
        raise ConfigError(why)

    return command


@click.group(
    cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="cheetah-core", prog_name="cheetah")
def cheetah() -> None:
    """Run typed, policy-checked actions on enrolled machines and browsers.

    \b
    Examples:
      cheetah exec -- uname -a                 here, with nothing set up
      cheetah server                           start a server
      cheetah token join                       make a join string for a machine
      cheetah agent --join STRING --allow exec
      cheetah exec --on web-1 -- uptime
    """


def run() -> None:
    """Exit with 0 on success, 2 for bad usage or configuration, and 1 for any other failure."""
    try:
        cheetah(prog_name="cheetah")
    except Exception as raised:
        errors = leaves(raised)
        if not all(isinstance(error, CheetahError | OSError) for error in errors):
            import traceback

            sys.exit(support.without_secrets(traceback.format_exc().rstrip()))
        for error in errors:
            _report(error)
        sys.exit(2 if any(isinstance(error, ConfigError) for error in errors) else 1)


def _report(error: BaseException) -> None:
    words = str(error) or type(error).__name__
    if isinstance(error, OSError):
        where = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        words = f"{where}{error.strerror or error}"
    for line in (words, *getattr(error, "__notes__", ())):
        click.echo(f"cheetah: {printable(support.without_secrets(line))}", err=True)


def echo_json(value: Any) -> None:
    """Print what ``--json`` asks for. ASCII only, so that nothing in it can steer a terminal."""
    click.echo(json.dumps(value, indent=2).replace("\x7f", "\\u007f"))
