"""Builds a runtime from settings: the owner's confinement, then the plugins inside it."""

import os
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import trio

from .._api.events import Emitter, Spool
from .._api.host import Host
from .._api.providers import ParserEngine
from .._plugins.composition import open_plugins
from .._plugins.config import AgentConfig
from .._plugins.discovery import installed, select
from .._plugins.secrets import read_secrets
from .._policy.config import absolute
from .._policy.files import Files
from .._policy.origins import Origins, Resolver, system_resolver
from ..protocol import ConfigError, policy_matches, ungrouped
from ..support import did_you_mean, home, loading
from .core_actions import Runtime
from .execution import Execution
from .leases import Leases


@asynccontextmanager
async def open_runtime(
    config: AgentConfig,
    state_dir: Path,
    *,
    lasting_dir: Path | None = None,
    plugins: Iterable[Any] = (),
    with_transports: bool = True,
    is_check: bool = False,
    left_out: Collection[str] = (),
    resolver: Resolver = system_resolver,
    executions: Mapping[str, Execution] | None = None,
    lowest_id: int = 1,
    events: Spool | None = None,
    targets_changed: Callable[[], None] = lambda: None,
) -> AsyncIterator[Runtime]:
    """Raises `ConfigError`, naming the plugin or setting at fault.

    The plugins that are ``left_out``, and those that require them, are imported but not opened.
    """
    workdir = absolute(config.workdir or Path())
    if not workdir.is_dir():
        raise ConfigError(f"{config.file or 'settings'}: workdir {workdir} is not a folder")
    policy = config.policy
    lasting_dir = lasting_dir or state_dir
    with loading():
        selected = select(config.enable, plugins, with_transports=with_transports)
    config, secret_files = read_secrets(config, selected)
    unopened = set(left_out)
    for plugin in selected:
        if unopened.intersection(plugin.requires):
            unopened.add(plugin.name)
    selected = [plugin for plugin in selected if plugin.name not in unopened]
    protected = [home(), state_dir, lasting_dir, *([config.file] if config.file else []), *secret_files]
    roots, read_only = ([workdir / root for root in each] for each in (policy.roots, policy.read_only_roots))
    files = Files(
        workdir if config.workdir else _inside(workdir, [*roots, *read_only]), roots, read_only, protected
    )
    policy = policy.model_copy(update={"roots": roots, "read_only_roots": read_only})
    config = config.model_copy(update={"policy": policy})
    origins = Origins(policy.origins, resolver)
    with ungrouped():
        async with trio.open_nursery() as nursery:
            executions = {} if executions is None else executions
            runtime = Runtime(config, files, origins, Leases(nursery), executions)
            host = Host(
                files,
                origins,
                state_dir / "plugins",
                lasting_dir / "plugins",
                workdir,
                {},
                targets_changed,
                is_check,
                runtime.leases.revoke,
                lowest_id,
                runtime.check_action,
                Emitter(events),
            )
            async with open_plugins(selected, config, host) as opened:
                runtime.compose(opened)
                yield runtime
            nursery.cancel_scope.cancel()


def _inside(folder: Path, roots: list[Path]) -> Path:
    """``folder``, or the first root if no relative path could be used from there."""
    real = Path(os.path.realpath(folder))
    if any(real.is_relative_to(os.path.realpath(root)) for root in roots):
        return folder
    return next(filter(os.path.isdir, roots), folder)


def policy_warnings(runtime: Runtime) -> list[str]:
    """Entries of the policy that have no effect, which usually means a typo."""
    policy, composition = runtime.config.policy, runtime.composition
    actions = [
        (name, h.owner.plugin.name, h.bridge)
        for name, handlers in composition.handlers.items()
        for h in handlers
    ]
    names = [*composition.handlers, *(f"plugin:{owner.plugin.name}" for owner in composition.plugins)]
    names += {f"bridge:{bridge}" for _, _, bridge in actions if bridge}
    warnings = [
        f"policy.{key}: {pattern!r} matches no action of this agent{did_you_mean(pattern, names)}"
        for key in ("allow", "deny")
        for pattern in getattr(policy, key)
        if pattern not in names and not any(policy_matches(pattern, *action) for action in actions)
    ]
    return warnings + [
        f"policy.{key}: {root} does not exist"
        for key in ("roots", "read_only_roots")
        for root in getattr(policy, key)
        if not root.exists()
    ]


@asynccontextmanager
async def open_parser_engines() -> AsyncIterator[Mapping[str, ParserEngine]]:
    """The installed parser engines by name, for tools that parse outside an agent."""
    enable = []
    for name in installed():
        with suppress(ConfigError):  # `cheetah plugins` reports a broken one, which need not be an engine.
            enable += [name] if hasattr(select([name])[-1].module, "cheetah_register_parser_engines") else []
    async with open_runtime(AgentConfig(enable=enable), home() / "tools", with_transports=False) as runtime:
        yield runtime.composition.parser_engines
