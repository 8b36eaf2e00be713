"""Declaring an action: its handler, its params, its result and the descriptor derived from them."""

import inspect
import re
import typing
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import BaseModel, TypeAdapter, ValidationError

from ..protocol import (
    ActionError,
    ConfigError,
    Descriptor,
    Model,
    Payload,
    Refused,
    Traits,
    decode,
    encode,
    explain,
    root_cause,
    shorten,
    whole,
)
from ..support import did_you_mean
from .returns import ResultModel, choices, misfit
from .schemas import has_secret, params_schema, result_schema

DEFAULT_TIMEOUT_S = 300.0

_DESCRIPTOR = TypeAdapter(Descriptor)


class Params(Model):
    """The base of an action's params. The advertised schema is derived from the subclass.

    ``error_codes`` gives a param its own code in place of ``invalid_param``, and a validator may
    raise `ActionError`.
    """

    error_codes: ClassVar[Mapping[str, str]] = {}


@dataclass(frozen=True, kw_only=True, eq=False)
class Action:
    """A capability and its handler. `action` builds one from a function, and describes the fields."""

    name: str  # What commands call it.
    handler: Callable[..., Any]  # Called with ``(ctx, params)``.
    summary: str  # One line for callers.
    params: type[BaseModel] | Mapping[str, Any] | None  # A model, a JSON Schema, or None for no check.
    result: Any = None  # A model, a union of them, a JSON Schema, or None for no check.
    read_only: bool = False  # It changes nothing.
    target: str | None = None  # The one kind of target that it accepts.
    default_target: bool = False  # With no target named, it leases the kind's default one.
    timeout_s: float | None = DEFAULT_TIMEOUT_S  # For a command that sets no limit.
    log_params: Sequence[str] = ()  # Those to show in the agent's log.
    recover: Callable[[str], Awaitable[None]] | None = None  # Ends what a crash left running.
    metadata: Mapping[str, Any] = field(default_factory=dict)  # Advertised as it is.
    traits: Traits = field(default_factory=Traits)  # What servers and tools should make of it.

    def describe(self) -> Descriptor:
        """The descriptor, as a copy. Raises if the declaration is unsound, which stops startup."""
        if not re.fullmatch(r"[A-Za-z0-9_.:-]{1,128}", self.name):
            raise ConfigError(
                f"action name {self.name!r} must be 1-128 letters, digits, '_', '.', ':' or '-'"
            )
        schema: dict[str, Any] | None
        if self.params is None:
            check, schema = "none", None
        elif isinstance(self.params, Mapping):
            self._validator.check_schema(dict(self.params))
            check, schema = "schema", decode(encode(dict(self.params)))
        else:
            check, schema = "model", params_schema(self.params)
        metadata = {
            **self.metadata,
            "read_only": self.read_only,
            "target": self.target,
            "timeout_ms": None if self.timeout_s is None else round(self.timeout_s * 1000),
        }
        descriptor = {
            "name": self.name,
            "summary": self.summary,
            "argument_check": check,
            "schema": schema,
            "metadata": decode(encode(metadata)),
            "traits": self.traits,
            **self._describe_result(),
        }
        try:
            return _DESCRIPTOR.validate_python(descriptor, extra="forbid")
        except ValidationError as error:
            raise ConfigError(explain(error)) from None

    def check_params(self, params: dict[str, Any]) -> Any:
        """What the handler is given for ``params``. Raises `ActionError`, quoting no value."""
        if self.params is None:
            return params
        if isinstance(self.params, Mapping):
            if fault := next(self._validator.iter_errors(params), None):
                raise self._schema_error(fault)
            return params
        try:
            # As JSON, so that the model accepts what its schema does: lists for tuples, text for dates.
            return self.params.model_validate_json(encode(params), strict=True)
        except ValidationError as error:
            if (meant := _as_meant(params, error)) is not None:
                return self.check_params(meant)
            raise self._model_error(self.params, error) from None

    def check_result(self, value: Any, payload: Payload | None) -> None:
        """Raise `ActionError`, which keeps ``payload``, unless what the handler returned is as declared."""
        if self._result_model:
            self._result_model.check(value, payload)
        elif self.result is not None:
            try:
                sent = decode(encode(payload or {}))
            except Refused:
                return  # Sealing says what JSON cannot hold.
            if fault := next(self._result_validator.iter_errors(sent), None):
                key = ".".join(map(str, fault.absolute_path))
                raise misfit(self.name, _broken_rule(fault, "it"), [key] if key else [], payload)

    def explain(self, error: BaseException) -> BaseException:
        """``error``, or what it amounts to if the handler raised it by making a result that does not fit."""
        cause = root_cause(error)
        if self._result_model and isinstance(cause, ValidationError):
            return self._result_model.explain(cause) or error
        return error

    @cached_property
    def _is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.handler)

    @cached_property
    def _result_model(self) -> ResultModel | None:
        return ResultModel(self.name, self.result) if choices(self.result) else None

    @cached_property
    def _validator(self) -> Any:
        return schema_validator(self.params)

    @cached_property
    def _result_validator(self) -> Any:
        return schema_validator(self.result)

    def _describe_result(self) -> dict[str, Any]:
        """Its schema, and the traits, which say whether that has a secret."""
        if self.result is None:
            return {}
        if isinstance(self.result, Mapping):
            self._result_validator.check_schema(dict(self.result))
            schema = encode(dict(self.result))
        elif choices(self.result):
            schema = result_schema(self.result)
        else:
            raise ConfigError("its result must be a Model, a union of them, or a JSON Schema")
        traits = {**self.traits, "secret_result": True} if has_secret(schema) else self.traits
        return {"result_schema": decode(schema), "traits": traits}

    def _schema_error(self, fault: Any) -> ActionError:
        code = "missing_param" if fault.validator == "required" else "invalid_param"
        return ActionError(code, f"{self.name}: {_broken_rule(fault, 'params')}")

    def _model_error(self, model: type[BaseModel], error: ValidationError) -> ActionError:
        faults = [(str(next(iter(fault["loc"]), "")), fault["type"]) for fault in error.errors()]
        own_codes = model.error_codes if issubclass(model, Params) else {}
        codes = [own_codes[key] for key, kind in faults if key in own_codes and kind != "missing"]
        codes += ["missing_param" for _, kind in faults if kind == "missing"]
        hints = [
            did_you_mean(key, model.model_fields) for key, _ in faults[:3] if key not in model.model_fields
        ]
        message = f"{self.name}: {explain(error)}{next(iter(hints), '')}"
        return ActionError(next(iter(codes), "invalid_param"), message)


