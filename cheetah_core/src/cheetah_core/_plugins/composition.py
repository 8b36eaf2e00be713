"""Opens the plugins, calls each hook once and freezes the answers.

Dispatch and advertisement both read the one `Composition`, and nothing can add to it afterwards.
"""

import inspect
import logging
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from .._api.action import Action
from .._api.facts import Fact
from .._api.host import Host
from .._api.providers import CaptureProvider, Guard, ParserEngine, TargetProvider, Transport
from ..protocol import ActionError, CheetahError, ConfigError, Model, root_cause, ungrouped
from ..protocol.facts import MAX_FACTS
from ..support import check_settings, did_you_mean, keeps_secrets, without_secrets
from .config import AgentConfig
from .discovery import HOOKS, Plugin, blaming, hook_manager, installed

log = logging.getLogger("cheetah.agent")

# For each hook: what it must return, and the keys under which no two contributions may meet.
_KINDS: Mapping[str, tuple[Any, Callable[[Any], Sequence[Any]]]] = {
    "actions": (Action, lambda action: [(action.name, action.target)]),
    "targets": (TargetProvider, lambda provider: [provider.kind]),
    "guards": (Callable, lambda guard: [object()]),
    "capture_providers": (CaptureProvider, lambda provider: [provider.kind]),
    "parser_engines": (ParserEngine, lambda engine: [engine.name]),
    "transports": (Transport, lambda transport: transport.schemes),
    "facts": (Fact, lambda fact: [fact.name]),
}


# Libraries wrap the operating system's error in their own, but keep its words.
_TAKEN = re.compile(
    r"address already in use|resource (busy|temporarily unavailable)|database is locked", re.IGNORECASE
)


class InUse(ConfigError):
    """In a check, a plugin found its port, lock or device taken, perhaps by the agent that is running."""

    def __init__(self, plugin: Plugin, message: str) -> None:
        super().__init__(message)
        self.plugin = plugin.name


@dataclass(frozen=True)
class OpenPlugin:
    """A plugin with its settings, its resources and what its hooks returned, by kind."""

    plugin: Plugin
    settings: Any
    state: Any
    contributions: Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Handler:
    """An action as one plugin registered it."""

    action: Action
    owner: OpenPlugin
    descriptor: Mapping[str, Any]

    @property
    def bridge(self) -> object:
        return self.descriptor["metadata"].get("bridge")


@asynccontextmanager
async def open_plugins(
    plugins: Sequence[Plugin], config: AgentConfig, host: Host
) -> AsyncIterator[list[OpenPlugin]]:
    """Check every plugin, then open them in order. They close in reverse."""
    source = str(config.file or "settings")
    if strays := config.plugins.keys() - {plugin.name for plugin in plugins}:
        known = installed()
        for name in strays - known.keys():
            raise ConfigError(
                f"{source}: [plugins.{name}] is for no installed plugin{did_you_mean(name, known)}"
            )
    managers = [hook_manager(plugin) for plugin in plugins]
    tables = [_settings(plugin, config, source) for plugin in plugins]
    opened: dict[str, OpenPlugin] = {}
    hook_names = [_hook_names(plugin) for plugin in plugins]
    answers: list[tuple[Plugin, str, Any, list[Any]]] = []
    with ungrouped():
        async with AsyncExitStack() as stack:
            for plugin, manager, settings in zip(plugins, managers, tables, strict=True):
                required = {name: opened[name].state for name in plugin.requires}
                own_host = replace(
                    host,
                    state_dir=host.state_dir / plugin.name,
                    lasting_dir=host.lasting_dir / plugin.name,
                    required=required,
                    _plugin=plugin.name,
                )
                state = await stack.enter_async_context(_open(plugin, settings, own_host))
                contributions: dict[str, tuple[Any, ...]] = {}
                for hook in HOOKS:
                    items: list[Any] = []
                    with blaming(plugin, f"answer {hook}"):
                        for answer in getattr(manager.hook, hook)(
                            settings=settings, state=state, host=own_host
                        ):
                            items += (given := list(answer))
                            answers.append((plugin, hook, answer, given))
                    contributions[hook.removeprefix("cheetah_register_")] = tuple(items)
                opened[plugin.name] = OpenPlugin(plugin, settings, state, contributions)
            # Either kind of late registration would otherwise be dropped without a word.
            for plugin, before in zip(plugins, hook_names, strict=True):
                for hook in _hook_names(plugin) - before:
                    raise ConfigError(f"plugin {plugin} registers too late: {hook} was added after import")
            for plugin, hook, answer, given in answers:
                if isinstance(answer, list) and answer != given:
                    raise ConfigError(f"plugin {plugin} registers too late: the list from {hook} has changed")
            yield list(opened.values())


