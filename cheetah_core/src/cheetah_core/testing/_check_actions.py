"""Conformance checks for actions and guards."""

import inspect
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .._api.action import Action, NoParams
from ..protocol import Command, PolicyDenied, new_command_id
from ._harness import Harness
from ._verdicts import contributions, expecting_success, require

_SECRET_NAME = re.compile(r"(^|_)(password|passphrase|secret|token|api_key|private_key)$")

Request = tuple[str, Mapping[str, Any]]


async def check_actions(harness: Harness) -> None:
    """Check how every action is declared. No handler runs. Raises `AssertionError`.

    Each has a summary and a handler that takes ``(ctx, params)``. Unless it opts out of argument checks,
    it refuses unknown params, declares those that it logs, and marks as secret those named like one.
    """
    action: Action
    for action in contributions(harness, "actions"):
        name, handler = action.name, action.handler
        require(action.summary.strip(), f"{name} has no summary")
        require(action.timeout_s is None or action.timeout_s > 0, f"{name}: timeout_s must be above zero")
        require(
            not (inspect.isgeneratorfunction(handler) or inspect.isasyncgenfunction(handler)),
            f"{name}: a handler returns its payload; send what it would yield with ctx.progress",
        )
        with expecting_success(f"{name}: giving its handler (ctx, params)"):
            inspect.signature(handler).bind(None, None)
        require(
            not (action.read_only and action.recover),
            f"{name} is read_only, so its start is not journalled and recover would never be called",
        )
        if (schema := action.describe()["schema"]) is not None:
            _check_schema(action, schema)


def _check_schema(action: Action, schema: dict[str, Any]) -> None:
    require(
        schema.get("additionalProperties", schema.get("unevaluatedProperties", True)) is not True,
        f"{action.name} accepts unknown params, so a caller's typo would be ignored",
    )
    declared = schema.get("properties", {})
    for key in action.log_params:
        require(key in declared, f"{action.name}: log_params names {key!r}, which is not a param")
    for key, rule in declared.items():
        choices = (rule, *rule.get("anyOf", ())) if isinstance(rule, dict) else ()
        branches = [choice for choice in choices if isinstance(choice, dict)]
        if _SECRET_NAME.search(key) and any(branch.get("type") == "string" for branch in branches):
            require(
                any(branch.get("writeOnly") or branch.get("x-secret-if") for branch in branches),
                f"{action.name}: {key!r} would be kept in history; declare it as Secret[str]",
            )


async def check_guards(
    harness: Harness, *, allowed: Iterable[Request] = (), refused: Iterable[Request] = ()
) -> None:
    """Ask the guards about ``(action, params)`` pairs. No handler runs. Raises `AssertionError`.

    All guards pass the ``allowed`` ones, and at least one turns down each of the ``refused``. Every guard
    gives a proper answer each time, also about the actions of plugins that it has never heard of.
    """
    guards = contributions(harness, "guards")
    stranger = Command(id=new_command_id(), action="some_other_action")
    params: object
    for params in (NoParams(), {}):
        for guard in guards:
            await _ask(guard, stranger, params)
    for requests, should_pass in ((allowed, True), (refused, False)):
        for name, given in requests:
            command = Command(id=new_command_id(), action=name, params=dict(given))
            with expecting_success(f"checking the params of {name}"):
                checked = harness._composition.find(name, None).action.check_params(command.params)
            reasons = [reason for guard in guards if (reason := await _ask(guard, command, checked))]
            require(not (should_pass and reasons), f"{name} {given} should pass, but is refused: {reasons}")
            require(should_pass or reasons, f"{name} {given} should be refused, but passes")


async def _ask(guard: Any, command: Command, params: Any) -> str | None:
    who = f"guard {getattr(guard, '__name__', type(guard).__name__)}, asked about {command.action},"
    with expecting_success(who):
        try:
            reason = guard(command, params)
            if inspect.isawaitable(reason):
                reason = await reason
        except PolicyDenied as error:
            reason = error.message
    if reason is None:
        return None
    require(isinstance(reason, str) and reason, f"{who} returned {reason!r}; return None or a reason")
    return str(reason)
