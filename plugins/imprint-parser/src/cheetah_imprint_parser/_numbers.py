"""Finding a number in text. Digits that are not grouped as a number's are make it invalid, not a guess."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from itertools import groupby

from . import _currencies as currencies
from ._text import PLAIN, RAISED, STRUCK, STRUCK_RAISED

NUMERIC_TYPES = frozenset({"number", "price", "integer"})

_JOINED = r"[.,'\u2019][0-9]++| [0-9]{3}(?![0-9])"
_SPACED_CENTS = r"[.,] [0-9]{2}(?![0-9]| ?%)"
_AFTER_CENTS = r"(?<=[.,][0-9]{2}) "
_OPENING_MARK = r"(?:(?<![^\W_])(?<![.,])[.,])?"
_NUMBER_RUN = re.compile(rf"{_OPENING_MARK}[0-9]++(?:{_JOINED})*+")
_COUNT = (
    r"[.,]? [1-9][0-9]{1,2}\+? (?i:left|sold|bought|remaining|available|in stock|reviews|ratings|bids|orders"
    r"|items|units|pieces|pcs|verkauft|stück|vendus|vendidos)\b"
)
_PRICE_RUN = re.compile(
    rf"{_OPENING_MARK}[0-9]++(?:(?!{_AFTER_CENTS}|{_COUNT})(?:{_JOINED}|{_SPACED_CENTS}))*+"
)
_LOOSE_END = re.compile(r" ([1-9][0-9]{1,2})\Z")
_NEXT_WORD = re.compile(r" ([^\W\d_]+)")
# Words that go on about a price, so that the digits before them count nothing.
_OF_A_PRICE = re.compile(
    r"(?i)each|ea|per|an?|for|from|to|or|and|off|only|now|was|with|plus|total|net|gross|monthly|[ie][nx][ck]l?"
    r"|(?:in|ex)cluding|ex|vat|pro|bis|statt|netto|brutto|par|à|ttc|ht|por|cada|tot|till|pr|p"
)
_RANGE = re.compile(r"[-\u2013]| (?:to|bis|à|tot|till|до) ")
_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")
_LOOKS_GROUPED = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_WHOLE_PART = re.compile(r"[0-9]*+|[0-9]{1,3}(?:[^0-9][0-9]{2,3})*[^0-9][0-9]{3}")
_NOT_A_DIGIT = re.compile(r"[^0-9]")

_MINUS = re.compile(r"(?<![^\W_])[-\u2212\u2013](?:([A-Z]{0,2}[^\w\s\-\u2212\u2013]|[^\W\d_]{2,3}) ?)?\Z")
_MINUS_REACH = 5
_WORD_AFTER = re.compile(r" [^\W\d_]")

_RAISED_CENTS = re.compile(r" ?[.,]?([^\w\s]?)([0-9]{2})(?![0-9]|[.,][0-9]| ?%)")
_ENDS_WHOLE = re.compile(r"(?<=[0-9])[.,]? ?([^\w\s]?) ?$")
_BRACKETS = re.compile(r"([^()]*)\(([^()]*)\0([^()]*)\)([^()]*)")


class AmbiguousNumber(Exception):
    """A run can be read in two ways. The message says which, and how to choose."""


def is_plain(text: str) -> bool:
    """Whether `text` is a number as programs write one."""
    return _PLAIN.fullmatch(text) is not None


def find_number(
    text: str, settings: str | None, kind: str, decimal_mark: str | None, page_mark: Callable[[], str | None]
) -> int | float | None:
    """`settings` says how each character is set. `page_mark` is asked only about an ambiguous run."""
    cents: dict[int, str] = {}
    if kind == "price":
        run, cents = _price_to_pay(text, settings)
        if run and run.end() not in cents:
            _check_end(run)
    else:
        run = _NUMBER_RUN.search(text if settings is None else _keep_apart(text, settings))
    if run is None:
        return None
    digits = run[0].replace(". ", ".").replace(", ", ",")
    mark = decimal_mark or _guess_mark(digits)
    if mark is None and kind == "number" and _LOOKS_GROUPED.fullmatch(digits) and not (mark := page_mark()):
        raise AmbiguousNumber(f"{digits} could be thousands or a fraction; set locale or decimal")
    whole, _, fraction = digits.partition(mark) if mark else (digits, "", "")
    if not _WHOLE_PART.fullmatch(whole) or _NOT_A_DIGIT.search(fraction):
        return None
    fraction = fraction or cents.get(run.end(), "")
    sign = "-" if _is_negated(run.string, run.start()) or _is_bracketed(run, bool(fraction)) else ""
    return to_number(f"{sign}{_NOT_A_DIGIT.sub('', whole)}.{fraction}", kind)


def _price_to_pay(text: str, settings: str | None) -> tuple[re.Match[str] | None, dict[int, str]]:
    """Struck text counts only if there is no price without it, and then a raised number likewise."""
    if settings is None:
        return _price_run(text), {}
    joined, cents = _join_cents(text, settings, (PLAIN, RAISED))
    run = _price_run(joined)
    # A bare whole number before a word, as in `2 left`, gives way to a struck one that has a currency.
    if run and not (run[0].isdigit() and _WORD_AFTER.match(joined, run.end()) and not _has_currency(run)):
        return run, cents
    joined, all_cents = _join_cents(text, settings, (PLAIN, RAISED, STRUCK, STRUCK_RAISED))
    other = _price_run(joined)
    if other and (not run or (run.end() not in cents and _has_currency(other))):
        return other, all_cents
    return (run, cents) if run else (_price_run(text), {})


def _check_end(run: re.Match[str]) -> None:
    """In `$20 100 points`, nothing says whether the last digits go with the currency or with the word."""
    end, word = _LOOSE_END.search(run[0]), _NEXT_WORD.match(run.string, run.end())
    if (
        end
        and word
        and _has_currency(run)
        and not (currencies.certainty(word[1]) or _OF_A_PRICE.fullmatch(word[1]))
    ):
        raise AmbiguousNumber(
            f"{end[1]} could end the price or count what follows it; narrow the text with regex"
        )


def _has_currency(run: re.Match[str]) -> bool:
    return currencies.beside(run.string, *run.span()) > 0


def _price_run(text: str) -> re.Match[str] | None:
    runs = [run for run in _PRICE_RUN.finditer(text) if not text.startswith(("%", " %"), run.end())]
    if len(runs) < 2:
        return runs[0] if runs else None
    best = max(range(len(runs)), key=lambda index: currencies.beside(text, *runs[index].span()))
    # Both ends of a range such as `10-20 €` have its currency.
    is_range = best > 0 and _RANGE.fullmatch(text, runs[best - 1].end(), runs[best].start())
    return runs[best - 1 if is_range else best]


def _stretches(text: str, settings: str) -> list[tuple[str, str]]:
    groups = groupby(zip(text, settings, strict=True), key=lambda pair: pair[1])
    return [("".join(character for character, _ in group), setting) for setting, group in groups]


def _keep_apart(text: str, settings: str) -> str:
    """The text, with a bar wherever digits that are set differently would run together."""
    joined = ""
    for part, _ in _stretches(text, settings):
        joined += f"|{part}" if joined[-2:].rstrip(" ")[-1:].isdigit() and part[0].isdigit() else part
    return joined


def _join_cents(text: str, settings: str, wanted: tuple[str, ...]) -> tuple[str, dict[int, str]]:
    """The `wanted` text without its raised numbers, and the cents among those, by where their run ends."""
    joined, cents = "", {}
    for part, setting in _stretches(text, settings):
        if setting not in wanted:
            part = "" if joined.endswith(" ") else " "
        elif setting in (RAISED, STRUCK_RAISED):
            before = _ENDS_WHOLE.search(joined, max(len(joined) - 4, 0))
            raised = _RAISED_CENTS.match(part)
            if (
                before
                and raised
                and all(currencies.certainty(sign) for sign in (before[1], raised[1]) if sign)
            ):
                cents[before.start()] = raised[2]
                joined, part = joined[: before.start()], before[1] + raised[1] + part[raised.end() :]
            elif part.strip().isdigit() and not joined.endswith((".", ",")):
                part = " "  # A footnote or a power.
        if joined[-2:].rstrip(" ")[-1:].isdigit() and part[:1].isdigit():
            joined += "|"
        joined += part
    return joined, cents


def _is_bracketed(run: re.Match[str], has_fraction: bool) -> bool:
    """Whether the text is an amount in an accountant's brackets, with no more than a currency or `%` beside it."""
    text = run.string
    match = _BRACKETS.fullmatch(f"{text[: run.start()]}\0{text[run.end() :]}") if "(" in text else None
    if match is None:
        return False
    signs = [sign for part in match.groups() if (sign := part.strip(" .")) not in ("", "%")]
    return all(currencies.certainty(sign) == 2 for sign in signs) and (has_fraction or bool(signs))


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
    minus = _MINUS.search(text, max(start - _MINUS_REACH, 0), start)
    if minus is None or (minus[1] and currencies.certainty(minus[1]) < 2):
        return False
    # Anywhere but at the start, a dash more often joins two phrases.
    return minus[0][0] != "\u2013" or minus.start() == 0
