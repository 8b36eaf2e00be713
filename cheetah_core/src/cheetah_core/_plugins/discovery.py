"""Finds plugins, imports the enabled ones and refuses those whose hooks could not work."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import importlib_metadata
import pluggy

from .._api.hookspecs import Hooks
from ..protocol import CheetahError, ConfigError, root_cause
from ..support import did_you_mean, without_secrets

GROUP = "cheetah.plugins"
HOOKS = tuple(name for name in vars(Hooks) if name.startswith("cheetah_"))


@dataclass(frozen=True)
class Plugin:
    """A plugin's module or object, and where it came from."""

    name: str
    module: Any
    distribution: str | None = None
    version: str | None = None

    @property
    def requires(self) -> Sequence[str]:
        names = getattr(self.module, "requires", ())
        if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
            raise ConfigError(f"plugin {self}: `requires` must be a list of plugin names, not {names!r}")
        return names

    def __str__(self) -> str:
        return f"{self.name} ({self.distribution} {self.version})" if self.distribution else self.name


@contextmanager
def blaming(plugin: Plugin, doing: str) -> Iterator[None]:
    """Turn whatever a plugin raises into a `ConfigError` that names it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = root_cause(error)
        why = str(cause) if isinstance(cause, CheetahError) else f"{type(cause).__name__}: {cause}"
        raise ConfigError(f"plugin {plugin} failed to {doing}: {without_secrets(why)}") from error


def installed() -> dict[str, list[importlib_metadata.EntryPoint]]:
    """Entry points by name, in order. More than one under a name is an error once it is enabled."""
    found: dict[str, list[importlib_metadata.EntryPoint]] = {}
    for point in sorted(importlib_metadata.entry_points(group=GROUP), key=lambda p: (p.name, p.value)):
        found.setdefault(point.name, []).append(point)
    return found


def describe(point: importlib_metadata.EntryPoint, module: Any = None) -> Plugin:
    metadata = point.dist.metadata if point.dist else None
    return Plugin(point.name, module, *((metadata["Name"], metadata["Version"]) if metadata else ()))


def select(
    enable: Iterable[str] | None, extra: Iterable[Any] = (), *, with_transports: bool = False
) -> list[Plugin]:
    """The enabled and ``extra`` plugins with all that they require, each after its requirements."""
    points = installed()
    if enable is not None and with_transports:
        enable = [*enable, *(name for name in points if name.startswith("transport-"))]
    given: dict[str, Plugin] = {}
    for module in extra:
        plugin = _adopt(module, points)
        if given.setdefault(plugin.name, plugin) is not plugin:
            raise ConfigError(f"two plugins are named {plugin.name!r}; give one a `name` attribute")
    chosen: dict[str, Plugin] = {}

    def add(name: str, needed_by: tuple[Plugin, ...]) -> None:
        if any(plugin.name == name for plugin in needed_by):
            raise ConfigError(f"plugins require each other: {' -> '.join(map(str, (*needed_by, name)))}")
        if name in chosen:
            return
        if name not in given and name not in points:
            who = f"plugin {needed_by[-1]} requires" if needed_by else "`enable` names"
            raise ConfigError(f"{who} {name!r}, which is not installed{did_you_mean(name, points)}")
        plugin = given.get(name) or _import(points[name])
        for required in plugin.requires:
            add(required, (*needed_by, plugin))
        chosen[name] = plugin

    for name in (*(points if enable is None else enable), *given):
        add(name, ())
    return list(chosen.values())


def _import(points: list[importlib_metadata.EntryPoint]) -> Plugin:
    if len(points) > 1:
        rivals = " and ".join(str(describe(point)) for point in points)
        raise ConfigError(f"two plugins have one name: {rivals}; uninstall one of them")
    with blaming(plugin := describe(points[0]), "import"):
        return replace(plugin, module=points[0].load())


def _adopt(module: Any, points: dict[str, list[importlib_metadata.EntryPoint]]) -> Plugin:
    own_name = getattr(module, "__name__", type(module).__name__)
    for point, *_ in points.values():
        if point.value == own_name:
            return describe(point, module)
    return Plugin(getattr(module, "name", own_name), module)


def hook_manager(plugin: Plugin) -> pluggy.PluginManager:
    """A manager for one plugin alone, so that every answer and every fault has a known author."""
    manager = pluggy.PluginManager("cheetah")
    manager.add_hookspecs(Hooks)
    with blaming(plugin, "load"):
        for name, function in inspect.getmembers(plugin.module, inspect.isroutine):
            options = manager.parse_hookimpl_opts(plugin.module, name)
            if options is None:
                if name.startswith("cheetah_"):
                    raise ConfigError(f"{name} is not decorated with @hookimpl")
                continue
            hook = options.get("specname") or name
            if hook not in HOOKS and not options.get("optionalhook"):
                raise ConfigError(f"there is no hook named {hook}{did_you_mean(hook, HOOKS)}")
            if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
                raise ConfigError(f"{name} is async; hooks only register, so do async work in open_plugin")
            if options.get("wrapper") or options.get("hookwrapper"):
                raise ConfigError(f"{name} is a wrapper; no plugin may alter what others register")
        manager.register(plugin.module, plugin.name)
    return manager
