"""Conversions other than numbers and dates. Each gives None for text that is invalid."""

from contextlib import suppress

import ada_url

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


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
