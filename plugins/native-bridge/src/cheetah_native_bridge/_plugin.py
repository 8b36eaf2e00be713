"""Starts the configured bridges side by side, and registers what they offer."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import trio

from cheetah_core import Action, CaptureProvider, ConfigError, Host, TargetId, TargetProvider, hookimpl
from cheetah_core.protocol import ungrouped
from cheetah_core.support.processes import log_withheld

from ._settings import Settings

if TYPE_CHECKING:
    from ._offers import Offers


@asynccontextmanager
async def open_plugin(settings: Settings, host: Host) -> AsyncIterator["list[Offers]"]:
    if not settings.bridges:
        yield []
        return
    from ._bridge import Bridge
    from ._offers import Offers

    def on_targets(closed: list[tuple[str, TargetId]], command_id: str | None) -> None:
        for kind, target_id in closed:
            host.revoke_lease(kind, target_id, f"{kind} {target_id!r} is gone", spare=command_id)
        host.targets_changed()

    log_withheld(settings.inherit_env, "plugins.native-bridge.inherit_env")
    told = {"CHEETAH_CHECK": "1"} if host.is_check else {}
    bridges = [
        Bridge(
            name,
            table.model_copy(update={"env": table.env | told}),
            host.start_dir,
            settings.inherit_env,
            on_targets,
            partial(host.emit_nowait, part=name),
        )
        for name, table in settings.bridges.items()
    ]
    with ungrouped():
        async with trio.open_nursery() as nursery:
            async with trio.open_nursery() as starting:
                for bridge in bridges:
                    starting.start_soon(nursery.start, bridge.serve)
            offers = [Offers(bridge) for bridge in bridges]
            _refuse_clashes(offers)
            yield offers
            nursery.cancel_scope.cancel()


def _refuse_clashes(offers: "list[Offers]") -> None:
    """The core would refuse these too, but could name only the plugin."""
    owners: dict[str, str] = {}
    for offer in offers:
        actions = [f"action {action.name!r}" for action in offer.actions]
        for what in actions + [f"target kind {provider.kind!r}" for provider in offer.targets]:
            if owners.setdefault(what, offer.name) != offer.name:
                raise ConfigError(
                    f"{what} is offered by both bridge {owners[what]} and bridge {offer.name}; give one a prefix"
                )


@hookimpl
def cheetah_register_actions(state: "list[Offers]") -> list[Action]:
    return [action for offers in state for action in offers.actions]


@hookimpl
def cheetah_register_targets(state: "list[Offers]") -> list[TargetProvider]:
    return [provider for offers in state for provider in offers.targets]


@hookimpl
def cheetah_register_capture_providers(state: "list[Offers]") -> list[CaptureProvider]:
    return [provider for offers in state for provider in offers.capture_providers]
