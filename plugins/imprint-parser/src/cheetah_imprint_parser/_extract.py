"""Running a program on a page: find candidates, read them, convert them, and fill in what is missing."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborNode

from ._convert import BOOLEANS, to_date, to_url
from ._json import JsonNumber, follow, spread
from ._numbers import find_number, is_plain, to_number
from ._page import Page, json_in
from ._results import MAX_OUTPUT_BYTES, Fault, Result, compact, excerpt, failure, success, well_formed
from ._rules import Field, FirstOf, Program, Rule
from ._text import SPACES, text_of, text_run, tidy

_MISSING = object()
_ABSENT = object()  # A false `exists`: a value in the output, but no sign that the page matched.


@dataclass(frozen=True, slots=True)
class _Invalid:
    reason: str


def extract(program: Program, html: bytes, url: str | None) -> Result:
    run = _Run(Page(html, url), program.decimal_mark)
    try:
        data, matched = run.fields(program.fields, run.page.document, "")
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
    def __init__(self, page: Page, decimal_mark: str | None) -> None:
        self.page = page
        self.warnings: dict[tuple[str, str], None] = {}  # An ordered set.
        self._decimal_mark = decimal_mark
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
        self.warnings["invalid", path] = None

    def _evaluate(self, rule: Rule | FirstOf, scope: object, path: str) -> object:
        """A value, a list that may hold `_Invalid` items, `_Invalid`, `_MISSING` or `_ABSENT`."""
        if isinstance(rule, FirstOf):
            return self._first_of(rule, scope, path)
        values = self._values(rule, self._candidates(rule, scope, path), path)
        if rule.many:
            return list(values) or _MISSING
        return next(values, _ABSENT if rule.type == "exists" else _MISSING)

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
        elif not isinstance(scope, LexborNode):
            values = [scope]
        elif rule.source == "json":
            values, all_read = json_in(list(self._nodes(rule, scope)))
        else:
            return self._nodes(rule, scope)
        if not all_read:
            self.warnings["bad_json", path] = None
        if rule.path:
            return follow(values, rule.path)
        # An array stays whole only as the scope of a single object, whose paths can then index it.
        return values if rule.fields and not rule.many else spread(values)

    def _nodes(self, rule: Rule, scope: LexborNode) -> Iterable[LexborNode]:
        if rule.selector is not None:
            if rule.source == "table":
                nodes = self.page.table_rows(scope, rule.selector)
            elif scope.is_document_node and not rule.steps:
                return rule.selector.select_lazily(scope)
            else:
                nodes = rule.selector.select(scope)
        elif rule.source == "label":
            nodes = self.page.labelled(scope, rule.name)
        elif rule.source == "column":
            nodes = self.page.column(scope, rule.name)
        else:
            nodes = [scope]
        for step in rule.steps:
            nodes = self.page.move(nodes, step)
        return nodes

    def _values(self, rule: Rule, candidates: Iterable[object], path: str) -> Iterator[object]:
        """The value of each candidate that is not dropped, read only when it is asked for."""
        if rule.fields is not None:
            scopes = (each for each in candidates if isinstance(each, LexborNode) or _json_text(each) != "")
            for index, scope in enumerate(scopes):
                yield self.fields(rule.fields, scope, f"{path}/{index}" if rule.many else path)[0]
            return
        for candidate in candidates:
            whole = (
                _node_text(rule, candidate) if isinstance(candidate, LexborNode) else _json_text(candidate)
            )
            if whole is None:
                yield True if rule.type == "exists" else _Invalid("a JSON object or array is not a value")
            elif whole and (text := whole if rule.regex is None else _search(rule, whole)):
                value = self._convert(rule, candidate, whole, text)
                if value is None:
                    yield _Invalid(f"{excerpt(text)} is not a valid {rule.type}")
                else:
                    self._grow(len(value) if isinstance(value, str) else 1)
                    yield value

    def _convert(self, rule: Rule, candidate: object, whole: str, text: str) -> object:
        """`text` is what the regex kept of `whole`. Gives None if it is invalid."""
        match rule.type:
            case "string":
                return text
            case "exists":
                return True
            case "boolean":
                return BOOLEANS.get(text.lower())
            case "url":
                return to_url(text, self.page.base_url)
            case "date":
                return to_date(text, rule.format)
        if isinstance(candidate, JsonNumber) and rule.regex is None:
            return to_number(text, rule.type)
        for_programs = (rule.attr is not None or not isinstance(candidate, LexborNode)) and is_plain(whole)
        return find_number(text, rule.type, rule.decimal or ("." if for_programs else self._decimal_mark))


def _node_text(rule: Rule, node: LexborNode) -> str:
    if rule.attr is not None:
        return tidy(node.attrs.sget(rule.attr)) if node.is_element_node else ""
    if rule.html:
        return "".join(part.html or "" for part in (text_run(node) if node.is_text_node else [node]))
    return text_of(node)


def _json_text(value: object) -> str | None:
    """Null reads as the empty string. An object or array has no text."""
    if isinstance(value, str):
        return tidy(well_formed(value))
    if isinstance(value, JsonNumber):
        return value.text
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else None


def _search(rule: Rule, text: str) -> str:
    match = rule.regex.search(text)
    kept = match.group(1 if rule.regex.groups else 0) if match else None
    return (kept or "").strip(SPACES)
