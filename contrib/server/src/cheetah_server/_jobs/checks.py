"""Finds what is wrong with a step by the descriptors of a job's agents. It is wrong only if it suits none."""

from collections.abc import Mapping, Sequence
from typing import Any

from cheetah_core.protocol import Refused, schema_branches
from cheetah_core.support import did_you_mean

from .._access.policy import descriptor_for
from .._agents.descriptions import Descriptions
from .._protocol1 import traits_of
from .._store import Row
from .request import JobRequest, JobStep

Fault = tuple[str, str]  # A key of the step, and what is wrong there.

_STEPS_OWN = ("name", "timeout", "retries", "retry_delay", "also")
_TYPES = {
    str: ("string",),
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number", "integer"),
    list: ("array",),
    dict: ("object",),
    type(None): ("null",),
}
_IN_WORDS = {"string": "text in quotes", "array": "a list", "object": "a table", "boolean": "true or false"}


async def check_steps(request: JobRequest, members: list[Row], known: Descriptions) -> int:
    """Raises `Refused`. Returns how many were checked: after a step that restarts them, agents may offer anything."""
    samples = {agent["description"]: agent for agent in members if agent["description"]}
    offers = [(await known.of(agent))["actions"] for agent in samples.values()]
    for number, step in enumerate(request.all_steps if offers else ()):
        if fault := _fault(step, offers):
            raise Refused("invalid_request", f"{request.key(number)}.{fault[0]}: {fault[1]}")
        descriptors = (actions[step.action] for actions in offers if step.action in actions)
        if any(traits_of({**each, "action": step.action}).get("restarts") for each in descriptors):
            return number + 1
    return len(request.all_steps) if offers else 0


def _fault(step: JobStep, offers: Sequence[Mapping[str, Any]]) -> Fault | None:
    known = {name for actions in offers for name in actions}
    for key, name in (("action", step.action), *(("also", name) for name in step.also)):
        if name not in known:
            hint = did_you_mean(name.lower(), known, cutoff=0.4)
            return key, f"none of the agents has the action {name!r}{hint}"
    faults = [
        _params_fault(step.params, descriptor_for(actions, step.action, step.target), step.action)
        for actions in offers
        if step.action in actions
    ]
    return faults[0] if all(faults) else None


def _params_fault(params: Mapping[str, Any], descriptor: Mapping[str, Any], action: str) -> Fault | None:
    schema = descriptor.get("schema")
    if not isinstance(schema, dict) or descriptor.get("argument_check") == "none":
        return None
    try:
        rules = schema.get("properties", {})
        is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
        for name, value in params.items():
            if name in rules and (why := _value_fault(value, schema_branches(rules[name], schema))):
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
        return f"it should be {' or '.join(wanted) or 'null'}"
    if isinstance(value, list) and all(each.get("items", {}).get("type") == "string" for each in fitting):
        return None if all(isinstance(item, str) for item in value) else "each item should be text in quotes"
    if isinstance(value, str) and "{{" not in value and all("enum" in each for each in fitting):
        allowed = [str(option) for each in fitting for option in each["enum"]]
        return None if value in allowed else f"it cannot be {value!r}{did_you_mean(value, allowed, cutoff=0)}"
    return None
