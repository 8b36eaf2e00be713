"""The actions that every agent has: queries, ``capture``, ``restart_agent`` and held leases."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import importlib_metadata
from pydantic import Field

from .._api.action import NoParams, Params, action
from .._api.context import ActionContext
from .._api.returns import NoResult
from .._api.schemas import Secret
from .._plugins.composition import Composition, Handler, OpenPlugin, gather
from .._plugins.config import AgentConfig
from .._plugins.discovery import Plugin
from .._policy.actions import denial
from .._policy.files import Files
from .._policy.origins import Origins
from ..protocol import (
    ACQUIRE_LEASE,
    LEASE_ACTIONS,
    ActionError,
    ActionName,
    Capture,
    Command,
    PolicyDenied,
    Target,
    path_to_text,
)
from . import core_results as results
from .execution import Execution
from .facts import machine_facts
from .leases import Leases

CORE = Plugin("core", None, "cheetah-core", importlib_metadata.version("cheetah-core"))


@dataclass
class Runtime:
    """The parts of a running agent. It is ``ctx.state`` for the core's actions."""

    config: AgentConfig
    files: Files
    origins: Origins
    leases: Leases
    executions: Mapping[str, Execution]
    composition: Composition = field(init=False)
    # The agent fills these in once it has a dispatcher.
    vet: Callable[[Command], Awaitable[object]] = field(init=False)
    restart: Callable[[], Awaitable[None]] = field(init=False)

    def compose(self, plugins: Sequence[OpenPlugin]) -> None:
        """Add the core's actions to the plugins' and freeze them all."""
        actions = [ping, get_actions, get_capabilities, get_state, get_policy, check_policy, restart_agent]
        targets = gather(plugins, "targets")
        kinds = [kind for kind in gather(plugins, "capture_providers") if kind in targets]
        actions += [replace(capture, target=kind, default_target=True) for kind in kinds] or [capture]
        if targets:
            actions += [acquire_lease, renew_lease, release_lease]
        own: dict[str, Sequence[Any]] = {"actions": actions, "facts": machine_facts(CORE.version or "")}
        self.composition = Composition([OpenPlugin(CORE, None, self, own), *plugins])

    def denial(self, handler: Handler, *, implied: bool = False) -> PolicyDenied | None:
        """Why local policy keeps a handler from running, or None."""
        action, plugin = handler.action, handler.owner.plugin.name
        covered_by = action.traits.get("covered_by", ())
        return denial(
            self.config.policy, action.name, plugin, handler.bridge, covered_by=covered_by, implied=implied
        )

    def check_action(self, name: str, command: Command) -> None:
        if refusal := self.denial(self.composition.find(name, None)):
            raise refusal
        if name in command.withheld:
            raise PolicyDenied(
                f"this {command.action} would have the effect of {name!r}, which the server has not let through; "
                f'send it with also: ["{name}"]',
                rule="also",
                central=True,
            )

    def implies(self, command: Command) -> bool:
        """A lease does nothing itself, so being allowed to act on a kind of target is enough to hold one."""
        if command.action != ACQUIRE_LEASE:
            return command.action in LEASE_ACTIONS
        return any(
            handler.action.target in (command.target or ()) and self.denial(handler) is None
            for handlers in self.composition.handlers.values()
            for handler in handlers
        )


