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
_PSEUDO_CLASS = re.compile(r"""\\.|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|/\*.*?(?:\*/|$)|:([\w-]+)""", re.S)


@dataclass(frozen=True, slots=True)
class Selector:
    in_document: str
    in_element: str
    is_list: bool  # It may be, at least: it has a comma.

    @property
    def uses_scope(self) -> bool:
        return self.in_document != self.in_element

    def select(self, scope: LexborNode) -> list[LexborNode]:
        """The descendants of `scope` that match, in document order, each once."""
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
        """As `select`, but the document is searched past its first match only if more are asked for."""
        if (first := document.css_first(self.in_document)) is not None:
            yield first
            yield from self.select(document)[1:]


def compile_selector(source: str) -> Selector:
    """Raises ValueError if `source` is not a selector that can be run."""

    def with_scope_as(replacement: str) -> str:
        def replace(token: re.Match[str]) -> str:
            name = (token[1] or "").lower()
            if name.startswith("lexbor-"):
                raise ValueError(source)
            return replacement if name == "scope" else token[0]

        return _PSEUDO_CLASS.sub(replace, source)

    selector = Selector(with_scope_as(":root"), with_scope_as(_SCOPE_MARK_SELECTOR), "," in source)
    try:
        _EMPTY_PAGE.css(selector.in_element)
    except SelectolaxError as error:
        raise ValueError(source) from error
    return selector


_EMPTY_PAGE = LexborHTMLParser("")