def _hook_names(plugin: Plugin) -> set[str]:
    return set(HOOKS).intersection(dir(plugin.module))


@asynccontextmanager
async def _open(plugin: Plugin, settings: Any, host: Host) -> AsyncIterator[Any]:
    """A plugin's ``open_plugin``. Its own faults name it, and those of others pass through."""
    opener = getattr(plugin.module, "open_plugin", None)
    passing: Exception | None = None
    is_open = False
    try:
        async with AsyncExitStack() as stack:
            try:
                state = None
                if opener is not None:
                    with blaming(plugin, "open"):
                        extra = {"host": host} if "host" in inspect.signature(opener).parameters else {}
                        state = await stack.enter_async_context(opener(settings, **extra))
                is_open = True
                yield state
            except Exception as error:
                passing = error
                raise
    except Exception as error:
        if host.is_check and (passing is None or not is_open) and _TAKEN.search(str(root_cause(error))):
            why = without_secrets(str(root_cause(error)))
            raise InUse(plugin, why if passing else f"plugin {plugin} failed: {why}") from error
        if passing is None:  # From one of its tasks, or from closing it.
            log.exception("plugin %s failed", plugin)
            why = without_secrets(repr(root_cause(error)))
            raise CheetahError("plugin_failed", f"plugin {plugin} failed: {why}") from error
        if root_cause(error) is not root_cause(passing):
            log.exception("plugin %s also failed to close", plugin)
    if passing is not None:  # Even if the plugin caught it.
        raise passing


def _settings(plugin: Plugin, config: AgentConfig, source: str) -> Any:
    model = getattr(plugin.module, "Settings", Model)
    with blaming(plugin, "accept its settings"):
        return check_settings(
            model, config.plugins.get(plugin.name, {}), source, under=("plugins", plugin.name)
        )


def gather(plugins: Sequence[OpenPlugin], kind: str) -> dict[Any, tuple[Any, OpenPlugin]]:
    """One kind of contribution from all plugins, by key. Raises `ConfigError` on a clash or a misfit."""
    expected, keys_of = _KINDS[kind]
    found: dict[Any, tuple[Any, OpenPlugin]] = {}
    for owner in plugins:
        for item in owner.contributions.get(kind, ()):
            if not isinstance(item, expected):
                raise ConfigError(
                    f"plugin {owner.plugin}: cheetah_register_{kind} returned {item!r}, "
                    f"which is no {expected.__name__}"
                )
            with blaming(owner.plugin, f"name one of its {kind.replace('_', ' ')}"):
                keys = dict.fromkeys(keys_of(item))
            for key in keys:
                if key in found:
                    what = f"action {key[0]!r}" if kind == "actions" else f"{kind[:-1]} {key!r}"
                    raise ConfigError(
                        f"{what} is registered by both {found[key][1].plugin} and {owner.plugin}; "
                        "disable one of them"
                    )
                found[key] = item, owner
    return found


def _mask_prose(part: Any) -> None:
    """Mask a secret setting that went into a descriptor, but no name, since a password may happen to be one."""
    for key, value in part.items() if isinstance(part, dict) else enumerate(part):
        if key == "metadata" and isinstance(value, dict):
            value |= {name: without_secrets(value[name]) for name in value.keys() - {"bridge", "target"}}
        elif key in ("default", "examples") or (key in ("summary", "description") and isinstance(value, str)):
            part[key] = without_secrets(value)
        elif isinstance(value, dict | list):
            _mask_prose(value)