def action(
    *,
    summary: str,
    name: str | None = None,
    read_only: bool = False,
    target: str | None = None,
    default_target: bool = False,
    timeout_s: float | None = DEFAULT_TIMEOUT_S,
    schema: Mapping[str, Any] | Literal[False] | None = None,
    result: Any = None,
    log_params: Sequence[str] = (),
    recover: Callable[[str], Awaitable[None]] | None = None,
    metadata: Mapping[str, Any] | None = None,
    traits: Traits | None = None,
) -> Callable[[Callable[..., Any]], Action]:
    """Turn ``handler(ctx, params)`` into an `Action`, named after the function unless ``name`` is given.

    ``params`` is annotated with a `Params` subclass. Otherwise ``schema`` is a JSON Schema, or False for
    no check at all, and the handler gets a dict. A plain ``def`` handler runs in a thread.

    A return annotation that is a `Model`, or a union of them, declares the result. The handler may return an
    instance, or a mapping, which is checked against the model and sent as it is.

    :param result: The result's model or JSON Schema, in place of the return annotation.
    :param read_only: It changes nothing, so its start need not be journalled.
    :param target: The one kind of target that it accepts, such as ``flow_id``. None accepts any.
    :param default_target: A command that names no target runs on, and leases, the kind's default one.
    :param timeout_s: The limit for a command that sets none. None means no limit.
    :param log_params: Params to show in the agent's log line for the command.
    :param recover: Called after a crash with an interrupted command's id, to end what it left running.
    :param metadata: Advertised to callers as it is, so nothing sensitive belongs here.
    :param traits: What servers and tools should make of its params and payload, such as which is the exit code.
    """

    def declare(handler: Callable[..., Any]) -> Action:
        try:
            hints = typing.get_type_hints(handler)
        except (NameError, TypeError):
            if schema is None:
                raise
            hints = {}  # With a schema, a handler needs no annotations that can be evaluated.
        annotated = hints["return"] if choices(hints.get("return")) else None
        return Action(
            name=name or handler.__name__,
            handler=handler,
            summary=summary,
            params=_params_model(handler, hints) if schema is None else None if schema is False else schema,
            result=annotated if result is None else result,
            read_only=read_only,
            target=target,
            default_target=default_target,
            timeout_s=timeout_s,
            log_params=log_params,
            recover=recover,
            metadata=metadata or {},
            traits=traits or {},
        )

    return declare


def _as_meant(params: dict[str, Any], error: ValidationError) -> dict[str, Any] | None:
    """``params`` with 2 for each 2.0 where an integer is wanted. None if there is none."""
    meant: dict[str, Any] = decode(encode(params))
    changed = False
    for fault in error.errors():
        holder: Any = None
        value: Any = meant
        key: int | str = ""
        for step in fault["loc"] if fault["type"] == "int_type" else ():
            # A location also names the branches of unions, which lead nowhere in the data.
            if (
                isinstance(step, int)
                if isinstance(value, list)
                else isinstance(value, dict) and step in value
            ):
                holder, key, value = value, step, value[step]
        if (number := whole(value)) is not value:
            holder[key], changed = number, True
    return meant if changed else None


def schema_validator(schema: Any) -> Any:
    import jsonschema
    import referencing

    dialect = jsonschema.validators.validator_for(dict(schema), default=jsonschema.Draft202012Validator)
    # An empty registry: no $ref is ever fetched.
    return dialect(dict(schema), registry=referencing.Registry())


def _broken_rule(fault: Any, whole_name: str) -> str:
    if fault.validator in ("required", "additionalProperties"):  # These messages quote keys only.
        return shorten(fault.message, 300)
    key = ".".join(map(str, fault.absolute_path)) or whole_name
    return f"{key} does not meet " + shorten(f"{fault.validator}: {fault.validator_value!r}", 300)


def _params_model(handler: Callable[..., Any], hints: Mapping[str, Any]) -> type[BaseModel]:
    names = list(inspect.signature(handler).parameters)
    model = hints.get(names[1]) if len(names) == 2 else None
    if not (isinstance(model, type) and issubclass(model, BaseModel)):
        raise ConfigError(
            f"handler {handler.__name__!r} must take (ctx, params), with params annotated as a Params "
            "subclass; or give @action a schema"
        )
    return model


class NoParams(Params):
    """For an action that takes none."""
