"""The base of every checked shape: messages, settings and params."""

from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from ._errors import Refused
from ._wording import explain

M = TypeVar("M", bound=BaseModel)


def whole(value: Any) -> Any:
    """2 for 2.0, which is how languages with one kind of number may write it. Any other value stays."""
    return int(value) if type(value) is float and value.is_integer() and abs(value) <= 2**53 else value


# For an integer that a caller writes. It goes last among the annotations, so that the others bound an int.
WHOLE = BeforeValidator(whole)


class Model(BaseModel):
    """Strict and frozen: a value of the wrong type, or an unknown key, is an error."""

    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )


class Tolerant(Model):
    """For what another version of Cheetah may have written: a key that this one does not know is ignored."""

    model_config = ConfigDict(extra="ignore")


def validate(model: type[M], value: Any) -> M:
    """Check decoded JSON against ``model``. Raises `Refused` with the code ``invalid_request``."""
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise Refused("invalid_request", explain(error)) from None
