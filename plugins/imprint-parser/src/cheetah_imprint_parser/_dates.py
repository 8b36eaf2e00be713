"""The types `date` and `datetime`. Each conversion gives None for text that is invalid."""

import re
from collections import Counter
from contextlib import suppress
from datetime import date, datetime

from ._locales import Conventions, plain_case

_ISO_8601 = re.compile(
    r"""
    (?P<day> \d{4}-\d\d-\d\d | \d{8} | \d{4}-?W\d\d-?\d )
    (?P<time> [Tt\ ] (?:[01]\d|2[0-4]) (?: :?[0-5]\d (?P<seconds> :?(?:[0-5]\d|60) )? )?
        (?P<fraction>[.,]\d+)?
        (?: [Zz] | [-+\u2212](?:[01]\d|2[0-3]) (?: :?[0-5]\d )? )?
    )?
    """,
    re.ASCII | re.VERBOSE,
)
_DIRECTIVE = re.compile("%.?")
_PARTS = {
    "%Y": "year",
    "%m": "month",
    "%B": "month",
    "%b": "month",
    "%d": "day",
    "%H": "hour",
    "%I": "hour",
    "%p": "half",
    "%M": "minute",
    "%S": "second",
    "%f": "fraction",
    "%z": "offset",
}
_MONTH_NAMES = ("%B", "%b")


def to_date(text: str, date_format: str | None, conventions: Conventions | None) -> str | None:
    if date_format is not None and (moment := _by_format(text, date_format, conventions)):
        return moment.date().isoformat()
    if match := _ISO_8601.fullmatch(text):
        with suppress(ValueError):
            return date.fromisoformat(match["day"]).isoformat()
    return None


def to_datetime(text: str, date_format: str | None, conventions: Conventions | None) -> str | None:
    if date_format is not None and (moment := _by_format(text, date_format, conventions)):
        return moment.isoformat()
    match = _ISO_8601.fullmatch(text)
    # Python would take a fraction of an hour or a minute for one of a second.
    if match and match["time"] and (match["seconds"] or not match["fraction"]):
        with suppress(ValueError):
            day = date.fromisoformat(match["day"])
            clock = match["time"][1:].upper().replace("\u2212", "-")
            return datetime.fromisoformat(f"{day}T{clock}").isoformat()
    return None


def _by_format(text: str, date_format: str, conventions: Conventions | None) -> datetime | None:
    if conventions is not None and any(found in _MONTH_NAMES for found in _DIRECTIVE.findall(date_format)):
        # No text has a NUL, so a number between two of them can only have been a name.
        numeric = "".join(
            "\0%m\0" if piece in _MONTH_NAMES else piece if piece[0] == "%" else plain_case(piece)
            for piece in re.findall("%.|[^%]+", date_format)
        )
        plain = re.sub(r"(?<=[0-9])z\b", "Z", plain_case(text))  # Only the capital is an offset.
        for name, number in conventions.months:
            if name in plain:
                with suppress(ValueError):
                    return datetime.strptime(plain.replace(name, f"\0{number}\0", 1), numeric)
    # These month names are English, since the worker never leaves the C locale for dates.
    with suppress(ValueError):
        return datetime.strptime(text, date_format)
    return None


def check_date_format(date_format: str, needs_time: bool) -> None:
    """Raises ValueError, saying what is wrong."""
    directives = [found for found in _DIRECTIVE.findall(date_format) if found != "%%"]
    for directive in directives:
        if directive not in _PARTS:
            raise ValueError(f"{directive!r} is not one of {' '.join(_PARTS)}")
    parts = Counter(_PARTS[directive] for directive in directives)
    if any(parts[part] != 1 for part in ("year", "month", "day")):
        raise ValueError("needs the year (%Y), the month (%m, %B or %b) and the day (%d), once each")
    for part, count in parts.items():
        if count > 1:
            raise ValueError(f"names the {part} more than once")
    if ("%I" in directives) != ("%p" in directives):
        raise ValueError("%I and %p go together; %H is the hour from 0 to 23")
    if needs_time and not parts["hour"]:
        raise ValueError("needs the hour (%H, or %I with %p) for the type datetime")
