"""The text of a node, and the whitespace rule. No walk recurses, since pages can nest without limit."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from selectolax.lexbor import LexborNode

# Unicode White_Space. Python's own idea of a space also takes in U+001C to U+001F.
_OTHER_SPACES = (
    "\t\n\v\f\r\x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
SPACES = f" {_OTHER_SPACES}"
BLANKS = f"{SPACES}\u200b\ufeff"
_UNTIDY = re.compile(f"[{SPACES}]{{2,}}|[{_OTHER_SPACES}]")

DROP_BLANKS = dict.fromkeys(map(ord, BLANKS))

# For each shadow host and filled slot, by `mem_id`: the nodes shown inside it, and those that no slot shows.
FlatTree = dict[int, tuple[list[LexborNode], list[LexborNode]]]

# How a character is set. Each is one letter, so that a string of them can lie alongside a text.
PLAIN, RAISED, STRUCK, STRUCK_RAISED = "prsb"
_STRUCK_TAGS = frozenset({"del", "s", "strike"})
_SETTING_TAGS = _STRUCK_TAGS | {"sup"}
_CSS_NOISE = re.compile(r"""/\*.*?(?:\*/|$)|"[^"]*"|'[^']*'|\([^()]*\)""", re.S)

SILENT_TAGS = frozenset({"script", "style", "template", "noscript"})
_SPACED_TAGS = frozenset(
    {"br", "p", "div", "li", "ul", "ol", "dl", "dt", "dd", "table", "tr", "td", "th"}
    | {"h1", "h2", "h3", "h4", "h5", "h6", "section", "article", "header", "footer", "blockquote", "pre"}
)


def _without_widthless(text: str) -> str:
    return text.replace("\u200b", "").replace("\ufeff", "")


def collapse(text: str) -> str:
    return _UNTIDY.sub(" ", _without_widthless(text))


def tidy(text: str) -> str:
    text = text.strip(" \n\t")
    # Of the blanks, only the plain space is printable. Most values stop here, and skip the regex.
    if text.isprintable() and "  " not in text:
        return text
    if "\x1c" in text or "\x1d" in text or "\x1e" in text or "\x1f" in text:
        return collapse(text).strip(" ")
    return " ".join(_without_widthless(text).split())  # Several times as fast.


def label_key(text: str) -> str:
    """The form in which labels and column headers are compared."""
    return fold(tidy(text).removesuffix(":").rstrip(" "))


def fold(text: str) -> str:
    """Remove differences of case, and of how an accent is encoded. The text never gets shorter."""
    return unicodedata.normalize("NFD", text.casefold())


def text_of(node: LexborNode, flat: FlatTree, *, hidden: bool = False) -> str:
    if node.is_text_node:
        return tidy("".join(part.text_content or "" for part in text_run(node)))
    child = node.first_child
    if not flat and child is not None and child.next is None and (text := child.text_content) is not None:
        return tidy(text)
    return tidy("".join([text for text, _ in pieces(node, flat, {}, hidden=hidden)]))


def attributes_of(nodes: Iterable[LexborNode], name: str) -> list[str]:
    """Empty for a node that lacks it."""
    return [tidy(node.attrs.sget(name)) if node.is_element_node else "" for node in nodes]


def own_text_of(node: LexborNode) -> str:
    """The text nodes directly inside an element. A child that separates words still does."""
    if node.is_text_node:
        return text_of(node, {})
    children = node.iter(include_text=True)
    return tidy("".join(" " if child.tag in _SPACED_TAGS else child.text_content or "" for child in children))


def settings_of(element: LexborNode, flat: FlatTree, text: str, *, hidden: bool) -> str | None:
    """How each character of the element's `text` is set, or None if all are plain."""
    parts = list(pieces(element, flat, {}, hidden=hidden))
    if all(setting == PLAIN for _, setting in parts):
        return None
    settings = iter("".join(setting * len(part.translate(DROP_BLANKS)) for part, setting in parts))
    aligned = [PLAIN]
    for character in text:
        aligned.append(aligned[-1] if character == " " else next(settings))
    return "".join(aligned[1:])


def is_struck(element: LexborNode, flat: FlatTree) -> bool:
    """Whether it is in a struck element, is one, or has digits only in such."""
    for node in lineage(element):
        if _setting(PLAIN, node.tag, _declarations(node.attributes.get("style") or "")) == STRUCK:
            return True
    settings = {setting for text, setting in pieces(element, flat, {}) if any(map(str.isdigit, text))}
    return bool(settings) and settings <= {STRUCK, STRUCK_RAISED}


def lineage(element: LexborNode) -> Iterator[LexborNode]:
    """An element and those that it is in, innermost first."""
    node: LexborNode | None = element
    while node is not None and node.is_element_node:
        yield node
        node = node.parent


def text_run(first: LexborNode) -> Iterator[LexborNode]:
    """A text node and those after it, up to the next element. Comments do not end the run."""
    node: LexborNode | None = first
    while node is not None and not node.is_element_node:
        if node.is_text_node:
            yield node
        node = node.next


def pieces(
    root: LexborNode, flat: FlatTree, known: Mapping[int, str], *, hidden: bool = False
) -> Iterator[tuple[str, str]]:
    """The raw text inside `root`, in order, with how it is set.

    `known` stands in for the inside of elements, by `mem_id`.
    """
    open_elements = [(_children(root, flat, hidden), False, PLAIN)]
    while open_elements:
        children, ends_spaced, setting = open_elements[-1]
        for node in children:
            if (text := node.text_content) is not None:
                yield text, setting
            elif node.is_element_node and (tag := node.tag) not in SILENT_TAGS:
                attributes = node.attributes
                style = _declarations(attributes["style"] or "") if "style" in attributes else {}
                if not hidden and ("hidden" in attributes or (style and _hides(style))):
                    continue
                spaced = tag in _SPACED_TAGS
                if spaced:
                    yield " ", setting
                if known and node.mem_id in known:
                    yield known[node.mem_id] + " " * spaced, setting
                    continue
                inner = _setting(setting, tag, style) if style or tag in _SETTING_TAGS else setting
                child = node.first_child
                if not flat and child is not None and child.next is None and (text := child.text_content):
                    yield (f"{text} " if spaced else text), inner
                    continue
                open_elements.append((_children(node, flat, hidden), spaced, inner))
                break
        else:
            open_elements.pop()
            if ends_spaced:
                yield " ", setting


def _children(element: LexborNode, flat: FlatTree, hidden: bool) -> Iterator[LexborNode]:
    if flat and element.mem_id in flat:
        shown, unslotted = flat[element.mem_id]
        return iter(shown + unslotted if hidden else shown)
    return element.iter(include_text=True)


@lru_cache(maxsize=256)
def _declarations(style: str) -> dict[str, str]:
    """The value that wins for each property of an inline style."""
    usual: dict[str, str] = {}
    important: dict[str, str] = {}
    for declaration in _CSS_NOISE.sub("", style.lower()).split(";"):
        name, _, value = declaration.partition(":")
        value, mark, _ = value.partition("!")
        (important if mark else usual)[name.strip()] = value.strip()
    return usual | important


def _hides(style: dict[str, str]) -> bool:
    return style.get("display") == "none" or style.get("visibility") in ("hidden", "collapse")


def _setting(outer: str, tag: str | None, style: dict[str, str]) -> str:
    if tag == "sup":
        return RAISED if outer in (PLAIN, RAISED) else STRUCK_RAISED
    decoration = style.get("text-decoration", "") + style.get("text-decoration-line", "") if style else ""
    return STRUCK if tag in _STRUCK_TAGS or "line-through" in decoration else outer
