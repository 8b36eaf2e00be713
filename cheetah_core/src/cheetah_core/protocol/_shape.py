"""The base of what callers are told. It is a dataclass, so that a caller need not load pydantic.

Where one crosses a trust boundary it is a field of a `Model`, and pydantic then checks it by `about`.
"""

from collections.abc import Mapping
from dataclasses import MISSING, Field, dataclass, field
from functools import partial
from typing import Any, ClassVar, Self, dataclass_transform


def about(description: str, *, default: Any = MISSING, **limits: Any) -> Any:
    """A field. ``limits`` are pydantic's, and a ``default`` that can be called makes the value."""
    described = partial(field, metadata={"description": description, **limits})
    return described(default_factory=default) if callable(default) else described(default=default)


@dataclass_transform(kw_only_default=True, field_specifiers=(about,))
class Shape:
    """A subclass is a dataclass. What dataclasses would compile for each is here once, which speeds a start."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    # Strict would accept only an instance, and not an object of JSON.
    __pydantic_config__ = {"strict": False, "extra": "ignore"}

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True, repr=False, eq=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in vars(self).items())})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        """From what a server has checked. A key that this version does not know is left out."""
        known = cls.__dataclass_fields__
        return cls(
            **(value if value.keys() <= known.keys() else {key: value[key] for key in value if key in known})
        )

    def to_json(self) -> dict[str, Any]:
        """Its fields, as `json.dumps` takes them. What is JSON already, such as a payload, is not copied."""
        return {name: _plain(value) for name, value in vars(self).items()}


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(each) for each in value]
    if isinstance(value, dict) and isinstance(next(iter(value.values()), None), Shape):
        return {key: each.to_json() for key, each in value.items()}
    return value.to_json() if isinstance(value, Shape) else value
