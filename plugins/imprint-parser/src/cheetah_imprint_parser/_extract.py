"""Running a program on a page: find candidates, read them, convert them, and fill in what is missing."""

import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import cast

from selectolax.lexbor import LexborNode

from ._convert import BOOLEANS, to_url
from ._dates import to_date, to_datetime
from ._json import JsonNumber, follow, leaves
from ._locales import Conventions
from ._numbers import AmbiguousNumber, find_number, is_plain, to_number
from ._page import Page, json_in, open_json
from ._results import MAX_OUTPUT_BYTES, Fault, Result, compact, excerpt, failure, success, well_formed
from ._rules import Field, FirstOf, Program, Rule
from ._struck import asks_for_struck, may_be_another_item
from ._text import SPACES, attributes_of, is_struck, own_text_of, settings_of, text_of, text_run, tidy

_ALL = slice(None)
_MISSING = object()
_ABSENT = object()  # A false `exists`: a value in the output, but no sign that the page matched.


@dataclass(frozen=True, slots=True)
class _Invalid:
    reason: str
    warning: str = "invalid"


def extract(program: Program, html: bytes, url: str | None, spent: list[Page] | None = None) -> Result:
    """The parsed page goes into `spent`, for a caller that would sooner free it later."""
    if program.reads_json:
        try:
            page, scope = open_json(html, url)
        except Fault as fault:
            return failure(fault)
    else:
        page = Page(html, url)
        scope = page.document
    if spent is not None:
        spent.append(page)
    run = _Run(page, program.locale)
    try:
        data, matched = run.fields(program.fields, scope, "")
        if not matched and not program.allow_empty:
            raise Fault("nothing_matched", "no field matched; set allow_empty: true if such a page is fine")
        size_bytes = len(compact(data))
        _check_size(size_bytes)
    except Fault as fault:
        # A list that outgrew the limit could bring a warning for every item.
        return failure(fault, () if fault.code == "output_too_large" else run.warnings)
    return success(data, size_bytes, run.warnings)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_OUTPUT_BYTES:
        raise Fault("output_too_large", f"the data is over the limit of {MAX_OUTPUT_BYTES:,} bytes")


