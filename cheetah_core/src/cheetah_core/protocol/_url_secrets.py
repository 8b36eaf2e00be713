"""Finds the secrets that URLs carry, in any text: passwords, tokens and signatures.

A mask never covers white space, a quote or a shell's operator. So no code runs that the masked text gives no sign of,
and text that is JSON stays JSON.
"""

import re
from collections.abc import Collection, Iterator
from typing import Any

MASK = "********"

_NAME = r"[A-Za-z0-9_.%\[\]-]{1,64}"
# A name that ends in one of these, or has it as a word.
_SECRET_NAME = re.compile(
    r"(token|secret|passw(or)?d|signature|credentials?|(api|access|private|subscription)[_-]?key|session[_-]?id"
    r"|(\A|[^a-z])(sig|pwd|pass|auth|authorization|jwt|hmac|otp))(\]|%5d)?\Z"
)
# These are as often a sort key or a country's code, and count only with a long value.
_DOUBTFUL_NAMES = frozenset({"key", "code", "ticket"})
_LONG = 16

_URL = re.compile(r"""://(?:[^\s"'\\`<>]|\\u0026)+""")
_QUOTED_START = re.compile(r"""(\A|["'])[A-Za-z][A-Za-z0-9+.:-]{0,30}\Z""")
_PLAIN = re.compile(r"[^;|&()$]+")  # Between a shell's operators.
_PASSWORD = re.compile(
    r"://(?:[^:/?#\[]{0,256}:(?:([^/?#]{1,2048})|(?!\d+[/?#])([^@]{1,2048}))|([A-Za-z0-9_-]{20,2048}))@"
)
# HTML writes the ampersand as &amp;, some JSON as \u0026, and a URL inside another as %26.
_START = rf"(?:&amp;|\\u0026|%26|%3[Ff]|[?&#;])({_NAME}?)(?:=|%3[Dd])"
_PARAMETER = re.compile(rf"{_START}(?=((?:(?!%26)[^&#;\\]){{1,8192}}))")  # One may hold another.
_ANY_PARAMETER = re.compile(rf"{_START}([A-Za-z0-9%._~+/=:!*@,^-]+)")
_LINE_OF_SHELL = re.compile(r"(?:[^;|&()]|&(?!&)|(?<=&amp);)+")
_URL_KEY = re.compile(r"(\A|_)urls?\Z")


def is_url_key(key: str) -> bool:
    """Whether a field's name says that it holds a URL, or a list of them."""
    return bool(_URL_KEY.search(key))


def _is_secret(parameter: re.Match[str]) -> bool:
    name = parameter[1].lower()
    return bool(_SECRET_NAME.search(name)) or (name in _DOUBTFUL_NAMES and len(parameter[2]) >= _LONG)


def _spans(text: str, *, anywhere: bool = False) -> Iterator[tuple[int, int]]:
    for url in _URL.finditer(text) if "@" in text or "=" in text or "%3" in text else ():
        start, end = url.span()
        opening = _QUOTED_START.search(text, max(start - 32, 0), start)
        if not (opening and text[end : end + 1] == opening[1]):  # Then an operator ends it, as in a shell.
            end = (_LINE_OF_SHELL.match(text, start, end) or url).end()
        password = _PASSWORD.match(text, start, end)
        secrets = [password.span(password.lastindex or 0)] if password else []
        secrets += [each.span(2) for each in _PARAMETER.finditer(text, start, end) if _is_secret(each)]
        yield from (piece.span() for secret in secrets for piece in _PLAIN.finditer(text, *secret))
    if anywhere and "=" in text:
        yield from (each.span(2) for each in _ANY_PARAMETER.finditer(text) if _is_secret(each))


def mask_urls(text: str, only: Collection[str] | None = None, *, anywhere: bool = False) -> str:
    """``text`` with a mask for each secret of a URL, or for those among ``only``.

    ``anywhere`` also takes a query with no scheme and host before it, which in a command could be code.
    """
    pieces: list[str] = []
    end = 0
    for start, stop in sorted(_spans(text, anywhere=anywhere), key=lambda span: (span[0], -span[1])):
        if start >= end and (only is None or text[start:stop] in only):
            pieces += text[end:start], MASK
            end = stop
    return "".join([*pieces, text[end:]]) if pieces else text


def blot_urls(data: bytes) -> bytes:
    """Like `mask_urls`, for output, in which every byte has to keep its place."""
    blotted = bytearray(data)
    for start, stop in _spans(data.decode("latin-1"), anywhere=True):
        blotted[start:stop] = b"*" * (stop - start)
    return bytes(blotted)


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
