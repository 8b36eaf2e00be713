"""Telling whether a currency stands beside a number."""

import re
import unicodedata

from ._locales import currency_codes

_ABBREVIATIONS = frozenset(
    {"kr", "zł", "kč", "ft", "lei", "tl", "rs", "rp", "rm", "fr", "euro", "euros", "dollar", "dollars"}
    | {"лв", "грн", "\u0440\u0443\u0431", "円", "元", "원", "đ"}
)
_ALSO_WORDS = frozenset({"ALL", "TOP", "TRY", "CUP", "PEN", "GEL", "MAD", "BOB", "MOP", "SOS", "ft"})
_LEADING_SIGNS = ("$", "£", "¥", "₹")
_TOKEN = r"[A-Z]{0,2}[^\w\s]|[^\W\d_]++"
_BEFORE = re.compile(r"([^\W\d_]++|[^\w\s])\.? ?[-\u2212]?$")
_AFTER = re.compile(rf"(?:[.,][-\u2013]{{0,2}})?( ?)({_TOKEN})( ?)([.,]?[0-9])?")
_REACH = 12


def certainty(token: str) -> int:
    """2 for a currency's sign or code, 1 for one that is also an everyday word, and 0 for anything else."""
    if token in _ALSO_WORDS:
        return 1
    if (token and unicodedata.category(token[-1]) == "Sc") or token.lower() in _ABBREVIATIONS:
        return 2
    return 2 if len(token) == 3 and token.isupper() and token in currency_codes() else 0


def beside(text: str, start: int, end: int) -> int:
    """The `certainty` of the currency that goes with the number at `text[start:end]`."""
    tokens = []
    if before := _BEFORE.search(text, max(start - _REACH, 0), start):
        tokens.append(before[1])
    if after := _AFTER.match(text, end):
        gap, token, next_gap, next_number = after.groups()
        # Between two numbers, a currency goes with the nearer, or with the side on which it is usually written.
        leads = token.endswith(_LEADING_SIGNS) if gap == next_gap else bool(gap)
        if not (next_number and leads):
            tokens.append(token)
    return max(map(certainty, tokens), default=0)
