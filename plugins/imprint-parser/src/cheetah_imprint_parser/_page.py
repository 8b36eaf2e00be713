"""One parsed page, with the look-ups that its rules share. Each is worked out at most once."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from selectolax.lexbor import LexborHTMLParser, LexborNode

from ._convert import resolve_url
from ._json import index_by_type, read_json, read_json_document
from ._labels import TextIndex, index_text, labelled_values
from ._locales import Conventions, conventions_of_lang
from ._microdata import items_by_type
from ._results import Fault
from ._rules import Step
from ._selectors import Selector
from ._shadows import Shadows
from ._tables import Row, data_rows


class Page:
    def __init__(self, html: bytes, url: str | None) -> None:
        root = LexborHTMLParser(html).root
        assert root is not None and root.parent is not None  # The parser always supplies `html`.
        self.document = root.parent
        self._shadows = Shadows(self.document)
        self.flat = self._shadows.flat
        self._url = url
        self._langs: dict[int, str] = {}
        self._rows: dict[int, Row] = {}
        self._text_indexes: dict[int, TextIndex] = {}
        self._nearest: dict[Step, dict[int, LexborNode | None]] = {}

    @cached_property
    def base_url(self) -> str | None:
        base = self.document.css_first("base[href]")
        return (None if base is None else resolve_url(base.attrs.sget("href"), self._url)) or self._url

    @cached_property
    def linked_data(self) -> tuple[dict[str, list[object]], bool]:
        """JSON-LD objects by type, and whether every script could be read."""
        scripts = [
            script
            for script in self.document.css('script[type*="ld+json" i]')
            if script.attrs.sget("type").partition(";")[0].strip().lower() == "application/ld+json"
        ]
        values, all_read = json_in(scripts)
        return index_by_type(values), all_read

    @cached_property
    def microdata(self) -> dict[str, list[object]]:
        return items_by_type(self.document)

    def conventions_at(self, candidate: object) -> Conventions | None:
        """Those of the nearest `lang`, which for JSON is the page's."""
        node = candidate if isinstance(candidate, LexborNode) else self.document.css_first("html")
        passed = []
        while node is not None and node.mem_id not in self._langs:
            if node.is_element_node and "lang" in node.attributes:
                self._langs[node.mem_id] = node.attrs.sget("lang")
            else:
                passed.append(node.mem_id)
                node = node.parent
        lang = "" if node is None else self._langs[node.mem_id]
        self._langs.update(dict.fromkeys(passed, lang))
        return conventions_of_lang(lang) if lang else None

    def select(self, scope: LexborNode, selector: Selector, *, lazily: bool = True) -> Iterable[LexborNode]:
        """Matches in the document, and then in each shadow root. `lazily` is for when the first may do."""
        if selector.inner:
            return self._in_order(selector.select(scope))
        if self.flat:
            return sorted(selector.select(scope), key=self._shadows.rank)
        return selector.select_lazily(scope) if lazily and scope.is_document_node else selector.select(scope)

    def labelled(self, scope: LexborNode, key: str) -> list[LexborNode]:
        if scope.mem_id not in self._text_indexes:
            self._text_indexes[scope.mem_id] = index_text(scope)
        return self._in_order(labelled_values(scope, self._text_indexes[scope.mem_id], self.flat, key))

    def table_rows(
        self, scope: LexborNode, selector: Selector, has_header: bool
    ) -> tuple[list[LexborNode], bool]:
        """The rows of data, and whether the first may be a header after all."""
        table = next((node for node in self.select(scope, selector) if node.tag == "table"), None)
        rows, is_unsure = ([], False) if table is None else data_rows(table, self.flat, has_header)
        self._rows.update((row.node.mem_id, row) for row in rows)
        return [row.node for row in rows], is_unsure

    def column(self, row: LexborNode, column: str | int) -> list[LexborNode]:
        """`row` must have come from `table_rows`."""
        return self._rows[row.mem_id].cell(column)

    def move(self, nodes: list[LexborNode], step: Step) -> list[LexborNode]:
        if step.direction == "find":
            # Unless the selector depends on where it starts, an inner candidate finds nothing new.
            scopes = nodes if step.selector.uses_scope or len(nodes) < 2 else _outermost(nodes)
            return self._in_order(found for scope in scopes for found in step.selector.select(scope))
        return self._in_order(self._walk(nodes, step))

    def _walk(self, nodes: list[LexborNode], step: Step) -> Iterator[LexborNode]:
        # Maps each node to the first match at or beyond it, so that no stretch is walked twice.
        if step not in self._nearest:
            self._nearest[step] = {node.mem_id: node for node in step.selector.select(self.document)}
        nearest = self._nearest[step]
        link = "parent" if step.direction == "closest" else step.direction
        for start in nodes:
            passed = []
            node = getattr(start, link)
            while node is not None and node.mem_id not in nearest:
                passed.append(node.mem_id)
                node = getattr(node, link)
            match = None if node is None else nearest[node.mem_id]
            nearest.update(dict.fromkeys(passed, match))
            if match is not None:
                yield match

    def _in_order(self, nodes: Iterable[LexborNode]) -> list[LexborNode]:
        unique = list({node.mem_id: node for node in nodes}.values())
        if len(unique) > 1:
            unique.sort(key=lambda node: (self._shadows.rank(node), self._positions[node.mem_id]))
        return unique

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {node.mem_id: at for at, node in enumerate(self.document.traverse(include_text=True))}


def open_json(source: bytes, url: str | None) -> tuple[Page, object]:
    """A JSON document's value, with a page that has nothing but that. Raises Fault."""
    page, text = Page(b"", url), source.decode()
    if text.startswith("<"):  # A tab shows a JSON response inside a `pre`.
        shown = Page(source, url).document.css_first("body > pre")
        if shown is None:
            raise Fault("invalid_input", "the definition has input: json, and this is an HTML page")
        text = shown.text()
    try:
        value = read_json_document(text)
    except ValueError as error:
        raise Fault("invalid_input", f"the input is not JSON: {error}") from None
    page.linked_data = index_by_type([value]), True
    return page, value


def _outermost(nodes: list[LexborNode]) -> Iterator[LexborNode]:
    """Of nodes in document order, those that lie inside no other."""
    inside: set[int] = set()
    for node in nodes:
        if node.mem_id not in inside:
            inside = {each.mem_id for each in node.traverse()}
            yield node


def json_in(elements: list[LexborNode]) -> tuple[list[object], bool]:
    """The JSON content of the elements that hold some, and whether all of them did."""
    values = []
    for element in elements:
        try:
            values.append(read_json(element.text()))
        except ValueError:
            continue
    return values, len(values) == len(elements)
