"""The seven hooks. Each is a plain function, called once at startup, that returns a list.

An implementation names only the arguments that it uses: ``settings`` is the plugin's validated table
from agent.toml, ``state`` is what its ``open_plugin`` yielded, and ``host`` is its `Host`.
"""

from collections.abc import Sequence
from typing import Any

import pluggy

from .action import Action
from .facts import Fact
from .host import Host
from .providers import CaptureProvider, Guard, ParserEngine, TargetProvider, Transport

hookspec = pluggy.HookspecMarker("cheetah")
hookimpl = pluggy.HookimplMarker("cheetah")  # Decorates each of a plugin's `cheetah_register_*` functions.


class Hooks:
    @hookspec
    def cheetah_register_actions(self, settings: Any, state: Any, host: Host) -> Sequence[Action] | None:
        """Actions. Two may share a name only if they take different kinds of target."""

    @hookspec
    def cheetah_register_targets(
        self, settings: Any, state: Any, host: Host
    ) -> Sequence[TargetProvider] | None:
        """Owners of target kinds, one for each kind."""

    @hookspec
    def cheetah_register_guards(self, settings: Any, state: Any, host: Host) -> Sequence[Guard] | None:
        """Extra local policy, asked about every command that the owner's policy allows."""

    @hookspec
    def cheetah_register_capture_providers(
        self, settings: Any, state: Any, host: Host
    ) -> Sequence[CaptureProvider] | None:
        """Takers of screenshots and DOMs, one for each kind of target."""

    @hookspec
    def cheetah_register_parser_engines(
        self, settings: Any, state: Any, host: Host
    ) -> Sequence[ParserEngine] | None:
        """Engines that turn a captured DOM into JSON."""

    @hookspec
    def cheetah_register_transports(
        self, settings: Any, state: Any, host: Host
    ) -> Sequence[Transport] | None:
        """Ways to reach a server, one for each URL scheme."""

    @hookspec
    def cheetah_register_facts(self, settings: Any, state: Any, host: Host) -> Sequence[Fact] | None:
        """What selectors can ask about this machine, beside its system, processors and memory."""