class Composition:
    """All that one agent can do. Read-only."""

    def __init__(self, plugins: Sequence[OpenPlugin]) -> None:
        def by_key(kind: str) -> Mapping[str, Any]:
            return MappingProxyType({key: item for key, (item, _) in gather(plugins, kind).items()})

        self.plugins = tuple(plugins)
        self.targets: Mapping[str, TargetProvider] = by_key("targets")
        self.capture_providers: Mapping[str, CaptureProvider] = by_key("capture_providers")
        self.parser_engines: Mapping[str, ParserEngine] = by_key("parser_engines")
        self.transports: Mapping[str, Transport] = by_key("transports")
        self.guards: Sequence[tuple[Guard, OpenPlugin]] = tuple(gather(plugins, "guards").values())
        self.facts: Mapping[str, Any] = MappingProxyType(
            {name: fact.value for name, fact in by_key("facts").items()}
        )
        if len(self.facts) > MAX_FACTS:
            raise ConfigError(
                f"the plugins register {len(self.facts)} facts, and an agent has at most {MAX_FACTS}"
            )
        handlers: dict[str, list[Handler]] = {}
        for action, owner in gather(plugins, "actions").values():
            handler = self._freeze(action, owner)
            if (rivals := handlers.get(action.name)) and None in (action.target, rivals[0].action.target):
                raise ConfigError(
                    f"action {action.name!r} is registered by both {rivals[0].owner.plugin} and "
                    f"{owner.plugin}; disable one of them"
                )
            handlers.setdefault(action.name, []).append(handler)
        # A command that names no target goes to the first handler: one that needs none, if there is one.
        self.handlers: Mapping[str, Sequence[Handler]] = MappingProxyType(
            {
                name: tuple(sorted(handlers[name], key=lambda h: h.action.default_target))
                for name in sorted(handlers)
            }
        )

    def _freeze(self, action: Action, owner: OpenPlugin) -> Handler:
        with blaming(owner.plugin, f"describe action {action.name!r}"):
            if action.target is not None and action.target not in self.targets:
                raise ConfigError(f"no plugin provides its target {action.target!r}; name one in `requires`")
            if action.default_target and action.target is None:
                raise ConfigError("default_target needs a target kind")
            descriptor = action.describe()
        if keeps_secrets():
            _mask_prose(descriptor)
        descriptor["metadata"]["plugin"] = owner.plugin.name
        return Handler(action, owner, descriptor)

    def find(self, name: str, kind: str | None) -> Handler:
        """The handler for an action on a kind of target. Raises `ActionError`."""
        if name not in self.handlers:
            raise ActionError(
                "unknown_action", f"this agent has no action {name!r}{did_you_mean(name, self.handlers)}"
            )
        if kind is not None and kind not in self.targets:
            kinds = ", ".join(self.targets) or "none"
            raise ActionError(
                "target_not_found", f"this agent has no {kind!r} targets; its kinds are: {kinds}"
            )
        for handler in self.handlers[name]:
            if kind is None or handler.action.target in (kind, None):
                return handler
        takes = " or ".join(str(handler.action.target) for handler in self.handlers[name])
        raise ActionError("invalid_target", f"{name} takes a {takes} target, not {kind}")

    def descriptors(self) -> list[Any]:
        """One for each action name. Its handlers for other kinds of target are under ``by_target``."""
        return [
            {**first.descriptor, "by_target": {other.action.target: other.descriptor for other in others}}
            if others
            else dict(first.descriptor)
            for first, *others in self.handlers.values()
        ]

    def capabilities(self) -> Any:
        return {
            "plugins": [
                {"name": p.name, "distribution": p.distribution, "version": p.version}
                for p in (owner.plugin for owner in self.plugins)
            ],
            "targets": list(self.targets),
            "capture_providers": list(self.capture_providers),
            "parser_engines": list(self.parser_engines),
            "transports": list(self.transports),
        }

    def target_state(self) -> dict[str, Any]:
        return {kind: provider.state() for kind, provider in self.targets.items()}
