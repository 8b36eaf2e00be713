"""One command's path through the agent: check, lease, journal, run, capture.

`Dispatcher._perform` is that path. Whatever happens on it, the command gets exactly one result,
and the result says truthfully whether the handler began and whether it returned.
"""

import inspect
import logging
import math
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import trio

from .._api.context import ActionContext
from .._api.providers import CaptureProvider
from .._api.returns import as_payload
from .._plugins.composition import Composition, Handler
from .._plugins.config import AgentConfig
from .._policy.actions import denial
from ..protocol import (
    CAPTURE,
    LEASE_ACTIONS,
    QUERIES,
    ActionError,
    Command,
    PolicyDenied,
    TargetId,
    leaves,
    root_cause,
    without_echoes,
)
from .arrivals import Arrival, Arrivals
from .capture import INERT, CaptureStage, Parsers
from .core_actions import CORE, Runtime
from .execution import Execution
from .leases import Place
from .results import Verdict
from .slots import Slots

_WITHOUT_SLOT = QUERIES | LEASE_ACTIONS

log = logging.getLogger("cheetah.agent")


@dataclass
class Attempt:
    execution: Execution
    command: Command
    capture: CaptureStage | None
    arrival: Arrival | None = None
    has_slot: bool = False
    exit_code_key: str | None = None
    has_secret_result: bool = False
    returned: bool = False
    error: ActionError | None = None
    limit_s: float = math.inf