@action(summary="Check that the agent answers, and read its clock.", read_only=True)
async def ping(ctx: ActionContext, params: NoParams) -> results.Pong:
    return results.Pong(timestamp=time.time_ns() // 1_000_000)


@action(summary="List the agent's actions with their schemas.", read_only=True)
async def get_actions(ctx: ActionContext, params: NoParams) -> results.Offered:
    return results.Offered(actions=ctx.state.composition.descriptors())


@action(summary="List the agent's plugins, target kinds, providers and engines.", read_only=True)
async def get_capabilities(ctx: ActionContext, params: NoParams) -> results.Abilities:
    return results.Abilities(**ctx.state.composition.capabilities())


@action(summary="List the agent's targets, leases and running commands.", read_only=True)
async def get_state(ctx: ActionContext, params: NoParams) -> results.State:
    runtime: Runtime = ctx.state
    return results.State(
        targets=runtime.composition.target_state(),
        leases=[results.HeldTarget(**held) for held in runtime.leases.state()],
        running=[
            results.RunningCommand(id=execution.id, action=execution.action, started=execution.started)
            for execution in runtime.executions.values()
            if execution.result is None and execution.id != ctx.command.id
        ],
    )


@action(summary="Show the agent's local policy.", read_only=True)
async def get_policy(ctx: ActionContext, params: NoParams) -> results.Policy:
    policy = ctx.state.config.policy
    folders = {
        key: [path_to_text(root) for root in getattr(policy, key)] for key in ("roots", "read_only_roots")
    }
    return results.Policy(**dict(policy) | folders, workdir=path_to_text(ctx.files.workdir))


class CheckParams(Params):
    action: ActionName = Field(description="The command's action.")
    params: Secret[dict[str, Any]] = Field({}, description="Its params.")
    target: Target | None = Field(None, description="One kind of target and its id.")
    capture: Capture | None = Field(None, description="The evidence that it would take.")
    also: list[ActionName] = Field([], max_length=8, description="Further actions whose effect it has.")


@action(summary="Say whether a command would pass this agent's checks, without running it.", read_only=True)
async def check_policy(ctx: ActionContext, params: CheckParams) -> results.Ruling:
    try:
        await ctx.state.vet(ctx.command.model_copy(update=dict(params)))
    except ActionError as error:
        return results.Ruling(allowed=False, code=error.code, reason=error.message)
    return results.Ruling(allowed=True, code=None, reason="local policy allows it")


@action(
    summary="Check that the agent would start again, drain it, and exit for the service manager to restart it.",
    traits={"restarts": True},
)
async def restart_agent(ctx: ActionContext, params: NoParams) -> results.Restarting:
    await ctx.state.restart()
    return results.Restarting(restarting=True)


@action(
    summary="Do nothing but hold the target while the capture options are carried out.",
    read_only=True,
    result=NoResult,
)
async def capture(ctx: ActionContext, params: NoParams) -> None:
    return None


class AcquireParams(Params):
    ttl_ms: int = Field(30_000, gt=0, le=3_600_000, description="How long it lasts unless renewed.")


class ReleaseParams(Params):
    token: Secret[str] = Field(description="From acquire_lease.")


class RenewParams(ReleaseParams, AcquireParams):
    pass


@action(
    summary="Hold the command's target until released, for the commands that carry the token.",
    traits={"private": ["payload.token"]},  # It dies with the lease, so there is nothing to erase.
    read_only=True,
)
async def acquire_lease(ctx: ActionContext, params: AcquireParams) -> results.Acquired:
    execution = ctx.state.executions[ctx.command.id]
    if execution.key is None or execution.place is None or ctx.command.lease is not None:
        raise ActionError("invalid_target", "acquire_lease needs a target that the command does not hold yet")
    lease = ctx.state.leases.hold(execution.key, execution.place, params.ttl_ms / 1000)
    execution.place = None
    return results.Acquired(token=lease.token, fence=lease.fence, ttl_ms=params.ttl_ms)


@action(summary="Give a held lease a new time to live.", read_only=True)
async def renew_lease(ctx: ActionContext, params: RenewParams) -> results.Renewed:
    ctx.state.leases.renew(params.token, params.ttl_ms / 1000)
    return results.Renewed(ttl_ms=params.ttl_ms)


@action(summary="End a held lease once the commands under it finish.", read_only=True)
async def release_lease(ctx: ActionContext, params: ReleaseParams) -> results.Released:
    ctx.state.leases.release(params.token)
    return results.Released(released=True)
