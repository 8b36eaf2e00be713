"""Hides secret params, going only by an action's descriptor so that a server can do it too."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

MASK = "********"

# Only in a param named as a URL: in a line of shell, a mask could hide code from whoever approves it.
_URL_KEY = re.compile(r"(\A|_)urls?\Z")
_URL_CREDENTIALS = re.compile(r"\A(\s*[A-Za-z][A-Za-z0-9+.-]{0,30}://)[^/?#\s]*@")

_Schema = Mapping[str, Any]


def mask_params(
    params: Mapping[str, Any], descriptor: Mapping[str, Any] | None, target: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """A copy of ``params`` without the values that are secret or that ``descriptor`` does not declare."""
    if descriptor is not None:
        variant = descriptor.get("by_target", {}).get(next(iter(target or ()), None), descriptor)
        schema = variant.get("schema") or {}
        try:
            masked = _mask_object(params, list(_branches(schema, schema)), schema, closed=True)
        except (AttributeError, KeyError, TypeError, RecursionError):
            pass  # A schema that cannot be followed declares nothing.
        else:
            return masked
    return dict.fromkeys(params, MASK)


def _branches(schema: Any, root: _Schema) -> Iterator[_Schema]:
    """``schema`` and each one that it refers to or combines. A secret mark on any of them counts."""
    if not isinstance(schema, dict):
        return
    yield schema
    if "$ref" in schema:
        referred: Any = root
        for step in schema["$ref"].split("/")[1:]:
            referred = referred[step]
        yield from _branches(referred, root)
    for keyword in ("anyOf", "oneOf", "allOf"):
        for branch in schema.get(keyword, ()):
            yield from _branches(branch, root)


def _mask_object(value: _Schema, schemas: list[_Schema], root: _Schema, *, closed: bool) -> dict[str, Any]:
    others = [
        other
        for schema in schemas
        for other in (schema.get("additionalProperties"), *schema.get("patternProperties", {}).values())
        if isinstance(other, dict)
    ]
    masked = {}
    for key, item in value.items():
        declared = [schema["properties"][key] for schema in schemas if key in schema.get("properties", ())]
        branches = [branch for schema in declared or others for branch in _branches(schema, root)]
        undeclared = closed and not declared and not others
        switched_on = any(value.get(branch.get("x-secret-if", "")) for branch in branches)
        masked[key] = MASK if undeclared or switched_on else _mask(item, branches, root)
        if _URL_KEY.search(key):
            masked[key] = _without_credentials(masked[key])
    return masked


def _without_credentials(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_credentials(item) for item in value]
    return _URL_CREDENTIALS.sub(rf"\1{MASK}@", value) if isinstance(value, str) else value


def _mask(value: Any, schemas: list[_Schema], root: _Schema) -> Any:
    if value is not None and any(schema.get("writeOnly") for schema in schemas):
        return MASK
    types = [schema["type"] for schema in schemas if "type" in schema]
    shape = "object" if isinstance(value, dict) else "array" if isinstance(value, list) else None
    if shape and types and not any(shape in each for each in types):
        return MASK  # Its schema describes something else, so nothing in it is declared.
    if schemas and isinstance(value, dict):
        return _mask_object(value, schemas, root, closed=any("properties" in schema for schema in schemas))
    if schemas and isinstance(value, list):
        items = [
            branch
            for schema in schemas
            for item in (schema.get("items"), *schema.get("prefixItems", ()))
            for branch in _branches(item, root)
        ]
        return [_mask(item, items, root) for item in value]
    return value
