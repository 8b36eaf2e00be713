"""The base of what callers are told. It is a dataclass, so that a caller need not load pydantic.

Where one crosses a trust boundary it is a field of a `Model`, and pydantic then checks it by `about`.
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field
from functools import partial
from typing import Any, Self


def about(description: str, default: Any = MISSING, **limits: Any) -> Any:
    """A field. ``limits`` are pydantic's, and a ``default`` that can be called makes the value."""
    described = partial(field, metadata={"description": description, **limits})
    return described(default_factory=default) if callable(default) else described(default=default)


@dataclass(frozen=True, kw_only=True)
class Shape:
    # Strict would accept only an instance, and not an object of JSON.
    __pydantic_config__ = {"strict": False, "extra": "ignore"}

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        """From what a server has checked. A key that this version does not know is left out."""
        known = cls.__dataclass_fields__
        return cls(**{key: each for key, each in value.items() if key in known})

    def to_json(self) -> dict[str, Any]:
        """Its fields, as `json.dumps` takes them. What is JSON already, such as a payload, is not copied."""
        return {name: _plain(value) for name, value in vars(self).items()}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict) and isinstance(next(iter(value.values()), None), Shape):
        return {key: each.to_json() for key, each in value.items()}
    return value.to_json() if isinstance(value, Shape) else value
