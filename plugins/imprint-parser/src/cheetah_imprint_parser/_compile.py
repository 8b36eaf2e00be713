"""Turning a definition into a program, or into the fault that names the key to blame."""

from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from . import _values as check
from ._json import type_name
from ._locales import Conventions
from ._numbers import NUMERIC_TYPES
from ._results import Fault, bad_definition, compact, excerpt, pointer
from ._rules import Field, FirstOf, Program, Rule

_MAX_DEPTH = 16
_TOP_REQUIRED = ("imprint", "id", "version", "fields")
_SOURCES = ("css", "label", "jsonld", "microdata", "json", "table", "column", "first_of")
_INHERITED = ("type", "many", "decimal", "format", "fields", "hidden")
_NOT_INHERITED = ("then", "path", "attr", "html", "regex", "own_text", "contains", "header")
_OF_FIELDS_ONLY = ("required", "default")
_RULE_KEYS = _SOURCES + _INHERITED + _NOT_INHERITED + _OF_FIELDS_ONLY
_TYPES = ("string", "number", "price", "integer", "boolean", "exists", "url", "date", "datetime")

_Scope = Literal["element", "row", "headless row", "json"]
_T = TypeVar("_T")


class _Entry(NamedTuple):
    """A key's value and where it was written, which for an inherited key is on an outer rule."""

    value: Any
    at: str
    depth: int


_Body = dict[str, _Entry]


def compile_definition(definition: object, options: dict[str, Any]) -> Program:
    """Raises Fault with the code `invalid_definition` or `invalid_options`."""
    top = check.mapping(
        definition,
        "",
        (*_TOP_REQUIRED, "locale", "allow_empty", "input"),
        f"a map with {', '.join(_TOP_REQUIRED)}",
    )
    for key in _TOP_REQUIRED:
        if key not in top:
            raise bad_definition(f"/{key}", "this key is required")
    if isinstance(top["imprint"], bool) or top["imprint"] != 1:
        raise bad_definition("/imprint", f"the only format is the number 1, not {excerpt(top['imprint'])}")
    check.identifier(top["id"], "/id")
    check.identifier(top["version"], "/version")
    own_locale = None if top.get("locale") is None else check.locale(top["locale"], "/locale")
    allow_empty = check.flag(top.get("allow_empty", False), "/allow_empty")
    reads_json = check.choice(top.get("input", "html"), "/input", ("html", "json")) == "json"
    fields = _Compiler().fields(_Entry(top["fields"], "/fields", 0), "json" if reads_json else "element")
    return Program(fields, allow_empty, _requested_locale(options) or own_locale, reads_json)


def _requested_locale(options: dict[str, Any]) -> Conventions | None:
    for key in options:
        if key != "locale":
            raise Fault("invalid_options", f"unknown option {excerpt(key)}; the only one is 'locale'")
    if options.get("locale") is None:
        return None
    try:
        return check.locale(options["locale"], "")
    except Fault as fault:
        raise Fault("invalid_options", f"the locale option: {fault.message}") from None


