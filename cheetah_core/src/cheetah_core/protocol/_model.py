"""The base of every checked shape: messages, settings and params."""

import sys
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ._errors import Refused
from ._names import SHA256
from ._wording import shorten

M = TypeVar("M", bound=BaseModel)

ActionName = Annotated[str, Field(min_length=1, max_length=128, pattern=r"^[A-Za-z0-9_.:-]+$")]
CommandId = Annotated[str, Field(pattern=r"^[0-9a-f]{24}$")]
Sha256 = Annotated[str, Field(pattern=SHA256)]
SafeInteger = Annotated[int, Field(gt=-(2**53), lt=2**53)]  # One that every language's JSON keeps exact.


def whole(value: Any) -> Any:
    """2 for 2.0, which is how languages with one kind of number may write it. Any other value stays."""
    return int(value) if type(value) is float and value.is_integer() and abs(value) <= 2**53 else value


# For an integer that a caller writes. It goes last among the annotations, so that the others bound an int.
WHOLE = BeforeValidator(whole)


def ships_schemas(module: str) -> bool:
    """Whether its package is one of ours that has its actions' schemas ready-made.

    Such a package's models are built on first use, since an agent describes all and uses few.
    """
    return hasattr(sys.modules.get(module.partition(".")[0]), "__ships_schemas__")


class Model(BaseModel):
    """Strict and frozen: a value of the wrong type, or an unknown key, is an error."""

    model_config = ConfigDict(
        strict=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if ships_schemas(cls.__module__):
            cls.model_config["defer_build"] = True

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        if ships_schemas(cls.__module__):  # It must not reach anyone's subclass, or an adapter for it.
            del cls.model_config["defer_build"]


def empty(kind: type[list[Any] | dict[str, Any]], **field: Any) -> Any:
    """A field that is empty by default. Given as a value, that would be deep-copied for each message."""
    # Not `kind` itself: pydantic reads a factory's signature, and a built-in's has to be parsed.
    return Field(default_factory=lambda: kind(), json_schema_extra={"default": kind()}, **field)


class Tolerant(Model):
    """For what another version of Cheetah may have written: a key that this one does not know is ignored."""

    model_config = ConfigDict(extra="ignore")


def validate(model: type[M], value: Any) -> M:
    """Check decoded JSON against ``model``. Raises `Refused` with the code ``invalid_request``."""
    try:
        valid: M = model.__pydantic_validator__.validate_python(value)
        return valid
    except ValidationError as error:
        raise Refused("invalid_request", explain(error)) from None


def explain(error: ValidationError) -> str:
    """The first few faults, by key. Values are left out, since they may be secret."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False)[:3]:
        key = shorten(".".join(map(str, fault["loc"])), 100)
        if fault["type"] == "missing":
            faults.append(f"{key!r} is required")
        elif fault["type"] == "extra_forbidden":
            faults.append(f"unknown key {key!r}")
        else:
            reason = shorten(fault["msg"].removeprefix("Value error, "), 300)
            faults.append(f"{key}: {reason}" if key else reason)
    return "; ".join(faults)
