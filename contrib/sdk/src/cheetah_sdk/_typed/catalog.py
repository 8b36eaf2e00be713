"""What an agent offers, as a caller needs to know it: names, signatures and the shapes of results."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from cheetah_core.protocol import Refused, decode, variants
from cheetah_core.support import did_you_mean

from .schema import Schema, python_names

TAB = "tab_id"
# What the objects that have the actions as methods have of their own, and the types that `tab` is declared with.
RESERVED = ("call", "opened", "parse", "screenshot", "tab", TAB, "using", "Tab", "AsyncTab")
# What an action is about, if it needs no param at all.
_SUBJECTS = ("selector", "url")


@cache
def _our_results() -> Any:
    return decode(Path(__file__).with_name("results.json").read_bytes())


class Signature:
    """One action on one kind of target."""

    def __init__(self, descriptor: Mapping[str, Any]) -> None:
        self.name = str(descriptor["name"])
        self.summary = str(descriptor.get("summary", ""))
        self.params = Schema.of(descriptor.get("schema"))
        self._metadata = descriptor.get("metadata", {})
        self._result_schema = descriptor.get("result_schema")

    @property
    def target(self) -> Any:
        return self._metadata.get("target")

    @cached_property
    def result(self) -> Schema | None:
        """A released agent declares none, but its built-in actions return what today's do, or a part of that."""
        schema = self._result_schema
        if schema is None:
            schema = _our_results().get(f"{self._metadata.get('plugin')} {self.name}")
        return None if schema is None else Schema.of(schema)

    @cached_property
    def keywords(self) -> dict[str, str]:
        return python_names(self.params.fields, ("self",))

    @cached_property
    def positional(self) -> list[str]:
        """The params that may be given without their names."""
        keys = self.params.required or [key for key in _SUBJECTS if key in self.params.fields][:1]
        return keys if set(keys) <= set(self.keywords.values()) else []

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The params for a call. Raises `Refused` for a name that the agent would refuse. Values are left to it."""
        if len(args) > len(self.positional):
            taken = " and ".join(self.positional) or "no param"
            raise Refused("invalid_param", f"{self.name} takes {taken} by position; give the rest by name")
        params = dict(zip(self.positional, args, strict=False))
        for name, value in kwargs.items():
            if (key := self.keywords.get(name, name)) in params:
                raise Refused("invalid_param", f"{self.name}: {key!r} is given twice")
            params[key] = value
        self._check(params, self.params, "")
        return params

    def _check(self, value: Any, schema: Schema, path: str) -> None:
        if isinstance(value, list) and schema.items.objects:
            for item in value:
                self._check(item, schema.items, path)
        if not (isinstance(value, dict) and schema.objects):
            return
        for key, item in value.items():
            if key in schema.fields:
                self._check(item, schema.fields[key], f"{path}{key}.")
            elif schema.is_closed:
                hint = did_you_mean(str(key), schema.fields)
                raise Refused("invalid_param", f"{self.name} has no param {path + str(key)!r}{hint}")
        for key in () if path else schema.required:
            if key not in value:
                raise Refused("missing_param", f"{self.name}: {key!r} is required")


class Catalog:
    """One description's actions. Agents that describe themselves alike share one."""

    def __init__(self, descriptors: Iterable[Mapping[str, Any]], description: str | None = None) -> None:
        self.description = description or ""
        self._variants = {
            str(first["name"]): [Signature(each) for each in variants(first)] for first in descriptors
        }
        self.methods = python_names(sorted(self._variants), RESERVED)

    def variant(self, action: str, kind: str | None) -> Signature | None:
        """The handler that the agent would choose for a kind of target, if it has one."""
        variants = self._variants.get(action, ())
        return next((each for each in variants if kind is None or each.target in (kind, None)), None)

    def find(self, agent: str, name: str, kind: str | None) -> Signature:
        """By an action's own name, or its method's. Raises `Refused`."""
        if not self._variants:  # It has never connected, and a command may be queued for it all the same.
            return Signature({"name": name})
        action = name if name in self._variants else self.methods.get(name)
        if action is None:
            raise Refused(
                "unknown_action", f"{agent} has no action {name!r}{did_you_mean(name, self.methods)}"
            )
        if signature := self.variant(action, kind):
            return signature
        raise Refused("invalid_target", f"{action} takes no {kind} target")
