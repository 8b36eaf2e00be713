"""Telling whether the first row below a table's headers gives the units of its columns."""

import re
from collections.abc import Sequence
from typing import Literal

from . import _currencies as currencies

_SYMBOL = re.compile(
    r"[nµμmcdkhMGT]?(?:m|g|[lL]|t|s|A|V|W|Wh|Ah|VA|J|N|Nm|Pa|Hz|B|bit|bps|mol|bar|cal|eV|Ω)[²³23]?|[KMGT]i?B|[KkMhd]"
    r"|[°º] ?[CF]?|[℃℉%‰#]|(?:in|ft|yd|mi)[²³23]?|lbs?|oz|gal|ha|hp|psi|mph|kph|mpg|rpm|pp[mb]|dBA?|mmHg|px|pct"
    r"|(?i:(?:sec|second|min|minute|hr|hour|day|week|month|yr|year|(?:kilo|centi|milli)?(?:gram|met(?:re|er)|lit(?:re|er))"
    r"|ton|tonne|pound|ounce|mile|acre|byte|degree|piece|pc|unit|person|thousand|million|billion)s?"
    r"|inch(?:es)?|feet|percent|cent|count|number|people|capita|mn|bn|mio|mrd|['\u2019]000s?)"
)
_JOINS = re.compile(r"(?:^in |\bper 1[0,]+|\b(?:per|of|sq|cu)\b|[\s/·*^.()\[\]])+")
# A letter or two may as well be a grade, or a mark for a missing figure.
_MAY_BE_A_MARK = re.compile(r"[A-Z#]|n[ms]")
_NOTHING = re.compile(r"[-\u2013\u2014.\u2026?*\s]*")
_NO_FIGURE = re.compile(r"(?i)\W*(?:n\W?[ad]|none|nil|null|nan|tb[acd]|unknown|x)?\W*")
_CAPTION = re.compile(r"(?i)\W*(?:units?(?: of measure(?:ment)?)?|einheit(?:en)?|unités?|unidad(?:es)?)\W*")
_FIGURE = re.compile(r"[^\w]*(?:[A-Z]{3} ?)?[0-9]")


def judge_units(row: Sequence[str], below: Sequence[Sequence[str]]) -> Literal["units", "unsure", "data"]:
    """`below` has, for each cell of the row, some of the texts in its column."""
    over_figures: list[str] = []
    over_words: list[str] = []
    for number, (text, column) in enumerate(zip(row, below, strict=True)):
        if _NOTHING.fullmatch(text) or (number == 0 and _CAPTION.fullmatch(text)):
            continue
        filled = [each for each in column if not _NO_FIGURE.fullmatch(each)]
        has_figures = 2 * sum(_FIGURE.match(each) is not None for each in filled) > len(filled)
        (over_figures if has_figures else over_words).append(text)
    if not over_figures or any(map(_is_figure, over_figures)):
        return "data"
    if all(map(_is_unit, over_figures)):
        is_captioned = _CAPTION.fullmatch(row[0])
        may_be_marks = not is_captioned and all(map(_MAY_BE_A_MARK.fullmatch, over_figures))
        return "unsure" if over_words or may_be_marks else "units"
    if over_words or all(map(_NO_FIGURE.fullmatch, over_figures)):
        return "data"
    return "units" if _CAPTION.fullmatch(row[0]) else "unsure"


def _is_figure(text: str) -> bool:
    """Whether it begins with a number, and is no unit."""
    return _FIGURE.match(text) is not None and not _is_unit(text)


def _is_unit(text: str) -> bool:
    words = [word for word in _JOINS.split(text) if word]
    if not words:
        return "per " in text
    return all(_SYMBOL.fullmatch(word) or _is_money(word) for word in words)


def _is_money(word: str) -> bool:
    """Such as `EUR`, `$` or `£bn`."""
    return any(
        currencies.certainty(each) == 2 for each in (word, re.sub(r"(?<=\W)(?:k|m|mn|bn|000s?)$", "", word))
    )
