"""The tools as a client lists them, in as much detail as fits in `MAX_CHARS`.

An assistant pays for the listing in every turn. Detail goes by rule, so a third party's action is treated as ours are,
and the guide in the steps tool's description follows the fleet, which a server's instructions cannot.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import Any

from mcp import types

from ._pages import CHANGES, SELECTORS, TAB
from ._results import output_schema, to_text
from ._schemas import Schema, types_of, undescribed
from ._tools import Tool

MAX_CHARS = 17_000
_SHARED_BY = 3
_INSIDE = ("properties", "required", "additionalProperties")
_OWN_TOOLS = 2  # They come first.

Entry = dict[str, Any]


class _Economy(IntEnum):
    """Each includes those before it."""

    NONE = 0
    OPTIONS_ONCE = 1  # An option that several tools share is in the guide, and not in their schemas.
    SHARED_ONCE = 2  # So is the description of any other shared argument.
    SHAPES_ONLY = 3  # Other descriptions are left to the describing tool.
    TYPES_ONLY = 4  # So are an optional object's fields, and which tools take a shared option.
    BARE_TEXTS = 5  # An argument that is plain text does not say so.
    FIRST_CLAUSE = 6  # A summary ends at its first comma.


def own_names(taken: Collection[str]) -> tuple[str, str]:
    """Of the tool that runs steps and the one that describes. An action keeps its name, so these give way."""

    def free(name: str) -> str:
        return free(f"{name}_") if name in taken else name

    return free("run_steps"), free("describe_tool")


def listing(tools: Sequence[Tool]) -> list[types.Tool]:
    if not tools:
        return []
    listed: list[Entry] = []
    for economy in _Economy:
        fuller, listed = listed, _Listing(tools, economy).entries()
        if len(to_text(listed)) < MAX_CHARS:
            break
    if economy >= _Economy.SHAPES_ONLY:
        _spend_the_rest(listed, fuller)
    for tool, entry in zip(tools, listed[_OWN_TOOLS:], strict=True):
        entry["outputSchema"] = output_schema(tool.result)
    return [types.Tool.model_validate(entry) for entry in listed]


def _spend_the_rest(listed: list[Entry], fuller: list[Entry]) -> None:
    """Give actions their fuller entries while there is room, starting with those that lost most."""
    room = MAX_CHARS - len(to_text(listed))
    costs = {at: len(to_text(fuller[at])) - len(to_text(listed[at])) for at in range(_OWN_TOOLS, len(listed))}
    for at in sorted(costs, key=costs.__getitem__, reverse=True):
        if costs[at] < room:
            listed[at], room = fuller[at], room - costs[at]


def _entry(name: str, description: str, schema: Schema, *, is_read_only: bool) -> Entry:
    """Without what is the protocol's default."""
    entry = {"name": name, "description": description, "inputSchema": {k: v for k, v in schema.items() if v}}
    return entry | ({"annotations": {"readOnlyHint": True}} if is_read_only else {})


