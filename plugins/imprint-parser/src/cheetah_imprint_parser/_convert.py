"""Conversions other than numbers. Each gives None for text that is invalid."""

import re
from contextlib import suppress
from datetime import date, datetime

import ada_url

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

_ISO_8601 = re.compile(
    r"""
    (?P<day> \d{4}-\d\d-\d\d | \d{8} | \d{4}-?W\d\d-?\d )
    (?: [Tt\ ] (?:[01]\d|2[0-4]) (?: :?[0-5]\d (?: :?(?:[0-5]\d|60) )? )? (?:[.,]\d+)?
        (?: [Zz] | [-+\u2212](?:[01]\d|2[0-3]) (?: :?[0-5]\d )? )?
    )?
    """,
    re.ASCII | re.VERBOSE,
)
_DATE_PARTS = {"%Y": "year", "%m": "month", "%B": "month", "%b": "month", "%d": "day"}


def resolve_url(reference: str, base: str | None) -> str | None:
    """Resolve as a browser does."""
    if base is not None:
        with suppress(ValueError):
            return ada_url.join_url(base, reference)
    with suppress(ValueError):
        return ada_url.normalize_url(reference)
    return None


def to_url(text: str, base: str | None) -> str | None:
    url = resolve_url(text, base)
    return url if url is not None and url.startswith(("http://", "https://")) else None


def to_date(text: str, date_format: str | None) -> str | None:
    if date_format is not None:
        # Month names are English, since the worker never leaves the C locale for dates.
        with suppress(ValueError):
            return datetime.strptime(text, date_format).date().isoformat()
    if match := _ISO_8601.fullmatch(text):
        with suppress(ValueError):
            return date.fromisoformat(match["day"]).isoformat()
    return None


def check_date_format(date_format: str) -> None:
    """Raises ValueError, saying what is wrong."""
    directives = [found for found in re.findall("%.?", date_format) if found != "%%"]
    for directive in directives:
        if directive not in _DATE_PARTS:
            raise ValueError(f"{directive!r} is not one of {' '.join(_DATE_PARTS)}")
    if sorted(_DATE_PARTS[directive] for directive in directives) != ["day", "month", "year"]:
        raise ValueError("needs the year (%Y), the month (%m, %B or %b) and the day (%d), once each")
