"""The text of a node, and the whitespace rule. No walk recurses, since pages can nest without limit."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from selectolax.lexbor import LexborNode

# Unicode White_Space. Python's own idea of a space also takes in U+001C to U+001F.
_OTHER_SPACES = (
    "\t\n\v\f\r\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
SPACES = f" {_OTHER_SPACES}"
BLANKS = f"{SPACES}\u200b\ufeff"
_UNTIDY = re.compile(f"[{SPACES}]{{2,}}|[{_OTHER_SPACES}]")

SILENT_TAGS = frozenset({"script", "style", "template", "noscript"})
_SPACED_TAGS = frozenset(
    {"br", "p", "div", "li", "ul", "ol", "dl", "dt", "dd", "table", "tr", "td", "th"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "header", "footer", "blockquote", "pre"}
)


def collapse(text: str) -> str:
    return _UNTIDY.sub(" ", text.replace("\u200b", "").replace("\ufeff", ""))


def tidy(text: str) -> str:
    text = text.strip(" \n\t")
    # Of the blanks, only the plain space is printable. Most values stop here, and skip the regex.
    if text.isprintable() and "  " not in text:
        return text
    return collapse(text).strip(" ")


def label_key(text: str) -> str:
    """The form in which labels and column headers are compared."""
    return fold(tidy(text).removesuffix(":").rstrip(" "))


def fold(text: str) -> str:
    """Remove differences of case, and of how an accent is encoded. The text never gets shorter."""
    return unicodedata.normalize("NFD", text.casefold())


def text_of(node: LexborNode) -> str:
    if node.is_text_node:
        return tidy("".join(part.text_content or "" for part in text_run(node)))
    return tidy("".join(pieces(node, {})))


def text_run(first: LexborNode) -> Iterator[LexborNode]:
    """A text node and those after it, up to the next element. Comments do not end the run."""
    node: LexborNode | None = first
    while node is not None and not node.is_element_node:
        if node.is_text_node:
            yield node
        node = node.next


def pieces(root: LexborNode, known: Mapping[int, str]) -> Iterator[str]:
    """The raw text inside `root`, in order. `known` stands in for the inside of elements, by `mem_id`."""
    open_elements: list[tuple[LexborNode, bool]] = []
    node = root.first_child
    while node is not None or open_elements:
        if node is None:
            node, spaced = open_elements.pop()
            if spaced:
                yield " "
        elif (text := node.text_content) is not None:
            yield text
        elif (tag := node.tag) not in SILENT_TAGS:
            spaced = tag in _SPACED_TAGS
            if spaced:
                yield " "
            open_elements.append((node, spaced))
            if known and node.mem_id in known:
                yield known[node.mem_id]
                node = None
            else:
                node = node.first_child
            continue
        node = node.next
