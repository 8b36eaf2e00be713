"""Telling whether a struck price was asked for, and whether a later one replaces it."""

import re
from itertools import takewhile

from selectolax.lexbor import LexborNode

from ._rules import Rule
from ._text import lineage

_NAMES_STRUCK = re.compile(r"(?i)(?:^|[\s,>+~(])(?:del|s|strike)(?![\w-])|line-through")
_ITEM_TAGS = frozenset({"li", "tr", "article"})
_TITLES = "a, img, h1, h2, h3, h4, h5, h6"


def asks_for_struck(rule: Rule) -> bool:
    selectors = [rule.selector, *(step.selector for step in rule.steps)]
    parts = [part for each in selectors if each for part in (each, *each.inner)]
    return any(_NAMES_STRUCK.search(part.in_document) for part in parts)


def may_be_another_item(later: LexborNode, struck: LexborNode) -> bool:
    """Whether `later` has a row, a title, a link or a picture that `struck` does not share."""
    shared = {node.mem_id for node in lineage(struck)}
    own = list(takewhile(lambda node: node.mem_id not in shared, lineage(later)))
    return any(node.tag in _ITEM_TAGS for node in own) or (
        len(own) > 1 and own[-1].css_first(_TITLES) is not None
    )
