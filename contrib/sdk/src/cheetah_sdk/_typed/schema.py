"""Reading an agent's JSON Schemas, which may hold anything, and naming their keys in Python.

The client and the generator both read through here, so what is typed is what runs.
"""

import keyword
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from cheetah_core.protocol import schema_branches

_COMBINERS = frozenset({"$ref", "anyOf", "oneOf", "allOf"})
_TYPERS = frozenset({"type", "enum", "const", "properties"})


def python_names(keys: Iterable[str], reserved: Collection[str] = ()) -> dict[str, str]:
    """Each key by its name in Python: ``a.b`` is ``a_b``, ``from`` is ``from_`` and ``2fa`` is ``x2fa``.

    Of keys that come to one name, only one that is spelt so gets it. The others get none.
    """
    named = []
    for key in keys:
        name = re.sub(r"[^A-Za-z0-9_]", "_", key)
        name = name if name[:1].isalpha() else f"x{name}"
        named.append((f"{name}_" if keyword.iskeyword(name) or name in reserved else name, key))
    counts = Counter(name for name, _ in named)
    return {name: key for name, key in named if name == key or counts[name] == 1}


def _part(rule: Mapping[str, Any], key: str, kind: type) -> Any:
    return value if isinstance(value := rule.get(key), kind) else kind()


class Schema:
    """A value that fits any of ``rules``. Whatever cannot be followed says nothing."""

    def __init__(self, rules: Iterable[Any], root: Any) -> None:
        self._rules = list(rules)
        self._root = root

    @classmethod
    def of(cls, root: Any) -> "Schema":
        return cls([root], root)

    @cached_property
    def branches(self) -> list[Mapping[str, Any]]:
        with suppress(KeyError, TypeError):
            found = {id(each): each for rule in self._rules for each in schema_branches(rule, self._root)}
            return list(found.values())
        return []

    @cached_property
    def typed(self) -> list[Mapping[str, Any]]:
        """The branches that say what the value is. There are none if it may be anything."""
        typed = [each for each in self.branches if _TYPERS & each.keys()]
        is_loose = any(not (_TYPERS | _COMBINERS) & each.keys() for each in self.branches)
        return [] if is_loose and not (typed and typed[0] is self.branches[0]) else typed

    @cached_property
    def kinds(self) -> list[str]:
        """Its JSON types, apart from those of `constants`."""
        kinds: list[Any] = []
        for each in self.typed:
            if "enum" not in each and "const" not in each:
                kind = each.get("type", "object")
                kinds += kind if isinstance(kind, list) else [kind]
        return list(dict.fromkeys(map(str, kinds)))

    @property
    def constants(self) -> list[Any]:
        return [
            value
            for each in self.typed
            for value in ([each["const"]] if "const" in each else _part(each, "enum", list))
        ]

    @cached_property
    def objects(self) -> list[Mapping[str, Any]]:
        """The branches that name their keys."""
        return [each for each in self.typed if isinstance(each.get("properties"), dict)]

    @cached_property
    def fields(self) -> "dict[str, Schema]":
        rules: dict[str, list[Any]] = {}
        for each in self.objects:
            for key, rule in each["properties"].items():
                rules.setdefault(key, []).append(rule)
        return {key: Schema(found, self._root) for key, found in rules.items()}

    @cached_property
    def required(self) -> list[str]:
        """The fields that every branch needs, in the order of the first."""
        first, *others = [_part(each, "required", list) for each in self.objects] or [[]]
        keys = (key for key in first if isinstance(key, str) and key in self.fields)
        return list(dict.fromkeys(key for key in keys if all(key in other for other in others)))

    @cached_property
    def is_closed(self) -> bool:
        """Whether an object may have no keys but its `fields`."""
        objects = [each for each in self.typed if "object" in str(each.get("type", "object"))]
        return bool(self.objects) and all(
            each.get("additionalProperties") is False and not each.get("patternProperties")
            for each in objects
        )

    @cached_property
    def items(self) -> "Schema":
        """Of an array."""
        rules = []
        for each in self.typed:
            if "array" in str(each.get("type")):
                rules += [*_part(each, "prefixItems", list), *[each.get("items")] * ("items" in each)] or [{}]
        return Schema(rules, self._root)

    @cached_property
    def values(self) -> "Schema":
        """Of an object whose keys are data."""
        rules = []
        for each in self.typed:
            if "object" in str(each.get("type")):
                named = [each.get("additionalProperties"), *_part(each, "patternProperties", dict).values()]
                rules += [rule for rule in named if isinstance(rule, dict)] or [{}]
        return Schema(rules, self._root)

    @property
    def default(self) -> Any:
        return next((each["default"] for each in self.branches if "default" in each), None)

    @property
    def description(self) -> str:
        return next(filter(None, (_part(each, "description", str) for each in self.branches)), "")
