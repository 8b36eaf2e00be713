"""Text for people, and from them."""

import heapq
import re
from collections.abc import Iterable

from ..protocol import shorten

# Control characters, line separators, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_MOST_COMPARED = 200
_UNITS_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION = r"([0-9]+(?:\.[0-9]+)?) ?(ms|s|m|h|d) ?"


def printable(text: str, *, but: str = "") -> str:
    """``text`` with anything that a terminal would act on written as an escape, line breaks too, ``but`` these."""
    pattern = re.compile(f"{_UNPRINTABLE.pattern}(?<![{re.escape(but)}])") if but else _UNPRINTABLE
    return pattern.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def did_you_mean(word: str, choices: Iterable[str], *, cutoff: float = 0.6) -> str:
    """A clause that names the nearest choice, or nothing if none is near."""
    import difflib

    word, choices = word[:100], list(choices)
    if len(choices) > _MOST_COMPARED:  # difflib takes 50 µs for each.
        pairs = {word[at : at + 2] for at in range(len(word) - 1)}
        choices = heapq.nlargest(
            _MOST_COMPARED,
            choices,
            lambda each: sum(map(each.__contains__, pairs)) - abs(len(each) - len(word)),
        )
    nearest = difflib.get_close_matches(word, choices, n=1, cutoff=cutoff)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def duration_ms(text: str) -> int:
    """Read a duration such as ``500ms``, ``2m`` or ``1h30m``. Raises `ValueError`."""
    if len(text) > 40 or not re.fullmatch(f"(?:{_DURATION})+", text.strip()):
        raise ValueError(
            f"{shorten(text, 40)!r} is not a duration; give a unit, as in 500ms, 30s, 2m, 1h or 7d"
        )
    total = round(sum(float(count) * _UNITS_MS[unit] for count, unit in re.findall(_DURATION, text)))
    if not 0 < total <= 36_500 * _UNITS_MS["d"]:
        raise ValueError(f"{text!r} is not between 1ms and 100 years")
    return total
