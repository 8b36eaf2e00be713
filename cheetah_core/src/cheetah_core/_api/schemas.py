"""What a descriptor says of params and results: the marks that a field can carry, and the JSON Schemas."""

import sys
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, GetJsonSchemaHandler, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from ..protocol import decode, encode, ships_schemas
from ..support.omitting import is_none

T = TypeVar("T")

# Making a schema takes 2 ms, and builds its model. So a package of ours that sets `__ships_schemas__` has its actions'
# in this file, which `nox -s docs` writes and a test compares with the models.
SHIPPED = "cheetah_schemas.tsv"

# Not `writeOnly`, which tells the readers of a schema that no response has the field.
_PRIVATE = "x-private"


class _Secrecy:
    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {**handler(schema), "writeOnly" if handler.mode == "validation" else _PRIVATE: True}


# A param's handler, a result's caller and a setting's plugin get the plain value. History and logs show a mask.
Secret = Annotated[T, _Secrecy()]


class _Tolerant(GenerateJsonSchema):
    """Says nothing of a type that JSON cannot hold."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


class _Settings(_Tolerant):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}


class _AsSent(_Tolerant):
    """Describes what `model_dump` makes. Objects stay open: to `_capture`, and to a later version's fields."""

    def model_schema(self, schema: Any) -> dict[str, Any]:
        outer, self.by_alias = self.by_alias, schema["cls"].model_config.get("serialize_by_alias", False)
        described = super().model_schema(schema)
        self.by_alias = outer
        if described.get("additionalProperties") is False:
            del described["additionalProperties"]
        return described

    def model_field_schema(self, schema: Any) -> dict[str, Any]:
        described = super().model_field_schema(schema)
        if schema.get("serialization_exclude_if") is is_none and "anyOf" in described:
            choices = [choice for choice in described.pop("anyOf") if choice != {"type": "null"}]
            described |= choices[0] if len(choices) == 1 else {"anyOf": choices}
        if schema.get("serialization_exclude_if") in (None, is_none):
            described.pop("default", None)  # It says something only if it stands for a missing field.
        return described

    def field_is_required(self, field: Any, total: bool) -> bool:
        if field["type"] == "typed-dict-field":
            return super().field_is_required(field, total)
        return field.get("serialization_exclude_if") is None

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def make_schema(shape: Any, *, is_result: bool) -> bytes:
    if is_result:
        return encode(TypeAdapter(shape).json_schema(mode="serialization", schema_generator=_AsSent))
    return encode(shape.model_json_schema())


def shipped_as(shape: Any, *, is_result: bool) -> tuple[str, str]:
    """The package that may ship a schema, and the schema's name there."""
    names = [f"{model.__module__}.{model.__qualname__}" for model in get_args(shape) or (shape,)]
    return names[0].partition(".")[0], f"{'result' if is_result else 'params'} {' | '.join(names)}"


@cache
def _shipped(package: str) -> dict[bytes, bytes]:
    if not ships_schemas(package):
        return {}
    lines = Path(sys.modules[package].__path__[0], SHIPPED).read_bytes().splitlines()
    return dict(line.partition(b"\t")[::2] for line in lines)


@lru_cache(maxsize=256)
def _encoded(shape: Any, *, is_result: bool) -> bytes:
    """Many actions share a model. Its schema is made once, and waits as text, which is small."""
    package, name = shipped_as(shape, is_result=is_result)
    return _shipped(package).get(name.encode()) or make_schema(shape, is_result=is_result)


def params_schema(model: type[BaseModel]) -> Any:
    return decode(_encoded(model, is_result=False))


def settings_schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema(schema_generator=_Settings)


def result_schema(shape: Any) -> bytes:
    """For a model, or a union of them."""
    return _encoded(shape, is_result=True)


def has_secret(schema: bytes) -> bool:
    """Whether any part of a result is marked, as a model marks it or as a raw schema of params does."""
    return any(f'"{mark}":true'.encode() in schema for mark in (_PRIVATE, "writeOnly"))
