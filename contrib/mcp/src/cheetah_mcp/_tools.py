"""An action as a tool: its schema with ours added, and a call's arguments taken apart again."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cheetah_core import Model, Refused
from cheetah_core.protocol import LEASE_ACTIONS, Target, policy_matches, shorten, validate, variants
from cheetah_core.support import printable
from cheetah_sdk import AgentInfo, Capture, SendOptions

from ._pages import SETTLE_MS, SNAPSHOT, TAB
from ._schemas import Schema, of_params, of_result

_NAMES_SHOWN = 30
_SUMMARY_CHARS = 300
_MERGEABLE = {"type", "title", "description", "properties", "required", "additionalProperties", "$defs"}


class _Addressing(Model):
    """The arguments that every tool may have beside its action's."""

    agent: str
    target: Target | None = None
    screenshot: bool | None = None


class _Looking(Model):
    snapshot: bool = False


class _Reaching(Model):
    also: list[str]


def is_named(patterns: Sequence[str], action: str, plugin: str, bridge: object = None) -> bool:
    """Patterns read as in an agent's ``policy.allow``."""
    return any(policy_matches(pattern, action, plugin, bridge) for pattern in patterns)


def allowed_handlers(patterns: Sequence[str], descriptor: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """One name can have a handler for each kind of target, each from its own plugin. The default is first."""
    if descriptor["name"] in LEASE_ACTIONS:  # No tool could carry the lease's token.
        return []
    return [
        handler
        for handler in variants(descriptor)
        if is_named(
            patterns,
            descriptor["name"],
            str(handler["metadata"].get("plugin")),
            handler["metadata"].get("bridge"),
        )
    ]


def name_some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


@dataclass(frozen=True)
class Call:
    """One command to send, and whether to look at the page after it."""

    tool: "Tool"
    agent: str
    params: dict[str, Any]
    options: SendOptions
    snapshot: bool
    follows: bool = False  # It is a step that names no target of its own.


@dataclass(frozen=True)
class Tool:
    """One action, on however many ``agents``. Its ``handlers`` are as the first of them describes them."""

    name: str
    action: str
    handlers: Sequence[Mapping[str, Any]]
    agents: list[AgentInfo]
    default_agent: str | None
    may_capture: bool
    offered: Collection[str]  # Every action that has a tool.

    @property
    def outline(self) -> object:
        """All that its listing depends on, and that can change."""
        shown = [(agent.name, agent.online) for agent in self.agents[:_NAMES_SHOWN]]
        return self.name, self.handlers, shown, len(self.agents), self.agents[0].capabilities

    @property
    def summary(self) -> str:
        return shorten(printable(str(self.handlers[0]["summary"])), _SUMMARY_CHARS).removesuffix(".")

    @property
    def is_read_only(self) -> bool:
        return all(handler["metadata"].get("read_only") is True for handler in self.handlers)

    @property
    def kinds(self) -> list[str]:
        """Of the targets that it takes."""
        return [kind for handler in self.handlers if (kind := handler["metadata"].get("target"))]

    @property
    def may_snapshot(self) -> bool:
        return SNAPSHOT in self.offered

    @property
    def _effects(self) -> list[str]:
        """The actions whose effect it may turn out to have."""
        return sorted({name for each in self.handlers for name in each.get("traits", {}).get("may_also", ())})

    @property
    def where(self) -> str:
        return name_some([agent.name + ("" if agent.online else " (offline)") for agent in self.agents])

    @property
    def _schema(self) -> dict[str, Any]:
        return self.handlers[0].get("schema") or {}

    @property
    def _is_nested(self) -> bool:
        """Params stand beside our arguments, unless the two could be confused."""
        declared = self._schema.get("properties")
        return (
            not isinstance(declared, dict)
            or not self._schema.keys() <= _MERGEABLE
            or not declared.keys().isdisjoint(_Addressing.model_fields)
            or ("also" in declared and bool(self._effects))
        )

    @property
    def _takes_snapshot(self) -> bool:
        """A param of that name stays the action's."""
        return TAB in self.kinds and (self._is_nested or "snapshot" not in self._schema["properties"])

    @property
    def our_arguments(self) -> dict[str, Schema]:
        ours: dict[str, Schema] = {}
        if not self.default_agent:
            ours["agent"] = {"type": "string", "description": f"Where to run it: {self.where}."}
        if self.kinds:
            forms = " or ".join(f'{{"{kind}":ID}}' for kind in dict.fromkeys(self.kinds))
            ours["target"] = {"type": "object", "description": f"{forms}, if not the default."}
        providers = self.agents[0].capabilities.get("capture_providers", ())
        if self.may_capture and any(kind in providers for kind in self.kinds):
            ours["screenshot"] = {"type": "boolean", "description": "Add an image of the page."}
            if self.action == "capture":
                ours["screenshot"] |= {"default": True, "description": "Return an image of the page."}
        if self.may_snapshot and self._takes_snapshot:
            ours["snapshot"] = {"type": "boolean", "description": "Add what changed on the page."}
        if effects := [name for name in self._effects if name in self.offered]:
            ours["also"] = {"type": "array", "items": {"enum": effects}, "description": "If a denial asks."}
        return ours

    def _with_ours(self, params: Schema) -> Schema:
        params = {key: value for key, value in params.items() if key not in ("title", "description")}
        if self._is_nested:
            # References start at the root, so the definitions have to stay there.
            definitions = {"$defs": params.pop("$defs")} if "$defs" in params else {}
            params = {
                "properties": {"params": params | {"type": "object"}},
                "required": ["params"] if params.get("required") else [],
                **definitions,
            }
        return params | {
            "type": "object",
            "properties": self.our_arguments | params["properties"],
            "required": [*([] if self.default_agent else ["agent"]), *params.get("required", ())],
        }

    @property
    def whole_arguments(self) -> Schema:
        """With the params just as the agent gives them."""
        return self._with_ours(self._schema)

    @cached_property
    def arguments(self) -> Schema:
        return self._with_ours(of_params(self._schema))

    @cached_property
    def result(self) -> Schema:
        """Of its payload, whichever handler answers."""
        each = [of_result(handler.get("result_schema")) for handler in self.handlers]
        distinct = [schema for at, schema in enumerate(each) if schema not in each[:at]]
        return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}

    def read(self, arguments: Mapping[str, Any]) -> Call:
        """Params are the agent's to check. Raises `Refused`."""
        params = dict(arguments)
        given = {key: params.pop(key) for key in _Addressing.model_fields if key in params}
        ours = validate(_Addressing, {"agent": self.default_agent, **given} if self.default_agent else given)
        looks = (
            self._takes_snapshot and validate(_Looking, {"snapshot": params.pop("snapshot", False)}).snapshot
        )
        also = validate(_Reaching, {"also": params.pop("also", [])}).also if self._effects else []
        if self._is_nested:
            inner = params.pop("params", {})
            if params or not isinstance(inner, dict):
                raise Refused("invalid_request", f"{self.name} takes its params in an object named 'params'")
            params = inner
        capture = None
        if ours.screenshot or (ours.screenshot is None and self.action == "capture"):
            if not self.may_capture:
                raise Refused("not_offered", "screenshots are not offered; they need --allow capture")
            capture = Capture(screenshot=True, settle_strategy="wait_complete", settle_delay_ms=SETTLE_MS)
        options = SendOptions(target=ours.target or None, capture=capture, also=also, tags=["mcp"])
        return Call(self, ours.agent, params, options, looks)
