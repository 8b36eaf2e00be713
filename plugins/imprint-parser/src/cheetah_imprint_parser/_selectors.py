"""CSS selectors with the meaning that `querySelectorAll` gives them.

Lexbor differs in four ways, all made good here: it matches the node it starts from, reports a node once for
each selector of a list, lacks `:scope`, and has a pseudo-class of its own.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

# The HTML parser ends an attribute's name at a space, so no page can carry this one.
_SCOPE_MARK = "imprint scope"
_SCOPE_MARK_SELECTOR = r"[imprint\ scope]"
# Escapes, strings and comments are matched only so that what is inside them is passed over.
_TOKEN = re.compile(r"""\\.|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|/\*.*?(?:\*/|$)|>>>|:([\w-]+)""", re.S)


@dataclass(frozen=True, slots=True)
class Selector:
    in_document: str
    in_element: str
    is_list: bool  # It may be, at least: it has a comma.
    inner: "tuple[Selector, ...]" = ()  # What follows each `>>>`.

    @property
    def uses_scope(self) -> bool:
        return self.in_document != self.in_element

    def select(self, scope: LexborNode) -> list[LexborNode]:
        """The descendants of `scope` that match, each once. With no `>>>`, they are in document order."""
        found = self._select_first_part(scope)
        for part in self.inner:
            found = list({node.mem_id: node for host in found for node in part.select(host)}.values())
        return found

    def _select_first_part(self, scope: LexborNode) -> list[LexborNode]:
        if not scope.is_element_node:
            found = scope.css(self.in_document) if scope.is_document_node else []
        elif self.uses_scope:
            scope.attrs[_SCOPE_MARK] = ""
            found = scope.css(self.in_element)
            del scope.attrs[_SCOPE_MARK]
        else:
            found = scope.css(self.in_element)
        if not self.is_list:
            return found[1:] if found and found[0].mem_id == scope.mem_id else found
        # Keyed by address: nodes themselves compare equal whenever their HTML does.
        unique = {node.mem_id: node for node in found}
        unique.pop(scope.mem_id, None)
        return list(unique.values())

    def select_lazily(self, document: LexborNode) -> Iterator[LexborNode]:
        """As `select`, with no `>>>`. The document is searched past its first match only if more are asked for."""
        if (first := document.css_first(self.in_document)) is not None:
            yield first
            yield from self.select(document)[1:]


def compile_selector(source: str) -> Selector:
    """Raises ValueError if `source` is not a selector that can be run."""
    cuts = [token.start() for token in _TOKEN.finditer(source) if token[0] == ">>>"]
    starts = [0, *(cut + len(">>>") for cut in cuts)]
    first, *inner = (_compile_part(source[a:b]) for a, b in zip(starts, [*cuts, len(source)], strict=True))
    return Selector(first.in_document, first.in_element, first.is_list, tuple(inner))


def _compile_part(source: str) -> Selector:
    if not source.strip():
        raise ValueError(source)

    def with_scope_as(replacement: str) -> str:
        def replace(token: re.Match[str]) -> str:
            name = (token[1] or "").lower()
            if name.startswith("lexbor-"):
                raise ValueError(source)
            return replacement if name == "scope" else token[0]

        return _TOKEN.sub(replace, source)

    selector = Selector(with_scope_as(":root"), with_scope_as(_SCOPE_MARK_SELECTOR), "," in source)
    try:
        _EMPTY_PAGE.css(selector.in_element)
    except SelectolaxError as error:
        raise ValueError(source) from error
    return selector


_EMPTY_PAGE = LexborHTMLParser("")
