"""Central policy: what a token may send, and what must wait for a second person.

It can only narrow. Whatever it lets through still has to pass the agent's local policy.
"""

import fnmatch
import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from cheetah_core.protocol import (
    ACQUIRE_LEASE,
    CAPTURE,
    LEASE_ACTIONS,
    QUERIES,
    Refused,
    Step,
    Work,
    policy_matches,
    variant_for,
)
from cheetah_core.support import did_you_mean

from .._config import ApprovalRule, ServerConfig
from .._selector import parse_selector
from .._store import Row
from .caller import Caller
from .limits import breach

log = logging.getLogger("cheetah.server")


@dataclass(frozen=True)
class Decision:
    effect: Literal["allow", "deny", "hold"]
    rule: str
    reason: str
    hold_ms: int = 0
    cleared: tuple[str, ...] = ()  # Of the action's `may_also`, those that would have changed nothing.


ALLOW = Decision("allow", "token.role", "the token's role and scope allow it")


def descriptor_for(actions: Mapping[str, Any], action: str, target: Mapping[str, Any] | None) -> Any:
    descriptor = actions.get(action)
    return descriptor and variant_for(descriptor, target)


def is_read_only(descriptor: Any) -> bool:
    return bool(descriptor and descriptor["metadata"].get("read_only") is True)


def decide(
    config: ServerConfig, caller: Caller, agent: Row | None, request: Work, actions: Mapping[str, Any]
) -> Decision:
    """``actions`` are the agent's descriptors, by name."""
    try:
        decision = _decide(config, caller, agent, request, actions)

        def changes_nothing(name: str) -> bool:
            wider = request.model_copy(update={"also": [*request.also, name]})
            return _decide(config, caller, agent, wider, actions).effect == decision.effect

        further = _may_also(descriptor_for(actions, request.action, request.target))
        return replace(decision, cleared=tuple(filter(changes_nothing, further))) if further else decision
    except Exception:
        log.exception("central policy could not be evaluated")
        return Decision("deny", "error", "the policy could not be evaluated; see the server's log")


def is_beyond_scope(decision: Decision, caller: Caller, request: Work, actions: Mapping[str, Any]) -> bool:
    """Whether the token's scope denied it, and would whatever an agent said of actions that are not in ``actions``."""
    if decision.effect != "deny" or not decision.rule.startswith("token."):
        return False
    if all(name in actions for name in (request.action, *request.also)):
        return True
    if decision.rule == "token.actions":
        return not any(pattern.startswith(("plugin:", "bridge:")) for pattern in caller.actions or ())
    limits = (caller.params or {}).get(request.action)
    return decision.rule == "token.params" and limits is not None and breach(limits, request) is not None


