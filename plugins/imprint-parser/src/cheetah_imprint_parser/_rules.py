"""A compiled definition. Everything in it has been checked, so running it raises no definition error."""

from dataclasses import dataclass
from typing import Any

from ._locales import Conventions
from ._selectors import Selector


@dataclass(frozen=True, slots=True)
class Step:
    direction: str  # next, prev, closest or find
    selector: Selector


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    source: str | None  # With none, the candidate is the scope.
    selector: Selector | None  # For css, json and table.
    name: str  # For label, column, jsonld and microdata, in the form that is compared.
    position: int | None  # For a column that has no name.
    header: bool
    in_json: bool  # Whether the scope is JSON or microdata.
    contains: str | None
    steps: tuple[Step, ...]
    path: tuple[str, ...]
    fields: "tuple[Field, ...] | None"
    attr: str | None
    html: bool
    own_text: bool
    hidden: bool
    regex: Any  # Compiled by RE2, which ships no types.
    type: str
    decimal: str | None
    format: str | None
    many: bool


@dataclass(frozen=True, slots=True)
class FirstOf:
    alternatives: "tuple[Rule | FirstOf, ...]"
    many: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Field:
    name: str
    segment: str  # The name as a step of a JSON Pointer, slash included.
    rule: Rule | FirstOf
    required: bool
    has_default: bool
    default: object
    default_size_bytes: int


@dataclass(frozen=True, slots=True)
class Program:
    fields: tuple[Field, ...]
    allow_empty: bool
    locale: Conventions | None
    reads_json: bool