class _Run:
    def __init__(self, page: Page, locale: Conventions | None) -> None:
        self.page = page
        self.warnings: dict[tuple[str, str], None] = {}  # An ordered set.
        self._locale = locale
        self._least_size_bytes = 0

    def fields(self, fields: tuple[Field, ...], scope: object, parent: str) -> tuple[dict[str, object], bool]:
        """The object, and whether any of its fields found something."""
        data = {}
        matched = False
        for field in fields:
            self._grow(len(field.name) + 4)
            path = parent + field.segment
            value = self._evaluate(field.rule, scope, path)
            matched = matched or (value is not _MISSING and value is not _ABSENT)
            data[field.name] = self._settle(field, value, path)
        return data, matched

    def _grow(self, size_bytes: int) -> None:
        """Keep a lower bound on the output, to stop long before a runaway one has filled the memory."""
        self._least_size_bytes += size_bytes
        if self._least_size_bytes > MAX_OUTPUT_BYTES:
            _check_size(self._least_size_bytes)

    def _settle(self, field: Field, value: object, path: str) -> object:
        if value is _ABSENT:
            return False
        if value is _MISSING:
            if field.required:
                raise Fault("required_missing", f"{path} is required, and nothing matched its rule", path)
            if not field.has_default:
                self.warnings["missing", path] = None
        elif isinstance(value, _Invalid):
            self._report(field, value, path)
        else:
            if isinstance(value, list):
                for index, item in enumerate(value):
                    if isinstance(item, _Invalid):
                        self._report(field, item, f"{path}/{index}")
                        self._grow(len("null"))
                        value[index] = None
            return value
        self._grow(field.default_size_bytes)
        return field.default

    def _report(self, field: Field, invalid: _Invalid, path: str) -> None:
        if field.required:
            raise Fault("required_invalid", f"{path} is required, and {invalid.reason}", path)
        self.warnings[invalid.warning, path] = None

    def _evaluate(self, rule: Rule | FirstOf, scope: object, path: str) -> object:
        """A value, a list that may hold `_Invalid` items, `_Invalid`, `_MISSING` or `_ABSENT`."""
        if isinstance(rule, FirstOf):
            return self._first_of(rule, scope, path)
        if rule.type == "price" and rule.source == "css" and not rule.many and isinstance(scope, LexborNode):
            return self._current_price(rule, self._nodes(rule, scope, path), path)
        candidates = self._candidates(rule, scope, path)
        if rule.many and rule.attr is not None and _is_plain(rule):
            # At once, as attributes cannot outgrow their page as nested texts can.
            texts = [*filter(None, attributes_of(cast("Iterable[LexborNode]", candidates), rule.attr))]
            self._grow(sum(map(len, texts)))
            return texts or _MISSING
        values = self._values(rule, candidates, path)
        if rule.many:
            return list(values) or _MISSING
        return next(values, _ABSENT if rule.type == "exists" else _MISSING)

    def _current_price(self, rule: Rule, nodes: Iterable[LexborNode], path: str) -> object:
        """The first candidate's, unless that is struck and a later one replaces it."""
        prices = ((node, value) for node in nodes for value in self._values(rule, [node], path))
        first, price = next(prices, (None, _MISSING))
        if first is None or not is_struck(first, self.page.flat) or asks_for_struck(rule):
            return price
        for node, value in prices:
            if not is_struck(node, self.page.flat):
                if not may_be_another_item(node, first):
                    return value
                self.warnings["struck_price", path] = None
                break
        return price

    def _first_of(self, rule: FirstOf, scope: object, path: str) -> object:
        outcome = _MISSING
        for index, alternative in enumerate(rule.alternatives):
            value = self._evaluate(alternative, scope, path)
            if isinstance(value, list) and all(isinstance(item, _Invalid) for item in value):
                value = value[0]
            if value is _MISSING or value is _ABSENT or isinstance(value, _Invalid):
                if outcome is _MISSING or value is _ABSENT:
                    outcome = value
                continue
            if index:
                self.warnings["fallback_used", path] = None
            return value
        return outcome

    def _candidates(self, rule: Rule, scope: object, path: str) -> Iterable[object]:
        all_read = True
        if rule.source == "jsonld":
            by_type, all_read = self.page.linked_data
            values = by_type.get(rule.name, [])
        elif rule.source == "microdata":
            values = self.page.microdata.get(rule.name, [])
        elif rule.in_json or not isinstance(scope, LexborNode):
            values = [scope]
        elif rule.source == "json":
            values, all_read = json_in(list(self._found(rule, scope, path)))
        else:
            return self._nodes(rule, scope, path)
        if not all_read:
            self.warnings["bad_json", path] = None
        found: Iterable[object] = values
        # An array stays whole only as the scope of a single object, whose paths can then index it.
        if rule.path or rule.many or not rule.fields:
            found = follow(values, rule.path)
        if rule.contains is None:
            return found
        return (each for each in found if any(self._holds(rule, leaf) for leaf in leaves(each)))

    def _nodes(self, rule: Rule, scope: LexborNode, path: str) -> Iterable[LexborNode]:
        nodes = self._found(rule, scope, path)
        if rule.contains is not None:
            nodes = (node for node in nodes if self._holds(rule, node))
        for step in rule.steps:
            nodes = self.page.move(list(nodes), step)
        return nodes

    def _found(self, rule: Rule, scope: LexborNode, path: str) -> Iterable[LexborNode]:
        if rule.selector is not None:
            if rule.source == "table":
                rows, is_unsure = self.page.table_rows(scope, rule.selector, rule.header)
                if is_unsure:
                    self.warnings["ambiguous_header", path] = None
                return rows
            return self.page.select(scope, rule.selector, lazily=not rule.many)
        if rule.source == "label":
            return self.page.labelled(scope, rule.name)
        if rule.source == "column":
            return self.page.column(scope, rule.name if rule.position is None else rule.position)
        return [scope]

    def _holds(self, rule: Rule, candidate: object) -> bool:
        if isinstance(candidate, LexborNode):
            text = text_of(candidate, self.page.flat, hidden=rule.hidden)
        else:
            text = _json_text(candidate) or ""
        return (rule.contains or "") in unicodedata.normalize("NFC", text)

    def _values(self, rule: Rule, candidates: Iterable[object], path: str) -> Iterator[object]:
        """The value of each candidate that is not dropped, read only when it is asked for."""
        if rule.fields is not None:
            scopes = (each for each in candidates if isinstance(each, LexborNode) or _json_text(each) != "")
            for index, scope in enumerate(scopes):
                yield self.fields(rule.fields, scope, f"{path}/{index}" if rule.many else path)[0]
            return
        if _is_plain(rule):
            for node in cast("Iterable[LexborNode]", candidates):
                if text := self._read(rule, node):
                    self._grow(len(text))
                    yield text
            return
        for candidate in candidates:
            whole = (
                self._read(rule, candidate) if isinstance(candidate, LexborNode) else _json_text(candidate)
            )
            if whole is None:
                yield True if rule.type == "exists" else _Invalid("a JSON object or array is not a value")
                continue
            kept = _ALL if rule.regex is None else _search(rule, whole)
            if text := whole[kept]:
                value = text if rule.type == "string" else self._convert(rule, candidate, whole, kept)
                if value is None:
                    value = _Invalid(f"{excerpt(text)} is not a valid {rule.type}")
                elif not isinstance(value, _Invalid):
                    self._grow(len(value) if isinstance(value, str) else 1)
                yield value

    def _read(self, rule: Rule, node: LexborNode) -> str:
        if rule.attr is not None:
            return attributes_of([node], rule.attr)[0]
        if rule.html:
            return "".join(part.html or "" for part in (text_run(node) if node.is_text_node else [node]))
        return own_text_of(node) if rule.own_text else text_of(node, self.page.flat, hidden=rule.hidden)

    def _convert(self, rule: Rule, candidate: object, whole: str, kept: slice) -> object:
        """`kept` is what the regex left of `whole`. Gives None or `_Invalid` if it does not convert."""
        text = whole[kept]
        match rule.type:
            case "exists":
                return True
            case "boolean":
                return BOOLEANS.get(text.lower())
            case "url":
                return to_url(text, self.page.base_url)
            case "date" | "datetime":
                locale = self._locale or (self.page.conventions_at(candidate) if rule.format else None)
                return (to_date if rule.type == "date" else to_datetime)(text, rule.format, locale)
        if isinstance(candidate, JsonNumber) and rule.regex is None:
            return to_number(text, rule.type)
        return self._number(rule, candidate, whole, kept)

    def _number(self, rule: Rule, candidate: object, whole: str, kept: slice) -> object:
        def page_mark() -> str | None:
            conventions = self.page.conventions_at(candidate)
            return None if conventions is None else conventions.decimal_mark

        settings = None
        mark = None if self._locale is None else self._locale.decimal_mark
        if rule.attr is not None or not isinstance(candidate, LexborNode):
            mark = "." if is_plain(whole) else mark
        elif candidate.is_element_node and not (rule.html or rule.own_text):
            settings = settings_of(candidate, self.page.flat, whole, hidden=rule.hidden)
        try:
            return find_number(
                whole[kept], settings and settings[kept], rule.type, rule.decimal or mark, page_mark
            )
        except AmbiguousNumber as doubt:
            return _Invalid(str(doubt), "ambiguous_number")


def _is_plain(rule: Rule) -> bool:
    """Whether it is the commonest kind, whose values are the very strings that it reads."""
    return rule.type == "string" and rule.regex is None and rule.source == "css" and rule.fields is None


def _json_text(value: object) -> str | None:
    """Null reads as the empty string. An object or array has no text."""
    if isinstance(value, str):
        return tidy(well_formed(value))
    if isinstance(value, JsonNumber):
        return value.text
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else None


def _search(rule: Rule, text: str) -> slice:
    """The part of `text` that the regex keeps, trimmed."""
    match = rule.regex.search(text)
    start, end = match.span(1 if rule.regex.groups else 0) if match else (0, 0)
    kept = text[start:end]
    start += len(kept) - len(kept.lstrip(SPACES))
    return slice(start, start + len(kept.strip(SPACES)))
