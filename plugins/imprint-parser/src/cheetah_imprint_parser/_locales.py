"""What CLDR knows of locales and currencies. Babel is imported late: that is slow, and few parses need it."""

import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple


class Conventions(NamedTuple):
    decimal_mark: str
    months: tuple[tuple[str, int], ...]  # Each name in `plain_case`, with its number. The longest come first.


def plain_case(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\u0130", "i").upper().lower()


@lru_cache(maxsize=256)
def conventions_of(name: str) -> Conventions:
    """Raises ValueError for an unknown locale."""
    from babel import Locale, UnknownLocaleError
    from babel.numbers import get_decimal_symbol

    try:
        locale = Locale.parse(name.replace("-", "_"))
    except (UnknownLocaleError, OSError) as error:
        raise ValueError(name) from error
    months = {
        (" ".join(plain_case(spelling).split()), number)
        for context in ("format", "stand-alone")
        for width in ("wide", "abbreviated")
        for number, month in locale.months[context][width].items()
        for spelling in (month, month.rstrip("."))
    }
    ordered = sorted(months, key=lambda month: (-len(month[0]), month))
    return Conventions(get_decimal_symbol(locale), tuple(ordered))


@lru_cache(maxsize=256)
def conventions_of_lang(lang: str) -> Conventions | None:
    """For a `lang` attribute, whose last subtags may be ones that CLDR lacks."""
    subtags = lang.strip().replace("_", "-").split("-")[:3]
    if subtags[0].lower() not in ("und", "zxx", "mul", "root"):
        for count in range(len(subtags), 0, -1):
            with suppress(ValueError):
                return conventions_of("-".join(subtags[:count]))
    return None


@cache
def currency_codes() -> frozenset[str]:
    from babel.numbers import list_currencies

    return frozenset(list_currencies())
