"""What a handler returns: turning it into a payload, and holding it to the action's result model."""

import traceback
import typing
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from ..protocol import ActionError, Model, Payload, Refused, decode, encode, explain


class NoResult(Model):
    """For an action that has nothing to report. Its handler may return None."""


def as_payload(value: Any) -> Payload | None:
    """Raises `ActionError` for what cannot be one."""
    if isinstance(value, BaseModel):
        value = value.model_dump(mode="json")
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise ActionError(
            "invalid_payload", f"the handler returned {type(value).__name__}, not an object or None"
        )
    if "_capture" in value:
        raise ActionError("invalid_payload", "the handler's payload uses the reserved key '_capture'")
    return dict(value)


def choices(annotation: Any) -> tuple[type, ...]:
    """What an annotation allows, if that is models and perhaps None. Otherwise nothing."""
    is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
    found = typing.get_args(annotation) if is_union else (annotation,)
    models = [each for each in found if each is not NoneType]
    return found if models and all(map(_is_model, models)) else ()


def misfit(action: str, why: str, fields: list[str], payload: Payload | None) -> ActionError:
    message = f"{action} ran, but its result is not as declared: {why}"
    return ActionError("invalid_result", message, payload=payload, details={"fields": fields[:20]})


class ResultModel:
    """An action's result model, or a union of them."""

    def __init__(self, action: str, annotation: Any) -> None:
        self._action = action
        self._annotation = annotation
        self._choices = choices(annotation)
        self._adapter = TypeAdapter(annotation)

    def check(self, value: Any, payload: Payload | None) -> None:
        """Raise `ActionError` unless ``value`` fits. An instance was checked when it was made."""
        if type(value) in self._choices:
            return
        try:
            self._adapter.validate_python(payload or {}, by_name=True)
        except ValidationError as error:
            try:  # What counts is what the caller gets: a list for a tuple, text for a date.
                self._adapter.validate_json(encode(payload or {}), by_name=True)
            except ValidationError as as_sent:
                raise self._misfit(as_sent, payload) from None
            except Refused:
                raise self._misfit(error, payload) from None

    def explain(self, error: ValidationError) -> ActionError | None:
        """The failure, if ``error`` came from making the result or a part of it."""
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_code is not BaseModel.__init__.__code__:
            return None
        # Only the constructor's frame has all that it was given. The error has just the faulty values.
        model, given = type(frame.f_locals.get("self")), frame.f_locals.get("data")
        if model in self._choices:
            return self._misfit(error, given)
        return self._misfit(error, None) if model in _models_in(self._annotation, set()) else None

    def _misfit(self, error: ValidationError, given: Payload | None) -> ActionError:
        fields = [".".join(map(str, fault["loc"])) for fault in error.errors()]
        anything = TypeAdapter[Any](
            Any, config=ConfigDict(ser_json_bytes="base64", ser_json_inf_nan="strings")
        )
        try:
            kept = decode(anything.dump_json(given, fallback=str))
        except (ValueError, Refused):
            kept = None
        return misfit(self._action, explain(error), fields, kept)


def _is_model(annotation: Any) -> bool:
    return (
        typing.get_origin(annotation) is None
        and isinstance(annotation, type)
        and issubclass(annotation, BaseModel)
        and annotation is not BaseModel
    )


def _models_in(annotation: Any, seen: set[type]) -> Iterator[type]:
    inner = typing.get_args(annotation)
    if _is_model(annotation) and annotation not in seen:
        seen.add(annotation)
        yield annotation
        inner = tuple(field.annotation for field in annotation.model_fields.values())
    for each in inner:
        yield from _models_in(each, seen)
