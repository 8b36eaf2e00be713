"""Checks of single values in a definition. Each takes the value and its JSON Pointer."""

import difflib
import re
import unicodedata
from collections.abc import Collection
from typing import Any

import re2  # type: ignore[import-untyped]

from ._dates import check_date_format
from ._locales import Conventions, conventions_of
from ._results import bad_definition, excerpt, pointer
from ._rules import Step
from ._selectors import Selector, compile_selector
from ._text import label_key, tidy

_IDENTIFIER = re.compile(r"[A-Za-z0-9._:@-]{1,256}")
_DIRECTIONS = ("next", "prev", "closest", "find")


def mapping(value: object, at: str, keys: Collection[str], expected: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise bad_definition(at, f"expected {expected}, not {_found(value)}")
    for key in value:
        if key not in keys:
            raise bad_definition(pointer(at, key), f"unknown key {excerpt(key)}; {_suggest(key, keys)}")
    return value


def items(value: object, at: str, expected: str) -> list[tuple[object, str]]:
    if not isinstance(value, list) or not value:
        raise bad_definition(at, f"expected a list of one or more {expected}, not {_found(value)}")
    return [(item, pointer(at, index)) for index, item in enumerate(value)]


def string(value: object, at: str) -> str:
    if not isinstance(value, str) or not value:
        hint = "; put it in quotes" if isinstance(value, int | float | list) else ""
        raise bad_definition(at, f"expected a non-empty string, not {_found(value)}{hint}")
    return value


def flag(value: object, at: str) -> bool:
    if not isinstance(value, bool):
        raise bad_definition(at, f"expected true or false, not {excerpt(value)}")
    return value


def choice(value: object, at: str, choices: Collection[str]) -> str:
    text = string(value, at)
    if text not in choices:
        raise bad_definition(at, f"unknown value {excerpt(text)}; {_suggest(text, choices)}")
    return text


def identifier(value: object, at: str) -> None:
    if not _IDENTIFIER.fullmatch(string(value, at)):
        raise bad_definition(at, f"{excerpt(value)} is not 1 to 256 letters, digits or marks from ._-:@")


def locale(value: object, at: str) -> Conventions:
    try:
        return conventions_of(string(value, at))
    except ValueError:
        raise bad_definition(at, f"unknown locale {excerpt(value)}; write one like de-DE") from None


def selector(value: object, at: str) -> Selector:
    try:
        return compile_selector(string(value, at))
    except ValueError:
        raise bad_definition(at, f"{excerpt(value)} is not a supported CSS selector") from None


def caption(value: object, at: str) -> str:
    key = label_key(string(value, at))
    if not key:
        raise bad_definition(at, f"{excerpt(value)} has no text to look for")
    return key


def position(value: float, at: str) -> int:
    if isinstance(value, bool) or value < 0 or value != int(value):
        raise bad_definition(at, f"expected a header's text or a position from 0, not {excerpt(value)}")
    return int(value)


def phrase(value: object, at: str) -> str:
    text = unicodedata.normalize("NFC", tidy(string(value, at)))
    if not text:
        raise bad_definition(at, f"{excerpt(value)} has no text to look for")
    return text


def steps(value: object, at: str) -> tuple[Step, ...]:
    return tuple(_step(item, item_at) for item, item_at in items(value, at, "steps"))


def _step(value: object, at: str) -> Step:
    body = mapping(value, at, _DIRECTIONS, "a step such as {next: dd}")
    if len(body) != 1:
        raise bad_definition(at, f"a step has exactly one of {', '.join(_DIRECTIONS)}")
    [(direction, source)] = body.items()
    step = Step(direction, selector(source, pointer(at, direction)))
    if step.selector.uses_scope and direction != "find":
        raise bad_definition(pointer(at, direction), "of the steps, only find can use :scope")
    return step


def path(value: object, at: str) -> tuple[str, ...]:
    segments = tuple(string(value, at).split("."))
    if "" in segments:
        raise bad_definition(at, f"{excerpt(value)} has an empty part; write a path like offers.0.price")
    return segments


def regex(value: object, at: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(string(value, at), options)
    except re2.error as error:
        reason = excerpt(error.args[0].decode(errors="replace"))
        raise bad_definition(at, f"bad regex, {reason}; RE2 has no backreferences or lookaround") from None


def date_format(value: object, at: str, *, needs_time: bool) -> str:
    text = tidy(string(value, at))
    try:
        check_date_format(text, needs_time)
    except ValueError as error:
        raise bad_definition(at, str(error)) from None
    return text


def _found(value: object) -> str:
    if value is None:
        return "null (in YAML, a value that starts with # needs quotes)"
    return excerpt(value)


def _suggest(word: str, choices: Collection[str]) -> str:
    if nearest := difflib.get_close_matches(word[:40], choices, 1):
        return f"did you mean {nearest[0]!r}?"
    return f"expected one of {', '.join(map(repr, choices))}"
