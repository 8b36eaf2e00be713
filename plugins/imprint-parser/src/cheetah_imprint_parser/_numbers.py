"""Finding a number in text. Digits that are not grouped as a number's are make it invalid, not a guess."""

import math
import re
import unicodedata
from decimal import Decimal

NUMERIC_TYPES = frozenset({"number", "price", "integer"})

_JOINED = r"[.,'\u2019][0-9]++| [0-9]{3}(?![0-9])"
_SPACED_CENTS = r"[.,] [0-9]{2}(?![0-9]| ?%)"
_OPENING_MARK = r"(?:(?<![^\W_])(?<![.,])[.,])?"
_NUMBER_RUN = re.compile(rf"{_OPENING_MARK}[0-9]++(?:{_JOINED})*+")
_PRICE_RUN = re.compile(rf"{_OPENING_MARK}[0-9]++(?:{_JOINED}|{_SPACED_CENTS})*+")
_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_LOOKS_GROUPED = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_WHOLE_PART = re.compile(r"[0-9]*+|[0-9]{1,3}(?:[^0-9][0-9]{2,3})*[^0-9][0-9]{3}")
_NOT_A_DIGIT = re.compile(r"[^0-9]")


def is_plain(text: str) -> bool:
    """Whether `text` is a number as programs write one."""
    return _PLAIN.fullmatch(text) is not None


def find_number(text: str, kind: str, decimal_mark: str | None) -> int | float | None:
    if kind == "price":
        runs = (run for run in _PRICE_RUN.finditer(text) if not text.startswith(("%", " %"), run.end()))
        run = next(runs, None)
    else:
        run = _NUMBER_RUN.search(text)
    if run is None:
        return None
    digits = run[0].replace(". ", ".").replace(", ", ",")
    mark = decimal_mark or _guess_mark(digits)
    whole, _, fraction = digits.partition(mark) if mark else (digits, "", "")
    if not _WHOLE_PART.fullmatch(whole) or _NOT_A_DIGIT.search(fraction):
        return None
    sign = "-" if _is_negated(text, run.start()) else ""
    return to_number(f"{sign}{_NOT_A_DIGIT.sub('', whole)}.{fraction}", kind)


def to_number(literal: str, kind: str) -> int | float | None:
    """Whole values are exact integers. What a JSON reader could not hold as a double is invalid."""
    rounded = float(literal)
    if not math.isfinite(rounded):
        return None
    if rounded == 0:  # Settled here, because Decimal refuses the most extreme exponents.
        is_zero = not literal.lower().partition("e")[0].strip("-0.")
        return 0 if is_zero or kind != "integer" else None
    exact = Decimal(literal)
    if exact == exact.to_integral_value():
        return int(exact)
    if kind == "integer":
        return None
    return int(rounded) if rounded.is_integer() else rounded


def _guess_mark(digits: str) -> str | None:
    last = max(digits.rfind("."), digits.rfind(","))
    if last < 0 or digits.count(digits[last]) > 1 or _LOOKS_GROUPED.fullmatch(digits):
        return None
    return digits[last]


def _is_negated(text: str, start: int) -> bool:
    before = text[max(start - 3, 0) : start]
    if before and unicodedata.category(before[-1]) == "Sc":
        before = before[:-1]
    return before.endswith(("-", "\u2212")) and not before[-2:-1].isalnum()


def decimal_mark_of(locale: str) -> str:
    """The mark that CLDR gives a locale for ASCII digits. Raises ValueError for an unknown locale."""
    # Babel takes longer to import than most definitions take to compile, and few of them name a locale.
    from babel import Locale, UnknownLocaleError
    from babel.numbers import get_decimal_symbol

    try:
        return get_decimal_symbol(Locale.parse(locale.replace("-", "_")))
    except (UnknownLocaleError, OSError) as error:
        raise ValueError(locale) from error
