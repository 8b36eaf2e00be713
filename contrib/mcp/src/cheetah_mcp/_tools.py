"""An action as a tool: its schema with ours added, and a call's arguments taken apart again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mcp import types

from cheetah_core import Model, Refused
from cheetah_core.protocol import LEASE_ACTIONS, Target, policy_matches, shorten, validate
from cheetah_core.support import printable
from cheetah_sdk import AgentInfo, Capture, SendOptions

_NAMES_SHOWN = 30
_SUMMARY_CHARS = 300
_SETTLE_MS = 2000
_MERGEABLE = {"type", "title", "description", "properties", "required", "additionalProperties", "$defs"}


class _Addressing(Model):
    """The arguments that every tool may have beside its action's."""

    agent: str
    target: Target | None = None
    screenshot: bool | None = None


def is_named(patterns: Sequence[str], action: str, plugin: str, bridge: object = None) -> bool:
    """Patterns read as in an agent's ``policy.allow``."""
    return any(policy_matches(pattern, action, plugin, bridge) for pattern in patterns)


def allowed_handlers(patterns: Sequence[str], descriptor: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """One name can have a handler for each kind of target, each from its own plugin. The default is first."""
    if descriptor["name"] in LEASE_ACTIONS:  # No tool could carry the lease's token.
        return []
    return [
        handler
        for handler in (descriptor, *descriptor.get("by_target", {}).values())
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
class Tool:
    """One action, on however many ``agents``. Its ``handlers`` are as the first of them describes them."""

    name: str
    action: str
    handlers: Sequence[Mapping[str, Any]]
    agents: list[AgentInfo]
    default_agent: str | None
    may_capture: bool

    @property
    def outline(self) -> object:
        """All that `describe` depends on, and that can change."""
        shown = [(agent.name, agent.online) for agent in self.agents[:_NAMES_SHOWN]]
        return self.name, self.handlers, shown, len(self.agents), self.agents[0].capabilities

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
        )

    def _our_properties(self) -> dict[str, Any]:
        names = name_some([agent.name + ("" if agent.online else " (offline)") for agent in self.agents])
        ours: dict[str, Any] = {"agent": {"type": "string", "description": f"Where to run it: {names}."}}
        if self.default_agent:
            ours["agent"]["default"] = self.default_agent
        kinds = [kind for handler in self.handlers if (kind := handler["metadata"].get("target"))]
        if kinds:
            ours["target"] = {
                "type": "object",
                "description": "What to act on, if not the default.",
                "properties": {kind: {"type": ["integer", "string"]} for kind in kinds},
                "additionalProperties": False,
                "maxProperties": 1,
            }
        providers = self.agents[0].capabilities.get("capture_providers", ())
        if self.may_capture and any(kind in providers for kind in kinds):
            ours["screenshot"] = {
                "type": "boolean",
                "default": self.action == "capture",
                "description": "Also return an image of the page afterwards.",
            }
        return ours

    def describe(self) -> types.Tool:
        schema = {key: value for key, value in self._schema.items() if key not in ("title", "description")}
        if self._is_nested:
            # References start at the root, so the definitions have to stay there.
            definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
            schema = {
                "properties": {"params": {"type": "object", **schema}},
                "required": ["params"] if schema.get("required") else [],
                "additionalProperties": False,
                **definitions,
            }
        read_only = all(handler["metadata"].get("read_only") is True for handler in self.handlers)
        return types.Tool(
            name=self.name,
            title=self.action,
            description=shorten(printable(str(self.handlers[0]["summary"])), _SUMMARY_CHARS),
            input_schema={
                **schema,
                "type": "object",
                "properties": {**self._our_properties(), **schema["properties"]},
                "required": [*([] if self.default_agent else ["agent"]), *schema.get("required", ())],
            },
            annotations=types.ToolAnnotations(read_only_hint=read_only, open_world_hint=True),
        )

    def read(self, arguments: Mapping[str, Any]) -> tuple[str, dict[str, Any], SendOptions]:
        """The agent, params and options of a call. Params are the agent's to check. Raises `Refused`."""
        params = dict(arguments)
        given = {key: params.pop(key) for key in _Addressing.model_fields if key in params}
        ours = validate(_Addressing, {"agent": self.default_agent, **given} if self.default_agent else given)
        if self._is_nested:
            inner = params.pop("params", {})
            if params or not isinstance(inner, dict):
                raise Refused("invalid_request", f"{self.name} takes its params in an object named 'params'")
            params = inner
        capture = None
        if ours.screenshot or (ours.screenshot is None and self.action == "capture"):
            if not self.may_capture:
                raise Refused("not_offered", "screenshots are not offered; they need --allow capture")
            capture = Capture(screenshot=True, settle_strategy="wait_complete", settle_delay_ms=_SETTLE_MS)
        return ours.agent, params, SendOptions(target=ours.target or None, capture=capture, tags=["mcp"])
