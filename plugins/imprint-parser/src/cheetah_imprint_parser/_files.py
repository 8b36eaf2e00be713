"""Reading a definition file: YAML 1.2, of which JSON is a part, restricted to JSON's values.

The value is built from the parser's events, so tags and aliases are refused before they mean anything,
and every key's line is known.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from ._compile import compile_definition
from ._results import Fault, bad_definition, check_definition_size, compact, excerpt, pointer, well_formed

_MAX_NESTING = 100
# Unquoted scalars, by YAML 1.2's core schema: `no` and `2026-08-11` are strings.
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_INTEGER = re.compile(r"(?P<decimal>[-+]?[0-9]{1,300})|0o[0-7]{1,300}|0x[0-9a-fA-F]{1,250}")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")


def read_definition_file(source: bytes) -> dict[str, Any]:
    """The checked definition. Raises Fault, whose message starts with the line where there is one."""
    check_definition_size(len(source))
    reader = _Reader(source)
    try:
        definition: dict[str, Any] = reader.document()
        check_definition_size(len(compact(definition)))
        compile_definition(definition, {})
    except Fault as fault:
        line = reader.lines.get(fault.path)
        raise Fault(
            fault.code, f"line {line}: {fault.message}" if line else fault.message, fault.path
        ) from None
    return definition


def _events(source: bytes) -> Iterator[Any]:
    try:
        yield from YAML(typ="safe", pure=True).parse(source)
    except MarkedYAMLError as error:
        raise bad_definition("", _syntax_problem(error)) from None
    except ReaderError as error:
        raise bad_definition("", _character_problem(source, error)) from None
    except (AssertionError, OverflowError, ValueError):  # These two faults reach us unmarked.
        raise bad_definition("", r"a %YAML version or a \U escape is out of range") from None


def _syntax_problem(error: MarkedYAMLError) -> str:
    mark, context = error.problem_mark, error.context_mark
    problem = f"line {mark.line + 1}, column {mark.column + 1}: {error.problem}"
    return f"{problem} ({error.context} from line {context.line + 1})" if context else problem


def _character_problem(source: bytes, error: ReaderError) -> str:
    if error.encoding == "unicode":
        return f"character {error.position + 1} is U+{error.character:04X}, which YAML does not allow"
    line = source.count(b"\n", 0, error.position) + 1
    return f"line {line}: the file is not valid {error.encoding.upper()}; save it as UTF-8"


class _Reader:
    def __init__(self, source: bytes) -> None:
        self.lines: dict[str, int] = {}
        self._events = _events(source)

    def document(self) -> Any:
        values: list[object] = []
        for event in self._events:
            if isinstance(event, events.DocumentStartEvent):
                value = self._value(next(self._events), "", 0)
                if value is None:  # A stray `---` opens an empty document.
                    continue
                if values:
                    raise bad_definition("", f"line {event.start_mark.line + 1}: a file holds one definition")
                values.append(value)
        if not values:
            raise bad_definition("", "the file holds no definition")
        return values[0]

    def _value(self, event: Any, at: str, nesting: int) -> object:
        if isinstance(event, events.AliasEvent) or event.anchor is not None or event.ctag is not None:
            raise self._refuse(event, at, "YAML tags, anchors and aliases are not allowed; quote text")
        if nesting > _MAX_NESTING:
            raise self._refuse(event, at, f"values are nested more than {_MAX_NESTING} deep")
        if isinstance(event, events.MappingStartEvent):
            return self._mapping(at, nesting + 1)
        if isinstance(event, events.SequenceStartEvent):
            return self._sequence(at, nesting + 1)
        return self._scalar(event, at)

    def _mapping(self, at: str, nesting: int) -> dict[str, object]:
        mapping: dict[str, object] = {}
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            key = self._value(event, at, nesting)
            if not isinstance(key, str):
                raise self._refuse(event, at, f"the key {excerpt(key)} is not a string; put it in quotes")
            key_at = pointer(at, key)
            if key in mapping:
                raise self._refuse(event, key_at, f"duplicate key, first used on line {self.lines[key_at]}")
            self.lines[key_at] = event.start_mark.line + 1
            mapping[key] = self._value(next(self._events), key_at, nesting)
        return mapping

    def _sequence(self, at: str, nesting: int) -> list[object]:
        items: list[object] = []
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            item_at = pointer(at, len(items))
            self.lines[item_at] = event.start_mark.line + 1
            items.append(self._value(event, item_at, nesting))
        return items

    def _scalar(self, event: Any, at: str) -> object:
        text: str = event.value
        if event.style is not None:
            return well_formed(text)  # JSON escapes some characters as two surrogates.
        if text in _WORDS:
            return _WORDS[text]
        if integer := _INTEGER.fullmatch(text):
            return int(text, 10 if integer["decimal"] else 0)
        is_float = _FLOAT.fullmatch(text) is not None
        if _NOT_FINITE.fullmatch(text) or (is_float and not math.isfinite(float(text))):
            raise self._refuse(event, at, f"{excerpt(text)} is not a JSON number")
        return float(text) if is_float else text

    def _refuse(self, event: Any, at: str, problem: str) -> Fault:
        self.lines[at] = event.start_mark.line + 1
        return bad_definition(at, problem)
