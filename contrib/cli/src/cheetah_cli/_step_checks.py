"""Finds what is wrong with a step by the descriptors of a job's agents. It is wrong only if it suits none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from cheetah_core.protocol import schema_branches
from cheetah_core.support import did_you_mean
from cheetah_sdk import AsyncClient

Fault = tuple[str, str]  # A key of the step, and what is wrong there.

_STEPS_OWN = ("name", "timeout", "retries", "retry_delay", "also")
_TYPES = {
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number", "integer"),
    list: ("array",),
    dict: ("object",),
}
_IN_WORDS = {"string": "text in quotes", "array": "a list", "object": "a table", "boolean": "true or false"}


@dataclass
class Offers:
    agents: list[dict[str, Any]]  # The actions of each kind of agent, by name.

    @classmethod
    async def of(cls, client: AsyncClient, on: str) -> Self:
        """Nothing is known if an agent has never connected."""
        samples = {agent.description: agent.name for agent in await client.agents(on)}
        described = [] if None in samples else [await client.agent(name) for name in samples.values()]
        return cls([{action["name"]: action for action in agent.actions or ()} for agent in described])

    def fault(
        self, action: str, params: Mapping[str, Any], target: Mapping[str, Any] | None, also: Sequence[str]
    ) -> Fault | None:
        """Of the next step. After one that restarts the agents, they may offer anything."""
        if not self.agents:
            return None
        known = {name for actions in self.agents for name in actions}
        for key, name in (("action", action), *(("also", name) for name in also)):
            if name not in known:
                return (
                    key,
                    f"none of the agents has the action {name!r}{did_you_mean(name.lower(), known, cutoff=0.4)}",
                )
        descriptors = [actions[action] for actions in self.agents if action in actions]
        kind = next(iter(target or ()), None)
        faults = [_params_fault(params, each.get("by_target", {}).get(kind, each)) for each in descriptors]
        # A descriptor with no traits does not say, but the action that does it has no params.
        if any(each.get("traits", {"restarts": not params}).get("restarts") for each in descriptors):
            self.agents = []
        return faults[0] if all(faults) else None


def _params_fault(params: Mapping[str, Any], descriptor: Mapping[str, Any]) -> Fault | None:
    schema, action = descriptor.get("schema"), descriptor["name"]
    if not isinstance(schema, dict) or descriptor.get("argument_check") == "none":
        return None
    try:
        rules = schema.get("properties", {})
        is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
        for name, value in params.items():
            if name in rules and (why := _value_fault(value, list(schema_branches(rules[name], schema)))):
                return f"params.{name}", why
            if name not in rules and is_closed:
                hint = (
                    "; it belongs beside 'action'"
                    if name in _STEPS_OWN
                    else did_you_mean(name, rules, cutoff=0)
                )
                return f"params.{name}", f"{action} has no such param{hint}"
        missing = [name for name in schema.get("required", ()) if name not in params]
    except (AttributeError, KeyError, TypeError):
        return None  # The agent has the last word on a schema that cannot be followed.
    return ("params", f"{action} needs {missing[0]!r}") if missing else None


def _value_fault(value: Any, branches: list[Mapping[str, Any]]) -> str | None:
    choices = [each for each in branches if not each.keys() & {"anyOf", "oneOf", "allOf", "$ref"}]
    if not choices or not all(isinstance(each.get("type"), str) for each in choices):
        return None
    fitting = [each for each in choices if each["type"] in _TYPES[type(value)]]
    if not fitting:
        wanted = dict.fromkeys(
            _IN_WORDS.get(each["type"], "a number") for each in choices if each["type"] != "null"
        )
        return f"it should be {' or '.join(wanted)}"
    if isinstance(value, list) and all(each.get("items", {}).get("type") == "string" for each in fitting):
        return None if all(isinstance(item, str) for item in value) else "each item should be text in quotes"
    if isinstance(value, str) and "{{" not in value and all("enum" in each for each in fitting):
        allowed = [str(option) for each in fitting for option in each["enum"]]
        return None if value in allowed else f"it cannot be {value!r}{did_you_mean(value, allowed, cutoff=0)}"
    return None
