"""The base of every checked shape: messages, settings and params."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from ._errors import Refused
from ._text import explain

M = TypeVar("M", bound=BaseModel)


class Model(BaseModel):
    """Strict and frozen: a value of the wrong type, or an unknown key, is an error."""

    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )


def validate(model: type[M], value: Any) -> M:
    """Check decoded JSON against ``model``. Raises `Refused` with the code ``invalid_request``."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise Refused("invalid_request", explain(error)) from None