class _Listing:
    def __init__(self, tools: Sequence[Tool], economy: _Economy) -> None:
        self._tools, self._economy = tools, economy
        self._steps, self._describe = own_names({tool.name for tool in tools})
        self._required = {name for tool in tools for name in tool.arguments["required"]}
        takers: dict[tuple[str, str], list[Tool]] = defaultdict(list)
        for tool in tools:
            for name, schema in tool.arguments["properties"].items():
                takers[name, to_text(schema)].append(tool)
        # By an argument's name and schema. One that some tool requires is too central to leave out of any.
        self._shared = {
            (name, schema): each
            for (name, schema), each in takers.items()
            if len(each) >= _SHARED_BY
            and economy >= (_Economy.SHARED_ONCE if name in self._required else _Economy.OPTIONS_ONCE)
        }

    def entries(self) -> list[Entry]:
        naming = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
        return [
            self._steps_entry(),
            _entry(self._describe, "Explain a tool's arguments", naming, is_read_only=True),
            *map(self._tool_entry, self._tools),
        ]

    def _tool_entry(self, tool: Tool) -> Entry:
        properties = {}
        for name, schema in tool.arguments["properties"].items():
            is_shared = (name, to_text(schema)) in self._shared
            if is_shared and name not in self._required:
                continue
            if is_shared or self._economy >= _Economy.SHAPES_ONLY:
                schema = undescribed(schema)
            if self._economy >= _Economy.TYPES_ONLY:
                schema = _outside(schema, is_required=name in tool.arguments["required"])
            is_bare = self._economy >= _Economy.BARE_TEXTS and schema == {"type": "string"}
            properties[name] = {} if is_bare else schema
        schema = tool.arguments | {"properties": properties}
        summary = tool.summary.partition(", ")[0] if self._economy >= _Economy.FIRST_CLAUSE else tool.summary
        entry = _entry(tool.name, summary, schema, is_read_only=tool.is_read_only)
        return entry | ({} if tool.name == tool.action else {"title": tool.action})

    def _steps_entry(self) -> Entry:
        ours = {name: schema for tool in self._tools for name, schema in tool.our_arguments.items()}
        properties: Schema = {"steps": {"type": "array", "items": {"type": "object"}}}
        properties |= {name: undescribed(ours[name]) for name in ("agent", "target") if name in ours}
        if any(tool.may_snapshot and TAB in tool.kinds for tool in self._tools):
            properties["snapshot"] = {"type": "boolean", "description": CHANGES}
        lines = ['Call tools until one fails. A step is {"TOOL":{ARGUMENTS}}.']
        if any(TAB in t.kinds and "selector" in t.arguments["properties"] for t in self._tools):
            lines.append(SELECTORS)
        if self._shared:
            lines += ["Shared arguments, also outside steps:", *self._guide()]
        schema = {"type": "object", "properties": properties, "required": ["steps"]}
        is_read_only = all(tool.is_read_only for tool in self._tools)
        return _entry(self._steps, "\n".join(lines), schema, is_read_only=is_read_only)

    def _guide(self) -> list[str]:
        """A line for each set of tools, with the arguments that just those share."""
        groups: dict[str, list[str]] = defaultdict(list)
        said: dict[str, str] = {}
        for (name, text), tools in sorted(self._shared.items(), key=lambda item: -len(item[1])):
            schema = json.loads(text)
            kinds = "|".join(map(str, schema.get("enum") or types_of(schema)))
            told = schema.get("description", "")
            if (earlier := said.get(name)) and told.startswith(earlier):
                told = f"As above.{told.removeprefix(earlier)}"
            default = f", default {to_text(schema['default'])}" if "default" in schema else ""
            meaning = f"{name} ({kinds}{default}) {told}".rstrip()
            if self._economy < _Economy.TYPES_ONLY:
                groups[f"{self._name_all(tools)}: "].append(meaning)
            elif name == "target" or (name not in said and (name == "agent" or name not in self._required)):
                groups[""].append(meaning)
            said.setdefault(name, told)
        return [takers + " ".join(meanings) for takers, meanings in groups.items()]

    def _name_all(self, tools: list[Tool]) -> str:
        names = [tool.name for tool in tools]
        others = [tool.name for tool in self._tools if tool.name not in names]
        if len(others) < len(names):
            return f"All but {', '.join(others)}" if others else "All"
        return ", ".join(names)


def _outside(schema: Schema, *, is_required: bool) -> Schema:
    """Without the fields of any object that can be left out."""
    if not is_required:
        return {key: value for key, value in schema.items() if key not in _INSIDE}
    if "properties" not in schema:
        return schema
    needed = schema.get("required", ())
    fields = {name: _outside(each, is_required=name in needed) for name, each in schema["properties"].items()}
    return schema | {"properties": fields}
