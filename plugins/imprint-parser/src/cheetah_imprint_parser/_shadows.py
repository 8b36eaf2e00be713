"""Declarative shadow roots. Each root's content becomes the children of its `template`, where selectors reach it."""

from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from ._text import FlatTree

# Chrome writes `shadowmode` when it saves MHTML.
_ROOTS = "template:is([shadowrootmode=open i], [shadowrootmode=closed i], [shadowmode])"


class Shadows:
    """Changes the document, so it is made before anything else reads that."""

    def __init__(self, document: LexborNode) -> None:
        self.flat: FlatTree = {}
        self._ranks: dict[int, int] = {}
        # Most pages have no template, which a search by tag finds out soonest.
        roots = document.css(_ROOTS) if document.parser.tags("template") else []
        for rank, root in enumerate(roots, 1):  # The list grows as inner roots come to light.
            host = root.parent
            if host is None or host.mem_id in self.flat:
                continue
            for node in list(_content(root)):
                root.insert_child(node, move=True)
            self._ranks.update((node.mem_id, rank) for node in root.traverse(include_text=True))
            self._assign_slots(host, root)
            roots.extend(inner for inner in root.css(_ROOTS) if inner.mem_id != root.mem_id)

    def _assign_slots(self, host: LexborNode, root: LexborNode) -> None:
        by_slot: dict[str, list[LexborNode]] = {}
        for node in host.iter(include_text=True):
            if node.is_text_node:
                by_slot.setdefault("", []).append(node)
            elif node.is_element_node and node.mem_id != root.mem_id:
                by_slot.setdefault(node.attrs.sget("slot"), []).append(node)
        for slot in root.css("slot"):
            if assigned := by_slot.pop(slot.attrs.sget("name"), None):
                self.flat[slot.mem_id] = (assigned, [])
        unslotted = [node for nodes in by_slot.values() for node in nodes]
        self.flat[host.mem_id] = (list(root.iter(include_text=True)), unslotted)

    def rank(self, node: LexborNode) -> int:
        """0 in the document itself, and then a number for each root, outer ones first."""
        return self._ranks.get(node.mem_id, 0)


def _content(template: LexborNode) -> Iterator[LexborNode]:
    for fragment in template.template_fragments()[:1]:
        yield from fragment.iter(include_text=True)
