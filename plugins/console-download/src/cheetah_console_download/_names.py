"""Chooses file names. Whoever suggests one, it comes out as a single harmless path component."""

import itertools
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from ._params import Wanted

_MAX_NAME_BYTES = 255
# Control characters, bidirectional overrides, surrogates, and the core's escapes for raw bytes.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U0010fe80-\U0010feff]")
_EXTENSION = re.compile(r"(?<=.)(\.tar)?\.\w{1,10}$")


def _basename(text: str | None) -> str:
    name = _UNSAFE.sub("_", re.split(r"[/\\]", text or "")[-1]).strip()
    return name if name.strip(".") else ""


def _from_url(url: str) -> str:
    with suppress(ValueError):
        return _basename(unquote(urlsplit(url).path.rpartition("/")[2].partition(";")[0]))
    return ""


def _unescape(name: str) -> str:
    """Browsers read percent escapes and mail's encoded words in a plain ``filename``, if they are sound."""
    from email.errors import HeaderParseError
    from email.header import decode_header, make_header

    with suppress(ValueError, LookupError, HeaderParseError):
        if name.startswith("=?"):
            return str(make_header(decode_header(name)))
        return unquote(name, errors="strict")
    return name


def _from_disposition(header: str) -> str:
    from email.message import Message
    from email.utils import collapse_rfc2231_value

    message = Message()
    message["Content-Disposition"] = header[:4096]
    with suppress(ValueError, TypeError):  # What the parser raises for a malformed filename*.
        params = message.get_params([], header="Content-Disposition")
        # filename* is listed last, and outranks the plain form.
        for value in reversed([value for key, value in params if key.lower() == "filename"]):
            text = collapse_rfc2231_value(value)
            if name := _basename(text if isinstance(value, tuple) else _unescape(text)):
                return name
    return ""


def _numbered(name: str, number: int) -> str:
    extension = match[0] if (match := _EXTENSION.search(name)) else ""
    tail = (f" ({number})" if number else "") + extension
    stem = name.removesuffix(extension).encode()[: _MAX_NAME_BYTES - len(tail.encode())]
    return stem.decode(errors="ignore") + tail


def _asked(file: Wanted) -> str:
    return _basename(file.filename) or _from_url(file.url)


def _foreseen(file: Wanted) -> str:
    return _asked(file) or "download"


def may_replace(file: Wanted, name: str) -> bool:
    """Only a name that the request spells out: not the server's choice, nor one with a number added."""
    return name == _numbered(_asked(file), 0)


def served_name(final_url: str, disposition: str) -> str:
    return _from_disposition(disposition) or _from_url(final_url)


def choose(file: Wanted, served_as: str) -> str:
    """The caller's name, else the server's."""
    name = _basename(file.filename) or served_as
    # Only the caller may ask for a hidden file, such as .bashrc, or one that a glob turns into an option.
    return name if name == _foreseen(file) else name.lstrip(".- ") or "download"


class Names:
    """Gives no two files of a batch one name. Safe in threads.

    Names that the request foretells are dealt in its order, so they do not depend on who finishes first.
    """

    def __init__(self, wanted: list[Wanted]) -> None:
        self._taken: set[str] = set()
        self._numbers: dict[str, Iterator[int]] = {}
        self._lock = threading.Lock()
        explicit_first = sorted(wanted, key=lambda file: not _basename(file.filename))
        self._dealt = {file.index: self._take(_foreseen(file)) for file in explicit_first}

    def candidates(self, file: Wanted, name: str) -> Iterator[str]:
        """Names to try for ``file``, without end."""
        if name == _foreseen(file):
            yield self._dealt[file.index]
        while True:
            yield self._take(name)

    def _take(self, name: str) -> str:
        with self._lock:
            numbers = self._numbers.setdefault(name, itertools.count())
            while (candidate := _numbered(name, next(numbers))) in self._taken:
                pass
            self._taken.add(candidate)
            return candidate
