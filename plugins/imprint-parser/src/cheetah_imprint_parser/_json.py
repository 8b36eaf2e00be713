"""JSON embedded in a page: reading it, finding JSON-LD objects, and following a `path`."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn


@dataclass(frozen=True, slots=True)
class JsonNumber:
    """A number as the page wrote it, so that `1.10` and long identifiers read back unchanged."""

    text: str


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


_DECODER = json.JSONDecoder(
    strict=False, parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=_refuse_constant
)
# Neither bracket of `<![CDATA[` opens the value, nor does a subscript such as `window["state"]`.
_OPENING = re.compile(r"\{|(?<![\w\])!])\[")
_CONTROL = re.compile(r"[\x00-\x1f]")
_SCHEMA_PREFIX = re.compile(r"^https?://schema\.org/")
_INDEX = re.compile(r"[0-9]{1,18}")


def read_json(text: str) -> object:
    """The outer value in `text`. Raises ValueError if there is none."""
    with suppress(ValueError, RecursionError):
        return _DECODER.decode(text)
    opening = _OPENING.search(text)
    if opening is not None:
        with suppress(ValueError, RecursionError):
            return _DECODER.raw_decode(text, opening.start())[0]
        # The decoder lets control characters stand inside strings, but not between tokens.
        with suppress(RecursionError):
            return _DECODER.raw_decode(_CONTROL.sub(" ", text), opening.start())[0]
    raise ValueError("no JSON value")


def read_json_document(text: str) -> object:
    """The value that is the whole of `text`. Raises ValueError, saying where it is not JSON."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deep") from None


def leaves(value: object) -> Iterator[object]:
    """Every value inside `value` that is no object or array."""
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if not isinstance(value, dict | list):
            yield value
        elif id(value) not in seen:
            seen.add(id(value))
            pending.extend(value.values() if isinstance(value, dict) else value)


def type_name(name: str) -> str:
    return _SCHEMA_PREFIX.sub("", name)


def index_by_type(values: list[object]) -> dict[str, list[object]]:
    """JSON-LD objects at the top level, in arrays and under `@graph`, in the order written."""
    index: dict[str, list[object]] = {}
    pending = values[::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending.extend(reversed(value))
        elif isinstance(value, dict):
            for name in {type_name(name) for name in spread([value.get("@type")]) if isinstance(name, str)}:
                index.setdefault(name, []).append(value)
            pending.append(value.get("@graph"))
    return index


def follow(values: Iterable[object], path: tuple[str, ...]) -> Iterator[object]:
    for segment in path:
        values = list(_step(values, segment))
    return spread(values)


def spread(values: Iterable[object]) -> Iterator[object]:
    """Replace each array by its items."""
    for value in values:
        if isinstance(value, list):
            yield from value
        else:
            yield value


def _step(values: Iterable[object], segment: str) -> Iterator[object]:
    index = int(segment) if _INDEX.fullmatch(segment) else None
    pending = list(values)[::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if segment in value:
                yield value[segment]
        elif isinstance(value, list):
            if index is None:
                pending.extend(reversed(value))
            elif index < len(value):
                yield value[index]
