"""The `label` source: the value that follows a caption.

The search climbs from text nodes that could open the label and remembers each element's text on the way,
so it reads a page once, however deep the page is.
"""

from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from ._text import BLANKS, DROP_BLANKS, SILENT_TAGS, FlatTree, collapse, fold, label_key, pieces

# A scope's non-blank text nodes with their text, by its first character, case folded.
TextIndex = dict[str, list[tuple[str, LexborNode]]]


def index_text(scope: LexborNode) -> TextIndex:
    index: TextIndex = {}
    for node in scope.traverse(include_text=True, skip_empty=True):
        if (text := node.text_content) and (text := text.strip(BLANKS)):
            index.setdefault(fold(text[0])[0], []).append((text, node))
    return index


def labelled_values(scope: LexborNode, index: TextIndex, flat: FlatTree, key: str) -> Iterator[LexborNode]:
    """Elements and text nodes, perhaps repeated and out of order. None lies outside the scope."""
    if scope.is_text_node:
        return
    for label in _labels(scope, index, flat, key):
        value = _following(label)
        if value is None and (parent := label.parent) is not None and parent.mem_id != scope.mem_id:
            value = _following(parent)
        if value is not None:
            yield value


def _labels(scope: LexborNode, index: TextIndex, flat: FlatTree, key: str) -> Iterator[LexborNode]:
    squeezed = f"{key.replace(' ', '')}:"
    longest = len(f" {key} : ")
    known: dict[int, str] = {}
    for opening, text_node in index.get(key[0], ()):
        if not squeezed.startswith(fold(opening[:longest]).translate(DROP_BLANKS)):
            continue
        element = text_node.parent
        while element is not None and element.mem_id != scope.mem_id and element.mem_id not in known:
            text = known[element.mem_id] = _start_of_text(element, flat, known, longest)
            if len(text) > longest:
                break
            if label_key(text) == key:
                yield element
                break
            if element.tag in SILENT_TAGS:
                break
            element = element.parent


def _start_of_text(element: LexborNode, flat: FlatTree, known: dict[int, str], longest: int) -> str:
    """The element's untrimmed text, cut off once it is longer than `longest`."""
    text = ""
    for piece, _ in pieces(element, flat, known):
        text = collapse(text + piece)
        if len(text) > longest:
            break
    return text[: longest + 1]


def _following(element: LexborNode) -> LexborNode | None:
    node = element.next
    while node is not None and not node.is_element_node and not (node.text_content or "").strip(BLANKS):
        node = node.next
    return node