def _any(patterns: Iterable[str], name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _covers(patterns: list[str], action: str, descriptor: Any, *, unknown: bool) -> bool:
    """``unknown`` is the answer for a plugin's or a bridge's pattern when the agent has not said whose action it is."""
    plugin = "core" if action == CAPTURE else descriptor and descriptor["metadata"].get("plugin")
    bridge = descriptor and descriptor["metadata"].get("bridge")
    return any(
        unknown
        if pattern.startswith(("plugin:", "bridge:")) and not plugin
        else policy_matches(pattern, action, plugin or "", bridge)
        for pattern in patterns
    )


def _decide(
    config: ServerConfig, caller: Caller, agent: Row | None, request: Work, actions: Mapping[str, Any]
) -> Decision:
    named = {name: descriptor_for(actions, name, request.target) for name in (request.action, *request.also)}
    # Evidence is an action of its own: being allowed to click does not mean being allowed to look.
    needed = {**named, **({CAPTURE: None} if request.capture and request.action not in QUERIES else {})}

    if caller.role == "viewer":
        return Decision("deny", "token.role", f"{caller.name!r} is a viewer, and may not send commands")
    if agent is None or not caller.sees_agent(agent):
        return Decision("deny", "token.on", f"the token is only for agents that match {caller.on!r}")
    if agent.get("restored_at") and request.action not in QUERIES:
        reason = f"the agent is suspended since a restore; an admin can run `cheetah agents resume {agent['name']}`"
        return Decision("deny", "agent.suspended", reason)
    for action, descriptor in needed.items():
        # Renewing and releasing need the lease's token, which only a permitted acquire_lease gives.
        if caller.actions is not None and not _covers(
            caller.actions, ACQUIRE_LEASE if action in LEASE_ACTIONS else action, descriptor, unknown=False
        ):
            return Decision(
                "deny", "token.actions", f"{action!r} is not among the token's actions {caller.actions}"
            )
    for action, descriptor in named.items():
        if caller.read_only and (not is_read_only(descriptor) or action in LEASE_ACTIONS):
            return Decision("deny", "token.read_only", f"the token is read-only, and {action!r} is not")
    if excess := _beyond_params(caller, request, named):
        return Decision("deny", "token.params", excess)
    for action in request.withhold if isinstance(request, Step) else ():
        if action in named:
            return Decision(
                "deny", "withhold", f"it has the effect of {action!r}, which its caller withholds"
            )
    return _approval(config, caller.name, agent, needed)


def _covered_by(descriptor: Any) -> Collection[str]:
    return descriptor.get("traits", {}).get("covered_by", ()) if descriptor else ()


def _may_also(descriptor: Any) -> Collection[str]:
    return descriptor.get("traits", {}).get("may_also", ()) if descriptor else ()


def withheld(row: Row, actions: Mapping[str, Any]) -> list[str]:
    """The further effects that a command must not have. They include any that its agent has described only since.

    ``actions`` are those of the agent's that have the trait. With none, it would not understand.
    """
    options = row["options"]
    further = _may_also(descriptor_for(actions, row["action"], options.get("target")))
    let_through = {*options.get("also", ()), *options.get("cleared", ())}
    by_caller = options.get("withhold", ()) if actions else ()
    return sorted({*further} - let_through | {*by_caller})


def _beyond_params(caller: Caller, request: Work, named: Mapping[str, Any]) -> str | None:
    """An action that has a limited one's effect would get round the limit, unless the token names it too."""
    if not caller.params:
        return None
    for action, descriptor in named.items():
        if action in caller.params:
            if action != request.action:
                return f"the token's {action!r} is limited by params, so no other action may have its effect"
        elif action not in (*(caller.actions or ()), *QUERIES, *LEASE_ACTIONS):
            if descriptor is None:
                return f"the token is limited by params, and the agent has not said what {action!r} does"
            if cover := next((name for name in _covered_by(descriptor) if name in caller.params), None):
                return f"{action!r} does what {cover!r} does, which the token limits by params"
    return breach(caller.params[request.action], request) if request.action in caller.params else None


def _approval(config: ServerConfig, caller: str, agent: Row, needed: Mapping[str, Any]) -> Decision:
    """``needed`` are descriptors, or None, by name."""

    def holds(rule: ApprovalRule, action: str, descriptor: Any) -> bool:
        patterns = rule.actions
        if rule.changes and (is_read_only(descriptor) or action in (CAPTURE, *QUERIES, *LEASE_ACTIONS)):
            return False
        # A rule for everything is not meant to hold up a ping, or to let a lease lapse.
        if action in QUERIES | LEASE_ACTIONS:
            return action in patterns
        return _covers(patterns, action, descriptor, unknown=True) or any(
            _covers(patterns, name, None, unknown=False) for name in _covered_by(descriptor)
        )

    for number, rule in enumerate(config.approvals, start=1):
        if (
            any(holds(rule, *each) for each in needed.items())
            and _any(rule.callers, caller)
            and parse_selector(rule.on).matches(agent)
        ):
            return Decision("hold", f"approvals[{number}]", "a second person has to approve it", rule.expires)
    return ALLOW


def missed_approval(config: ServerConfig, row: Row, agent: Row, actions: Mapping[str, Any]) -> str | None:
    """The rule that would have held a command, had its agent described its actions by the time it was sent."""
    names, target = row["options"].get("undescribed", ()), row["options"].get("target")
    if not names or row["approved_by"]:
        return None
    described = {name: descriptor_for(actions, name, target) for name in names if name in actions}
    decision = _approval(config, row["caller"], agent, described)
    return decision.rule if decision.effect == "hold" else None


def warn_of_typos(config: ServerConfig, actions: Collection[str]) -> None:
    """A rule may name an action that only other agents have, so only a near miss is worth a word."""
    for number, rule in enumerate(config.approvals, start=1):
        for pattern in rule.actions:
            if not fnmatch.filter(actions, pattern) and (hint := did_you_mean(pattern, actions, cutoff=0.75)):
                log.warning(
                    "approvals[%d]: %r matches no action of a connected agent%s", number, pattern, hint
                )


def check_approver(caller: Caller, held: Row, what: str) -> None:
    """Raises unless ``caller`` may decide on a held command or job."""
    caller.require("operator", f"deciding on a {what}", unscoped=True)
    if held["caller"] == caller.name:
        raise Refused("forbidden", f"{caller.name!r} sent this {what}, so someone else has to approve it")
    if held["status"] != "pending_approval":
        raise Refused("conflict", f"the {what} is {held['status']}, and not waiting for approval")
