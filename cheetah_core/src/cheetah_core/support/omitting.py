"""Result fields that are there only sometimes."""

from typing import Annotated, TypeVar

from pydantic import Field

T = TypeVar("T")


def is_none(value: object) -> bool:
    return value is None


# A result field that is left out of the payload when it is None, where `T | None` gives null.
Omittable = Annotated[T | None, Field(exclude_if=is_none)]
