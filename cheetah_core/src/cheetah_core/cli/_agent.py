"""``cheetah agent`` and ``cheetah enroll``."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import click
import trio

from .._agent import enrolment as _enrolment
from .._agent.agent import Agent
from .._agent.checking import try_start
from .._execution.runtime import policy_warnings
from .._plugins.config import AgentConfig
from ..protocol import LEASE_ACTIONS, QUERIES, CheetahError, ConfigError, Refused, ungrouped
from ..support import Credential, home, log_to_stderr
from ..support.processes import prepare_process
from ._restart import check_launch, own_launch
from ._starting import UNREACHED

F = TypeVar("F", bound=Callable[..., Any])

_RESTART_STATUS = 75  # EX_TEMPFAIL: not zero, so that every restart policy starts the agent again.

log = logging.getLogger("cheetah.agent")


def policy_options(command: F) -> F:
    """Give a click command the options that `load_config` takes."""
    for option in (
        click.option("--origin", "origins", multiple=True, metavar="URL", help="Allow a web origin."),
        click.option("--root", "roots", multiple=True, metavar="DIR", help="Allow files under a folder."),
        click.option(
            "--allow",
            multiple=True,
            metavar="NAME",
            help="Allow an action, a glob, plugin:NAME or bridge:NAME.",
        ),
        click.option(
            "--config",
            type=click.Path(path_type=Path),
            help="The agent's settings.  [default: agent.toml in CHEETAH_HOME, if there is one]",
        ),
    ):
        command = option(command)
    return command


def load_config(
    config: Path | None,
    allow: tuple[str, ...] = (),
    roots: tuple[str, ...] = (),
    origins: tuple[str, ...] = (),
) -> AgentConfig:
    """An agent's settings file, widened by its command line."""
    if "" in roots:  # Most likely an unset shell variable, and it would mean the working directory.
        raise ConfigError("--root is empty")
    default = home() / "agent.toml"
    path = config or (default if default.exists() else None)
    names = [name.strip() for entry in allow for name in entry.split(",")]
    settings = AgentConfig.load(path) if path else AgentConfig()
    return settings.allowing(allow=names, roots=roots, origins=origins)


@contextmanager
def _refusal_is_final() -> Iterator[None]:
    """Exit with the status that tells a service manager not to start the agent again."""
    try:
        yield
    except Refused as error:
        raise ConfigError(error.message) from error


async def run_until_signalled(agent: Agent) -> None:
    """Run an agent in the main thread. A first SIGINT or SIGTERM drains it, and a second stops it at once.

    SIGHUP drains it too, except under nohup. If the server turns it away, this raises `ConfigError`.
    Before a restart, this process's command line is run again with ``--check``, which must call `check_agent`.
    """
    agent.before_restart = partial(check_launch, own_launch())
    hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL else []
    with (
        trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals,
        _refusal_is_final(),
        ungrouped(),
    ):

        async def listen() -> None:
            drain = True
            async for number in signals:
                agent.stop(drain=drain or number == signal.SIGHUP)  # A closing terminal sends it twice.
                drain = False

        async with trio.open_nursery() as nursery:
            nursery.start_soon(listen)
            await agent.run()
            nursery.cancel_scope.cancel()
    if agent.restart_requested:
        sys.exit(_RESTART_STATUS)


