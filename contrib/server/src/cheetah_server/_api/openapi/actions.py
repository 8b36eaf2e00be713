"""The server's document, narrowed to one agent: a request and a record for each action that it describes."""

import copy
import itertools
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from cheetah_core.protocol import TRANSITIONS

from .schemas import Schema, portable, ref

_ANY_OBJECT = {"type": "object", "additionalProperties": True}
_NOT_APPLIED = sorted(set(itertools.chain(TRANSITIONS, *TRANSITIONS.values())) - {"applied"})


def _pointed_at(root: Any, target: str) -> Any:
    """None unless it is a pointer to something inside ``root``."""
    if not re.match(r"#(/|\Z)", target):
        return None
    for step in unquote(target).split("/")[1:]:
        parts = {str(at): each for at, each in enumerate(root)} if isinstance(root, list) else root
        root = parts.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(parts, dict) else None
    return root


class _Components:
    def __init__(self, schemas: dict[str, Schema]) -> None:
        self._schemas = schemas
        self._repeats = itertools.count(2)

    def add(self, wanted: str, schema: Schema) -> Schema:
        """Returns a reference to it."""
        name = stem = re.sub(r"[^A-Za-z0-9._-]", "_", wanted)[:256]
        while name in self._schemas:
            name = f"{stem}-{next(self._repeats)}"
        self._schemas[name] = schema
        return ref(name)

    def adopt(self, name: str, root: Any) -> Schema:
        """Add an agent's schema. Each part that it refers to becomes a component, and any other reference is void."""
        known: dict[int, Schema] = {}
        due: list[tuple[Any, Schema]] = []

        def component(wanted: str, part: Any) -> Schema:
            if id(part) not in known:
                made: Schema = {}
                due.append((part, made))
                known[id(part)] = self.add(wanted, made)
            return known[id(part)]

        def refer(target: str) -> Schema:
            part = _pointed_at(root, target)
            return component(f"{name}.{target.rpartition('/')[2]}", part) if isinstance(part, dict) else {}

        reference = component(name, root if isinstance(root, dict) else _ANY_OBJECT)
        for part, made in due:
            made.update(portable(part, refer))
        return reference

    def either(self, action: Schema, key: str, suffix: str) -> Schema:
        """Its schema, or any of its variants'."""
        variants = {action["name"]: action}
        variants |= {f"{action['name']}.{kind}": each for kind, each in action.get("by_target", {}).items()}
        choices = [self.adopt(f"{name}.{suffix}", each.get(key)) for name, each in variants.items()]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}


def _without(schema: Schema, *keys: str) -> Schema:
    return {
        "type": "object",
        "description": "What is the same for every action.",
        "properties": {key: each for key, each in schema["properties"].items() if key not in keys},
        "required": [key for key in schema["required"] if key not in keys],
    }


def _joined(common: Schema, properties: dict[str, Schema], required: Iterable[str]) -> Schema:
    return {"allOf": [common, {"type": "object", "properties": properties, "required": list(required)}]}


def for_agent(document: Schema, agent: str, actions: Iterable[Schema]) -> Schema:
    document = copy.deepcopy(document)
    schemas, paths = document["components"]["schemas"], document["paths"]
    components = _Components(schemas)
    any_request = components.add("AnyRequest", _without(schemas["CommandRequest"], "action", "params"))
    any_record = components.add("AnyRecord", _without(schemas["Record"], "action", "status", "payload"))
    unapplied = {key: schemas["Record"]["properties"][key] for key in ("action", "payload")}
    unapplied["status"] = {"type": "string", "enum": _NOT_APPLIED}
    requests, records = [], [components.add("UnappliedRecord", _joined(any_record, unapplied, unapplied))]
    for action in actions:
        name, named = action["name"], {"type": "string", "const": action["name"]}
        asked = {"action": named, "params": components.either(action, "schema", "Params")}
        needs_params = isinstance(action.get("schema"), dict) and action["schema"].get("required")
        request = _joined(any_request, asked, asked if needs_params else ["action"])
        requests.append(components.add(f"{name}.Request", {**request, "description": action["summary"]}))
        payload = {"anyOf": [components.either(action, "result_schema", "Result"), {"type": "null"}]}
        applied = {"action": named, "status": {"type": "string", "const": "applied"}, "payload": payload}
        records.append(components.add(f"{name}.Record", _joined(any_record, applied, applied)))
    if requests:
        sent = paths["/v1/commands"]["post"]["requestBody"]
        answered = paths["/v1/history/{id}"]["get"]["responses"]["200"]
        sent["content"]["application/json"]["schema"] = {"oneOf": requests}
        answered["content"]["application/json"]["schema"] = {"oneOf": records}
    document["info"]["description"] += (
        f" Commands and records are typed for the actions of {agent}, as their own caller sees them."
    )
    return document