class Dispatcher:
    """Runs commands against one composition, under the owner's policy.

    ``record_start`` returns once it is on disk that a command's handler is about to begin.
    """

    def __init__(self, runtime: Runtime, record_start: Callable[[Execution], Awaitable[None]]) -> None:
        self._runtime = runtime
        self._config: AgentConfig = runtime.config
        self._composition: Composition = runtime.composition
        self._record_start = record_start
        self._parsers = Parsers(self._composition.parser_engines)
        self._arrivals = Arrivals()
        self._slots = Slots(self._config.max_commands)
        runtime.vet = self._vet
        self._threads = trio.CapacityLimiter(self._config.max_commands)

    def admit(self, execution: Execution, command: Command) -> Attempt:
        """Call on arrival. Tasks run in no set order, so this fixes the order of asking for leases."""
        command = self._with_own_target_id(command)
        wanted = None if command.action in QUERIES else command.capture
        attempt = Attempt(execution, command, CaptureStage(command, wanted) if wanted else None)
        kind = _kind(command)
        with suppress(ActionError):
            action = self._composition.find(command.action, kind).action
            if kind := kind or (action.default_target and action.target) or None:
                attempt.arrival = self._arrivals.join(kind, (command.target or {}).get(kind), command.lease)
        return attempt

    def _with_own_target_id(self, command: Command) -> Command:
        """A target "2" is the target 2, unless its provider does have a "2". One target has one lease."""
        for kind, given in (command.target or {}).items():
            if isinstance(given, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", given):
                with suppress(Exception):  # A missing or broken provider is reported when the command runs.
                    if all(each["id"] != given for each in self._composition.targets[kind].state()):
                        return command.model_copy(update={"target": {kind: int(given)}})
        return command

    async def dispatch(self, attempt: Attempt) -> Verdict:
        """Run a command to its verdict. Only the agent's own cancellation comes out as an exception."""
        execution = attempt.execution
        try:
            with execution.scope:
                await self._perform(attempt)
        except Exception as error:
            attempt.error = _explain(attempt.command, error)
            _drop_frames(error)
        finally:
            if attempt.arrival:
                self._arrivals.leave(attempt.arrival)
            if execution.place:
                execution.place.leave()
                execution.place = None
            if attempt.has_slot:
                self._slots.give_back()
        return _judge(attempt)

    async def _perform(self, attempt: Attempt) -> None:
        execution, command, capture = attempt.execution, attempt.command, attempt.capture

        handler = self._composition.find(command.action, _kind(command))
        action = handler.action
        attempt.limit_s = (command.timeout_ms or 0) / 1000 or action.timeout_s or math.inf
        execution.deadline = execution.scope.deadline = trio.current_time() + attempt.limit_s
        attempt.exit_code_key = action.traits.get("exit_code")
        attempt.has_secret_result = "secret_result" in handler.descriptor.get("traits", ())

        params = await self._vet(command)

        if capture:
            await capture.preflight(self._capture_provider(command, handler), self._parsers, execution.blobs)

        await self._take_lease(attempt)

        if not action.read_only:
            await self._record_start(execution)
        await trio.lowlevel.checkpoint_if_cancelled()

        execution.started = True
        execution.offer()
        await self._run_handler(attempt, handler, params)
        if execution.streams:
            await execution.streams.drain()

        if capture and (attempt.returned or (attempt.error and capture.options.on_failure)):
            await trio.lowlevel.checkpoint_if_cancelled()
            if execution.key is not None or attempt.returned:
                await capture.run(execution.target, has_target=execution.key is not None)

    def _capture_provider(self, command: Command, handler: Handler) -> CaptureProvider:
        return self._composition.capture_providers.get(_kind(command) or handler.action.target or "", INERT)

    async def _vet(self, command: Command) -> Any:
        """Check a command's params, then local policy, then the guards. Returns the checked params."""
        handler = self._composition.find(command.action, _kind(command))
        params = handler.action.check_params(command.params)
        if command.action in QUERIES:
            return params
        policy = self._config.policy
        implied = handler.owner.plugin is CORE and self._runtime.implies(command)
        if refusal := self._runtime.denial(handler, implied=implied):
            raise refusal
        for name in command.also:
            further = self._composition.find(name, _kind(command))
            if name not in QUERIES and (refusal := self._runtime.denial(further)):
                raise refusal
        capturing = command.capture and self._capture_provider(command, handler) is not INERT
        if capturing and (refusal := denial(policy, CAPTURE, CORE.name)):
            raise refusal
        for guard, owner in self._composition.guards:
            rule = f"guard of {owner.plugin.name}"
            try:
                reason = guard(command, params)
                if inspect.isawaitable(reason):
                    reason = await reason
            except ActionError:
                raise
            except Exception as error:
                log.exception("command %s: the %s raised", command.id, rule)
                raise PolicyDenied(f"the {rule} raised {type(error).__name__}", rule=rule) from None
            if reason is not None:
                raise PolicyDenied(f"the {rule} refuses: {reason}", rule=rule)
        return params

    async def _take_lease(self, attempt: Attempt) -> None:
        """Wait for the command's target if it has one, and then for a slot."""
        execution, command, arrival = attempt.execution, attempt.command, attempt.arrival
        key = next(iter((command.target or {}).items()), None)
        if arrival:
            await self._wait(attempt, arrival.place)
        if command.lease is not None:
            held = self._runtime.leases.held(command.lease)
            if key != held.key:
                raise ActionError(
                    "invalid_target", f"the lease is on {held.key[0]} {held.key[1]!r}; name that target"
                )
            execution.place = held.line.join(command.id, execution.lose_lease)
        elif arrival:
            key = key or (arrival.kind, await self._composition.targets[arrival.kind].default())
            await self._arrivals.after_aliases(arrival, key[1])
            execution.place = self._runtime.leases.join(key, command.id, execution.lose_lease)
        if arrival:
            self._arrivals.leave(arrival)
        if execution.place:
            await self._wait(attempt, execution.place)
        if command.action not in _WITHOUT_SLOT:
            await self._slots.take()
            attempt.has_slot = True
        if key:
            execution.target = await self._composition.targets[key[0]].resolve(key[1])
            execution.key = key

    async def _wait(self, attempt: Attempt, place: Place) -> None:
        if not place.turn.is_set():
            with self._slots.waiting(attempt.execution):
                await place.wait()

    async def _move_lease(self, execution: Execution, kind: str | None, target_id: TargetId) -> None:
        if kind is None:
            raise TypeError("ctx.lease needs an action that declares its kind of target")
        if execution.key == (kind, target_id):
            return
        if execution.place:
            execution.place.leave()
        execution.key = execution.target = None
        execution.place = self._runtime.leases.join((kind, target_id), execution.id, execution.lose_lease)
        await execution.place.wait()
        execution.target = await self._composition.targets[kind].resolve(target_id)
        execution.key = kind, target_id

    async def _run_handler(self, attempt: Attempt, handler: Handler, params: Any) -> None:
        execution, function = attempt.execution, handler.action.handler
        context = ActionContext(
            attempt.command,
            settings=handler.owner.settings,
            state=handler.owner.state,
            files=self._runtime.files,
            origins=self._runtime.origins,
            execution=execution,
            lease=partial(self._move_lease, execution, handler.action.target),
        )
        try:
            if handler.action._is_async:
                payload = await function(context, params)
            else:
                [payload] = await trio.to_thread.run_sync(
                    lambda: [function(context, params)], limiter=self._threads
                )
                if inspect.isawaitable(payload):  # An async callable that does not look like one.
                    payload = await payload
            if payload is not None or not context._saw_cancel:
                execution.kept = as_payload(payload)
            if not context._saw_cancel:
                handler.action.check_result(payload, execution.kept)
            attempt.returned = not context._saw_cancel
        except trio.Cancelled:
            raise
        except BaseException as error:  # Even SystemExit is only this handler's failure.
            failure = error.split(trio.Cancelled)[1] if isinstance(error, BaseExceptionGroup) else error
            if failure is None:
                raise
            attempt.error = _explain(attempt.command, handler.action.explain(failure))
            _drop_frames(failure)
            if attempt.error.payload is not None:
                execution.kept = as_payload(attempt.error.payload)


def _kind(command: Command) -> str | None:
    return next(iter(command.target or ()), None)


def _explain(command: Command, error: BaseException) -> ActionError:
    cause = root_cause(error)
    if len(leaves(error)) > 1 or not isinstance(cause, ActionError):
        log.error("command %s: %s raised", command.id, command.action, exc_info=error)
    if isinstance(cause, ActionError):
        return cause
    # The exception's own text stays on this machine, since it may quote a secret param.
    return ActionError(
        "handler_error",
        f"{command.action} raised {type(cause).__name__}; the agent's log has the traceback",
    )


def _drop_frames(error: BaseException) -> None:
    """They lead back to the error, so the command's params and result would wait for the garbage collector."""
    left: list[BaseException | None] = [error]
    seen = set()
    while left:
        if (each := left.pop()) is not None and id(each) not in seen:
            seen.add(id(each))
            each.__traceback__ = None
            left += each.__cause__, each.__context__
            left += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def _interruption(attempt: Attempt) -> ActionError:
    failure = "did not finish" if attempt.execution.started else "could not start"
    return attempt.execution.stopped or ActionError(
        "timeout", f"the command {failure} within {attempt.limit_s:g} s"
    )


def _judge(attempt: Attempt) -> Verdict:
    """The fence: a handler that returned is applied, whatever was on its way to stop it."""
    execution, error, payload = attempt.execution, attempt.error, attempt.execution.kept
    if error is None and not attempt.returned:
        error = _interruption(attempt)
    if attempt.capture:
        evidence = attempt.capture.finish(f"not captured: {error or _interruption(attempt)}")
        payload = {**(payload or {}), "_capture": evidence}
        error = error or attempt.capture.required_failure()
    if execution.url_secrets:
        with suppress(RecursionError):  # Sealing says that it is too deep.
            payload = without_echoes(payload, execution.url_secrets)
            if error:
                error.details = without_echoes(error.details, execution.url_secrets)
    exit_code = (execution.kept or {}).get(attempt.exit_code_key) if attempt.exit_code_key else None
    return Verdict(
        execution.id,
        execution.started,
        error,
        payload,
        execution.stopped,
        exit_code=exit_code if type(exit_code) is int else None,
        about_streams=execution.streams.conclude() if execution.streams else {},
        cleared=error is None and (execution.kept or {}).get("secret") is False,
    )
