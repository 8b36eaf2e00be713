"""Installs beside what runs, checks that, and only then switches."""

import filecmp
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from ...protocol import CheetahError, ConfigError
from .._starting import why_not
from . import agents, wheels
from .versions import SCRIPT, Versions

_LOAD_SUBCOMMANDS = """
from importlib.metadata import entry_points
for point in entry_points(group="cheetah.commands"):
    point.load()
"""


@click.command()
@click.argument(
    "sources", nargs=-1, metavar="[WHEEL|FOLDER]...", type=click.Path(exists=True, path_type=Path)
)
@click.option("--remove", multiple=True, metavar="PACKAGE", help="Leave out a package that is installed.")
@click.option("--rollback", is_flag=True, help="Go back to the version before the last upgrade.")
@click.option("--no-index", is_flag=True, help="Take other people's libraries from the folders too.")
@click.option("--uv", metavar="PROGRAM", help="Install with this uv.  [default: venv and pip]")
def upgrade(
    sources: tuple[Path, ...], remove: tuple[str, ...], rollback: bool, no_index: bool, uv: str | None
) -> None:
    """Install wheels into a new environment, and switch to it if this machine's agents would start there.

    A wheel that is named is added. A folder upgrades what is installed. The rest stays as it is. If
    anything fails, nothing changes. Agents run the new version from their next start.

    \b
    Examples:
      cheetah upgrade /srv/wheels/0.2.0
      cheetah upgrade /srv/wheels/acme_backup-1.1-py3-none-any.whl
      cheetah upgrade --rollback
    """
    if rollback == bool(sources or remove):
        raise click.UsageError("give wheels, folders or --remove; or else --rollback alone")
    os.umask(0o022)  # The agent may run as another account.
    versions = Versions()
    with versions.locked():
        running = agents.started_through(versions.link)
        if not running and "CHEETAH_COMMAND_ID" in os.environ:
            raise ConfigError(f"this agent was not started as {versions.link}, so it would not be upgraded")
        try:
            if rollback:
                version = versions.previous
                if version is None:
                    raise CheetahError("upgrade_failed", "there is no earlier version to go back to")
            else:
                version = _build(versions, sources, set(map(wheels.canonical, remove)), no_index, uv)
            _check(version / SCRIPT, running)
            if version == versions.current:
                click.echo(f"Version {version.name} has these wheels already.")
                return
            versions.switch(version)
            click.echo(f"{versions.link} is now version {version.name}. Restart the agent to run it.")
        finally:
            for old in versions.unneeded([" ".join(words) for _, words in agents.command_lines()]):
                shutil.rmtree(old, ignore_errors=True)


def _build(
    versions: Versions, sources: Sequence[Path], removed: set[str], no_index: bool, uv: str | None
) -> Path:
    current = versions.current
    kept = {wheels.name_of(wheel): wheel for wheel in current.glob("wheels/*.whl")}
    installed = wheels.installed_in(versions.environment(current))
    if previous := versions.previous:  # What the last upgrade removed is no typo, but a retry.
        removed -= wheels.installed_in(versions.environment(previous)) - installed
    chosen = wheels.choose(sources, installed, kept.values(), removed)
    # A job that is retried must not use up the way back.
    if chosen.keys() == kept.keys() and all(filecmp.cmp(chosen[name], kept[name], False) for name in kept):
        return current

    version = versions.add()
    (version / "wheels").mkdir()
    copies = [shutil.copyfile(wheel, version / "wheels" / wheel.name) for wheel in chosen.values()]
    python = version / "bin/python"
    folders = dict.fromkeys((each if each.is_dir() else each.parent).absolute() for each in sources)
    options = [*(["--no-index"] if no_index else []), *(f"--find-links={folder}" for folder in folders)]
    if uv:
        _run(
            "making the environment", uv, "venv", "--quiet", "--allow-existing", "-p", sys.executable, version
        )
        _run("installing", uv, "pip", "install", "--quiet", "-p", python, *options, *copies)
    else:
        _run("making the environment", sys.executable, "-I", "-m", "venv", version)
        _run("installing", python, "-I", "-m", "pip", "install", "--quiet", "--no-input", *options, *copies)
    _run("loading the subcommands", python, "-I", "-c", _LOAD_SUBCOMMANDS)
    for name, wheel in sorted(chosen.items()):
        if wheel != kept.get(name):
            click.echo(f"Installed {wheel.name}")
    return version


def _run(doing: str, *argv: str | Path) -> None:
    """What it says goes to stderr."""
    if subprocess.run(argv, stdin=subprocess.DEVNULL, stdout=sys.stderr, env=_environment()).returncode:
        raise CheetahError("upgrade_failed", f"{doing} failed, and nothing has changed")


def _environment() -> dict[str, str]:
    """Without the wheel that this may be running from, which would hide what is installed."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def _check(script: Path, running: list[agents.Running]) -> None:
    faults = [agents.try_in_place_of(agent, script) for agent in running]
    if not running:
        click.echo("No agent is running, so the check uses this shell's settings.", err=True)
        status, output = agents.run_check([str(script), "agent"], env=_environment())
        faults = [why_not(status, output)] if status != 0 else []
    for why in filter(None, faults):
        raise CheetahError(
            "check_failed", f"the agent would not start with that, so nothing has changed: {why}"
        )
