"""Finds the secrets that URLs carry, in any text: passwords, tokens and signatures.

A mask never covers white space, a quote or what separates commands in a shell. So it cannot hide code in a
line of shell, and text that is JSON stays JSON.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

MASK = "********"

_VALUE = r"[A-Za-z0-9%._~+/=:-]"
_NAME = r"[A-Za-z0-9_.%\[\]-]{1,64}"
# A name that ends in one of these, or has it as a word.
_SECRET_NAME = re.compile(
    r"(token|secret|passw(or)?d|signature|credentials?|(api|access|private|subscription)[_-]?key|session[_-]?id"
    r"|(\A|[^a-z])(sig|pwd|pass|auth|authorization|jwt|hmac|otp))(\]|%5d)?\Z"
)
# These are as often a sort key or a country's code, and count only with a long value.
_DOUBTFUL_NAMES = frozenset({"key", "code", "ticket"})
_LONG = 16

_USER = r"[A-Za-z0-9%._~+=!$*,@-]"
_PASSWORD = re.compile(rf"://(?:{_USER}{{0,256}}:((?:{_USER}|:){{1,2048}})|([A-Za-z0-9_-]{{20,2048}}))@")
# HTML writes the ampersand as &amp;, and some JSON as \u0026.
_PARAMETER = re.compile(rf"[?&#\\](?:(?<=&)amp;|(?<=\\)u0026|(?<!\\))({_NAME})=({_VALUE}+)")
_URL_KEY = re.compile(r"(\A|_)urls?\Z")


def is_url_key(key: str) -> bool:
    """Whether a field's name says that it holds a URL, or a list of them."""
    return bool(_URL_KEY.search(key))


def _spans(text: str) -> Iterator[tuple[int, int]]:
    for match in _PASSWORD.finditer(text) if "@" in text else ():
        yield match.span(1 if match[1] else 2)
    for match in _PARAMETER.finditer(text) if "=" in text else ():
        name = match[1].lower()
        if _SECRET_NAME.search(name) or (name in _DOUBTFUL_NAMES and len(match[2]) >= _LONG):
            yield match.span(2)


def mask_urls(text: str, only: Collection[str] | None = None) -> str:
    """``text`` with a mask for each secret of a URL, or for those among ``only``."""
    pieces: list[str] = []
    end = 0
    for start, stop in sorted(_spans(text)):
        if start >= end and (only is None or text[start:stop] in only):
            pieces += text[end:start], MASK
            end = stop
    return "".join([*pieces, text[end:]]) if pieces else text


def url_secrets(text: str) -> set[str]:
    return {text[start:stop] for start, stop in _spans(text)}


def without_echoes(value: Any, secrets: Collection[str], *, in_url: bool = False) -> Any:
    """A payload or an event, with a mask wherever one of its URL fields repeats one of ``secrets``.

    Its caller sent those, and so loses nothing. Other fields are content, which stays exact.
    """
    if isinstance(value, dict):
        return {
            key: without_echoes(item, secrets, in_url=isinstance(key, str) and is_url_key(key))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [without_echoes(item, secrets, in_url=in_url) for item in value]
    return mask_urls(value, secrets) if in_url and isinstance(value, str) else value
