"""Reading the JSON Schemas in descriptors and settings."""

from collections.abc import Mapping
from typing import Any


def schema_branches(schema: Any, root: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """``schema`` and each one that it refers to or combines, once each.

    Raises `KeyError` or `TypeError` at a ``$ref`` that is not a plain path of keys from ``root``.
    """
    found, seen = [schema], {}
    for each in found:
        if not isinstance(each, dict) or id(each) in seen:
            continue
        seen[id(each)] = each
        if "$ref" in each:
            referred: Any = {"#": root}
            for step in str(each["$ref"]).split("/"):
                referred = referred[step]
            found.append(referred)
        for keyword in ("anyOf", "oneOf", "allOf"):
            if keyword in each:
                found += each[keyword]
    return [*seen.values()]
