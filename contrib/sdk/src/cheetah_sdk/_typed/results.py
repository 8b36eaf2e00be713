"""Payloads with attributes. Nothing is checked or copied until it is asked for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from cheetah_core.support import did_you_mean

from .._types import Record
from .schema import Schema, python_names


class Fields:
    """An object in a result. Its fields are attributes, and ``[key]`` reaches one by its name in JSON.

    A field that the agent left out is None, or its default. One that it does not declare raises `AttributeError`.
    """

    _reserved: ClassVar[tuple[str, ...]] = ("to_json",)

    def __init__(self, data: dict[str, Any], schema: Schema | None) -> None:
        self._data = data
        self._schema = schema

    def to_json(self) -> dict[str, Any]:
        """The plain dict that came."""
        return self._data

    def __getitem__(self, key: str) -> Any:
        declared = self._schema.fields.get(key) if self._schema else None
        if key not in self._data and declared:
            return declared.default
        return _wrapped(self._data[key], declared)

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __contains__(self, key: str) -> bool:
        return key in self._data

    def __eq__(self, other: object) -> bool:
        return self._data == (other._data if isinstance(other, Fields) else other)

    def __repr__(self) -> str:
        shown = ", ".join(f"{key}={value!r}" for key, value in self._data.items() if key != "_capture")
        return f"Result({shown})"

    def __dir__(self) -> list[str]:
        return [*self._reserved, *self._names()]

    def _names(self) -> dict[str, str]:
        keys = {**(self._schema.fields if self._schema else {}), **self._data}
        return python_names((key for key in keys if key != "_capture"), self._reserved)

    def _attribute(self, name: str) -> Any:
        if name.startswith("_"):  # As copy and pickle ask, of an instance that has no state yet.
            raise AttributeError(name)
        key = name if name in self._data else self._names().get(name)
        if key is None:
            raise AttributeError(f"the result has no field {name!r}{did_you_mean(name, self._names())}")
        value = vars(self)[name] = self[key]
        return value

    if not TYPE_CHECKING:  # So that a type checker knows only the fields that a subclass declares.
        __getattr__ = _attribute


class Result(Fields):
    """The payload of a command that was applied."""

    _reserved = (*Fields._reserved, "record")

    record: Record
    """All that history keeps of the command, with its evidence."""

    def __init__(self, record: Record, schema: Schema | None) -> None:
        super().__init__(record.payload or {}, schema)
        self.record = record


class AnyResult(Result):
    """A `Result` whose fields a type checker is not told."""

    def __getattr__(self, name: str) -> Any:
        return self._attribute(name)


def _wrapped(value: Any, schema: Schema | None) -> Any:
    """With no schema, every object is taken to have fields. With one, a map or a value of any type stays plain."""
    if not isinstance(value, dict | list) or (schema and not schema.typed):
        return value
    if isinstance(value, list):
        return [_wrapped(item, schema and schema.items) for item in value]
    if schema is None or schema.objects:
        return Fields(value, schema)
    return (
        {key: _wrapped(item, schema.values) for key, item in value.items()} if schema.values.typed else value
    )