class _Compiler:
    def __init__(self) -> None:
        # Alternatives share inherited fields; compiling them afresh for each would take exponential time.
        self._compiled: dict[tuple[str, _Scope], tuple[Field, ...]] = {}

    def fields(self, entry: _Entry, scope: _Scope) -> tuple[Field, ...]:
        if not isinstance(entry.value, dict) or not entry.value:
            raise bad_definition(entry.at, "expected a map of one or more field names to their rules")
        if (entry.at, scope) not in self._compiled:
            self._compiled[entry.at, scope] = tuple(
                self._field(name, _body(rule, pointer(entry.at, name), entry.depth + 1), scope)
                for name, rule in entry.value.items()
            )
        return self._compiled[entry.at, scope]

    def _field(self, name: str, body: _Body, scope: _Scope) -> Field:
        required = bool(_read(body, "required", check.flag))
        if required:
            _forbid(body, ("default",), "cannot go with required: true")
        rule = self._rule(body, {}, scope)
        default = body["default"].value if "default" in body else [] if rule.many else None
        return Field(
            name=name,
            segment=pointer("", name),
            rule=rule,
            required=required,
            has_default="default" in body,
            default=default,
            default_size_bytes=len(compact(default)),
        )

    def _rule(self, own: _Body, inherited: _Body, scope: _Scope) -> Rule | FirstOf:
        source, *others = [key for key in own if key in _SOURCES] or [""]
        _forbid(own, tuple(others), f"cannot go with {source}: a rule has at most one source")
        body = inherited | own
        rule = self._first_of(body, scope) if source == "first_of" else self._plain(source, body, scope)
        types = {leaf.type for leaf in _leaves(rule)}
        if not types & NUMERIC_TYPES:
            _forbid(own, ("decimal",), "applies only to the types number, price and integer")
        if not types & {"date", "datetime"}:
            _forbid(own, ("format",), "applies only to the types date and datetime")
        if not any(_reads_text(leaf) for leaf in _leaves(rule)):
            _forbid(own, ("hidden",), "applies only to a rule that reads an element's text")
        return rule

    def _first_of(self, body: _Body, scope: _Scope) -> FirstOf:
        _forbid(body, _NOT_INHERITED, "is not inherited by alternatives; write it on each one")
        _conversion(body)
        many = bool(_read(body, "many", check.flag))
        passed_on = {key: entry for key, entry in body.items() if key in _INHERITED}
        listed, at, depth = body["first_of"]
        alternatives = []
        for item, item_at in check.items(listed, at, "rules"):
            own = _body(item, item_at, depth + 1)
            _forbid(own, _OF_FIELDS_ONLY, "belongs beside first_of, not on an alternative")
            alternatives.append(self._rule(own, passed_on, scope))
        if "fields" in body and body["fields"].depth == depth and not self._was_compiled(body["fields"]):
            _forbid(body, ("fields",), "is not used, since every alternative has its own")
        return FirstOf(tuple(alternatives), many or all(rule.many for rule in alternatives))

    def _was_compiled(self, entry: _Entry) -> bool:
        return any((entry.at, scope) in self._compiled for scope in get_args(_Scope))

    def _plain(self, source: str, body: _Body, scope: _Scope) -> Rule:
        inner_scope = _candidate_scope(source, body, scope)
        kind, decimal, date_format = _conversion(body)
        many = _read(body, "many", check.flag)
        html = bool(_read(body, "html", check.flag))
        if source == "table":
            if "fields" not in body:
                _forbid(body, ("table",), "needs fields, which say what to read from each row")
            if many is False:
                _forbid(body, ("many",), "cannot be false for a table")
        else:
            _forbid(body, ("header",), "applies only to a table rule")
        own_text = bool(_read(body, "own_text", check.flag))
        if own_text:
            _forbid(body, ("attr", "html") if html else ("attr",), "cannot go with own_text: true")
        if "fields" in body:
            _forbid(
                body, ("attr", "html", "own_text", "regex", "type"), "does not apply to a rule with fields"
            )
        if html:
            _forbid(body, ("attr",), "cannot go with html: true")
        if many and kind == "exists":
            _forbid(body, ("many",), "cannot go with the type exists")
        selector, name, position = None, "", None
        if source in ("css", "json", "table"):
            selector = _read(body, source, check.selector)
        elif source in ("jsonld", "microdata"):
            name = type_name(check.string(body[source].value, body[source].at))
        elif source == "column" and isinstance(body[source].value, int | float):
            position = check.position(body[source].value, body[source].at)
        elif source:
            if scope == "headless row":
                _forbid(body, ("column",), "must be a position, since the table has header: false")
            name = check.caption(body[source].value, body[source].at)
        return Rule(
            source=source or None,
            selector=selector,
            name=name,
            position=position,
            header=_read(body, "header", check.flag) is not False,
            in_json=scope == "json",
            contains=_read(body, "contains", check.phrase),
            steps=_read(body, "then", check.steps) or (),
            path=_read(body, "path", check.path) or (),
            attr=_read(body, "attr", check.string),
            html=html,
            own_text=own_text,
            hidden=bool(_read(body, "hidden", check.flag)),
            regex=_read(body, "regex", check.regex),
            type=kind,
            decimal=decimal,
            format=date_format,
            many=bool(many) or source == "table",
            fields=self.fields(body["fields"], inner_scope) if "fields" in body else None,
        )


def _body(rule: object, at: str, depth: int) -> _Body:
    if depth > _MAX_DEPTH:
        raise bad_definition(at, f"rules are nested more than {_MAX_DEPTH} deep")
    if isinstance(rule, str):
        return {"css": _Entry(rule, at, depth)}
    keys = check.mapping(rule, at, _RULE_KEYS, "a CSS selector or a map")
    return {key: _Entry(value, pointer(at, key), depth) for key, value in keys.items()}


def _candidate_scope(source: str, body: _Body, scope: _Scope) -> _Scope:
    """What kind of thing a rule's candidates are. Refuses the keys that do not suit them."""
    if scope == "json":
        _forbid(body, ("css", "label", "table", "json"), "cannot search inside JSON; use path")
    if scope not in ("row", "headless row"):
        _forbid(body, ("column",), "applies only to the rows of a table rule")
    if source in ("json", "jsonld", "microdata") or scope == "json":
        _forbid(body, ("then", "attr", "html", "own_text"), "applies to elements, and this rule finds JSON")
        return "json"
    _forbid(body, ("path",), "applies to JSON, and this rule finds elements; use json, jsonld or input: json")
    if "then" in body:
        return "element"
    if source == "table":
        return "headless row" if _read(body, "header", check.flag) is False else "row"
    return "element" if source else scope


def _reads_text(rule: Rule) -> bool:
    """Microdata's values can be elements, so a rule in a JSON scope may."""
    if rule.source in ("json", "jsonld"):
        return False
    return rule.contains is not None or not (rule.fields or rule.attr or rule.html)


def _conversion(body: _Body) -> tuple[str, str | None, str | None]:
    kind = _read(body, "type", lambda value, at: check.choice(value, at, _TYPES)) or "string"
    return (
        kind,
        _read(body, "decimal", lambda value, at: check.choice(value, at, (".", ","))),
        _read(body, "format", lambda value, at: check.date_format(value, at, needs_time=kind == "datetime")),
    )


def _read(body: _Body, key: str, checked: Callable[[object, str], _T]) -> _T | None:
    return checked(body[key].value, body[key].at) if key in body else None


def _forbid(body: _Body, keys: tuple[str, ...], reason: str) -> None:
    for key in keys:
        if key in body:
            raise bad_definition(body[key].at, f"{key} {reason}")


def _leaves(rule: Rule | FirstOf) -> Iterator[Rule]:
    if isinstance(rule, Rule):
        yield rule
    else:
        for alternative in rule.alternatives:
            yield from _leaves(alternative)