@click.command()
@click.option("--join", metavar="STRING", help="Enrol first, with a string from `cheetah token join`.")
@click.option("--name", help="The agent's name.  [default: the one enrolled here, or the host's]")
@policy_options
@click.option("--check", is_flag=True, help="Try a start and the way to the server, report and exit.")
@click.option(
    "--server",
    "servers",
    multiple=True,
    metavar="URL",
    help="An address to use, also for --join. Several fail over.",
)
@click.option("--log-json", is_flag=True, help="Log one JSON object a line.")
@click.option("-v", "--verbose", is_flag=True, help="Log pings and other queries too.")
def agent(
    join: str | None,
    name: str | None,
    check: bool,
    servers: tuple[str, ...],
    log_json: bool,
    verbose: bool,
    **policy: Any,
) -> None:
    """Run commands on this machine, as far as its policy allows.

    Nothing is allowed by default. Each command is logged to stderr.

    \b
    Examples:
      cheetah agent --join STRING --name web-1 --allow exec
      cheetah agent --allow plugin:console-fs --root /srv/app
      cheetah agent --config agent.toml --check
    """
    prepare_process()
    config = load_config(**policy)
    config = config.model_copy(update={"servers": list(servers) or config.servers})
    name = name or config.name
    if check:
        trio.run(check_agent, config, _enrolment.agent_dir(name))
        return
    log_to_stderr(verbose=verbose, as_json=log_json)
    if join is not None:
        with _refusal_is_final():
            trio.run(_join, join, name, config)
    trio.run(run_until_signalled, Agent(config, state_dir=_enrolment.agent_dir(name)))


async def _join(join: str, name: str | None, config: AgentConfig) -> None:
    stored = Credential.load(_enrolment.agent_dir(name) / _enrolment.CREDENTIAL_FILE)
    try:
        await _enrolment.enroll(join, name, config)
    except CheetahError as error:
        urls = [Credential.from_join_string(join).url, *(url.strip().rstrip("/") for url in config.servers)]
        if stored is None or stored.url not in urls:
            raise
        log.warning("keeping this agent's enrolment, since --join gave no new one: %s", error)


async def check_agent(config: AgentConfig, folder: Path, *, dials: bool = True) -> None:
    """Report on the agent whose state is in ``folder``, or raise why it would not start.

    An agent starts without its server, so not reaching that is only reported. Restarts and upgrades go by the report.
    """
    credential = Credential.load(folder / _enrolment.CREDENTIAL_FILE)
    runtime, unreached = await try_start(config, folder, credential, dials=dials)
    composition = runtime.composition
    allowed = {
        action: any(runtime.denial(h) is None for h in handlers)
        for action, handlers in composition.handlers.items()
        if action not in QUERIES | LEASE_ACTIONS
    }
    report = {
        "settings": [str(config.file or "defaults")],
        "agent": [f"{folder.name} at {credential.url}" if credential else "not enrolled"],
        **(
            {"server": [f"{UNREACHED}{unreached}" if unreached else "reached"]}
            if credential and dials
            else {}
        ),
        "plugins": [owner.plugin.name for owner in composition.plugins],
        "allowed": [action for action in allowed if allowed[action]],
        "denied": [action for action in allowed if not allowed[action]],
        "roots": [str(root) for root in runtime.config.policy.roots],
        "read-only": [str(root) for root in runtime.config.policy.read_only_roots],
        "origins": config.policy.origins,
    }
    for label, items in report.items():
        click.echo(f"{label:<10} {', '.join(items) or 'none'}")
    for warning in policy_warnings(runtime):
        click.echo(f"warning: {warning}", err=True)


@click.command()
@click.option("--name", help="The agent's name.  [default: the host's]")
@click.option(
    "--config", type=click.Path(path_type=Path), help="The agent's settings, if its transport has any."
)
def enroll(name: str | None, config: Path | None) -> None:
    """Enrol this machine with a join string from stdin, and exit.

    Unlike `cheetah agent --join`, this keeps the secret out of the process list.

    \b
    Example:
      cheetah enroll --name web-1 < join.txt
    """
    if sys.stdin.isatty():
        join = click.prompt("Join string", hide_input=True, err=True)
    else:
        try:
            join = sys.stdin.buffer.read(64 * 1024).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise ConfigError("the join string is not UTF-8 text; save it with that encoding") from None
    name = trio.run(_enrolment.enroll, join, name, load_config(config))
    click.echo(f"Enrolled as {name}. Start it with `cheetah agent`.")
