"""JSON Schemas as generators of clients read them best, and with nothing that would make one fetch a file or a URL."""

import json
from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

_ONE = ("items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else")
_SEVERAL = ("anyOf", "oneOf", "allOf", "prefixItems")
_PLAIN = (
    *("type", "enum", "const", "required", "description", "format", "pattern", "deprecated", "writeOnly"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _is_plain(value: Any) -> bool:
    return not any(isinstance(each, dict | list) for each in (value if isinstance(value, list) else [value]))


def portable(schema: Any, refer: Callable[[str], Schema]) -> Schema:
    """``refer`` gives what a ``$ref`` becomes. Keywords that are unknown or malformed are left out."""
    if not isinstance(schema, dict):
        return {"not": {}} if schema is False else {}
    made = {key: schema[key] for key in _PLAIN if key in schema and _is_plain(schema[key])}
    for key in _ONE:
        if key in schema:
            is_flag = key == "additionalProperties" and isinstance(schema[key], bool)
            made[key] = schema[key] if is_flag else portable(schema[key], refer)
    for key in _SEVERAL:
        if isinstance(schema.get(key), list):
            made[key] = [portable(each, refer) for each in schema[key]]
    if isinstance(schema.get("properties"), dict):
        made["properties"] = {name: portable(each, refer) for name, each in schema["properties"].items()}
    if isinstance(patterns := schema.get("patternProperties"), dict) and patterns:
        values = [portable(each, refer) for each in patterns.values()]
        made["additionalProperties"] = values[0] if len(values) == 1 else {"anyOf": values}
    if made.get("type") == "object" and "properties" not in made:
        made.setdefault("additionalProperties", True)  # Unsaid, it is taken for an object with no keys.
    if schema.get("default") not in (None, [], {}):  # As a keyword, it is taken to make the field required.
        made["description"] = (
            f"{made.get('description', '')} Default: `{json.dumps(schema['default'])}`.".strip()
        )
    return made | refer(schema["$ref"]) if isinstance(schema.get("$ref"), str) else made
