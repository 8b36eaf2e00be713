"""An agent's JSON Schema, rebuilt from the few keywords that every client reads.

What comes out is well formed and has no references, whatever went in. So one plugin's schema can neither spoil the
listing nor have a validator fetch a URL. What cannot be said in those keywords is left open.
"""

from collections.abc import Iterator, Mapping
from typing import Any

Schema = dict[str, Any]

_TYPES = ("array", "boolean", "integer", "null", "number", "object", "string")
_LIMITS = {"minimum": int | float, "maximum": int | float, "format": str, "pattern": str}
_MAX_DEPTH = 12
_MAX_NODES = 1000


def of_result(schema: object) -> Schema:
    return _Rebuilder(schema, is_input=False).rebuild(schema)


def of_params(schema: object) -> Schema:
    """With the defaults that say something, and with limits only where no description speaks for a param."""
    return _Rebuilder(schema, is_input=True).rebuild(schema)


def undescribed(schema: Schema) -> Schema:
    """Of a rebuilt schema, just the shape."""
    shape = {key: value for key, value in schema.items() if key not in ("description", "default")}
    for key in shape.keys() & {"items", "additionalProperties"}:
        shape[key] = undescribed(shape[key])
    if "properties" in shape:
        shape["properties"] = {name: undescribed(each) for name, each in shape["properties"].items()}
    if "anyOf" in shape:
        shape["anyOf"] = [*map(undescribed, shape["anyOf"])]
    return shape


def types_of(schema: Schema) -> list[str]:
    """Of a rebuilt schema. None, if it takes any."""
    if "anyOf" in schema:
        each = [*map(types_of, schema["anyOf"])]
        return [*dict.fromkeys(kind for kinds in each for kind in kinds)] if all(each) else []
    kinds = schema.get("type", [])
    return [kinds] if isinstance(kinds, str) else kinds


class _Rebuilder:
    def __init__(self, root: object, *, is_input: bool) -> None:
        self._root = root
        self._is_input = is_input
        self._nodes_left = _MAX_NODES

    def rebuild(self, node: object, within: tuple[object, ...] = (), *, is_told: bool = False) -> Schema:
        self._nodes_left -= 1
        is_recursive = any(node is outer for outer in within)
        if not isinstance(node, Mapping) or is_recursive or len(within) > _MAX_DEPTH or self._nodes_left < 0:
            return {}
        within, description = (*within, node), node.get("description")
        is_told = is_told or isinstance(description, str)
        schema: Schema = {}
        for base in self._bases(node):
            schema |= self.rebuild(base, within, is_told=is_told)
        if isinstance(options := node.get("anyOf", node.get("oneOf")), list):
            # To give such a param as null is to leave it out.
            if self._is_input and node.get("default", ...) is None:
                options = [each for each in options if each != {"type": "null"}]
            schema |= _one_of([self.rebuild(each, within, is_told=is_told) for each in options])
        schema |= self._shape(node, within, is_told)
        if self._is_input:
            if not is_told:
                schema |= {key: node[key] for key, kind in _LIMITS.items() if isinstance(node.get(key), kind)}
            if node.get("default"):
                schema["default"] = node["default"]
        return schema | ({"description": description} if isinstance(description, str) else {})

    def _bases(self, node: Mapping[str, Any]) -> Iterator[object]:
        if isinstance(reference := node.get("$ref"), str) and reference.startswith("#/"):
            found = self._root
            for key in reference.split("/")[1:]:
                found = found.get(key) if isinstance(found, Mapping) else None
            yield found
        if isinstance(parts := node.get("allOf"), list) and len(parts) == 1:
            yield parts[0]

    def _shape(self, node: Mapping[str, Any], within: tuple[object, ...], is_told: bool) -> Schema:
        shape: Schema = {}
        given = node.get("type")
        if kinds := [kind for kind in _TYPES if kind in (given if isinstance(given, list) else [given])]:
            shape["type"] = kinds[0] if len(kinds) == 1 else kinds
        if isinstance(values := [node["const"]] if "const" in node else node.get("enum"), list) and values:
            shape["enum"] = values
        if isinstance(fields := node.get("properties"), Mapping):
            shape["properties"] = {name: self.rebuild(each, within) for name, each in fields.items()}
        if isinstance(names := node.get("required"), list) and names:
            shape["required"] = [*dict.fromkeys(map(str, names))]
        for key, exceptions in (("items", "prefixItems"), ("additionalProperties", "patternProperties")):
            if exceptions not in node and isinstance(node.get(key), Mapping):
                shape[key] = self.rebuild(node[key], within, is_told=is_told)
        if "array" in kinds:
            shape.setdefault("items", {})  # Some clients refuse an array without.
        return shape


def _one_of(options: list[Schema]) -> Schema:
    """Options of different types, each of whose keywords bear on its own type alone, make one schema."""
    if len(options) < 2:
        return options[0] if options else {}
    kinds = [each.get("type") for each in options]
    is_plain = all(each.keys() <= {"type", "items", "properties", "required"} for each in options)
    if is_plain and all(isinstance(kind, str) for kind in kinds) and len(set(kinds)) == len(kinds):
        return {key: value for each in options for key, value in each.items()} | {"type": kinds}
    return {"anyOf": options}
