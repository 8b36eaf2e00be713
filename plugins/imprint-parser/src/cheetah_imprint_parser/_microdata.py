"""Microdata items, in the shape that `path` walks: each property is an array of its values.

A value that the page shows as text stays an element, so that it is read as what people see, not as JSON.
"""

from collections.abc import Iterator

from selectolax.lexbor import LexborNode

from ._json import type_name

_VALUE_ATTRIBUTES = {
    **dict.fromkeys(("audio", "embed", "iframe", "img", "source", "track", "video"), "src"),
    **dict.fromkeys(("a", "area", "link"), "href"),
    **dict.fromkeys(("data", "meter"), "value"),
    "object": "data",
    "time": "datetime",
}


def items_by_type(document: LexborNode) -> dict[str, list[object]]:
    """Every item, nested ones too. Through `itemref`, items can hold each other in a circle."""
    elements = document.css("[itemscope]")
    items: dict[int, dict[str, list[object]]] = {element.mem_id: {} for element in elements}
    by_id = {node.attrs.sget("id"): node for node in reversed(document.css("[id]"))}
    index: dict[str, list[object]] = {}
    for element in elements:
        item = items[element.mem_id]
        for node in _properties(element, by_id):
            for name in dict.fromkeys(node.attrs.sget("itemprop").split()):
                item.setdefault(type_name(name), []).append(items.get(node.mem_id, _value(node)))
        types = element.attrs.sget("itemtype").split()
        item["@type"], item["@id"] = [*types], [element.attrs.sget("itemid")]
        for name in {type_name(name) for name in types}:
            index.setdefault(name, []).append(item)
    return index


def _properties(item: LexborNode, by_id: dict[str, LexborNode]) -> Iterator[LexborNode]:
    referred = [by_id[name] for name in item.attrs.sget("itemref").split() if name in by_id]
    pending = [*item.iter(), *referred][::-1]
    seen = {item.mem_id}
    while pending:
        node = pending.pop()
        if node.mem_id in seen or not node.is_element_node:
            continue
        seen.add(node.mem_id)
        attributes = node.attributes
        if "itemprop" in attributes:
            yield node
        if "itemscope" not in attributes:
            pending.extend(reversed(list(node.iter())))


def _value(node: LexborNode) -> object:
    attributes = node.attributes
    # The standard has `content` on `meta` alone, but schema.org's own examples put it anywhere.
    for name in ("content", _VALUE_ATTRIBUTES.get(node.tag or "")):
        if name is not None and name in attributes:
            return attributes[name]
    return node
