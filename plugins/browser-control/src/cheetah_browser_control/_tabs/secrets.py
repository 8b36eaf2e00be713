"""What was typed in secret into one tab, so that no reply repeats it, wherever the page has copied it."""

import json
import re
from typing import Any
from urllib.parse import quote

from cheetah_core.protocol import MASK

# Shorter text turns up in any page by chance. The page script hides it in its own field.
_MIN_CHARS = 4
_MAX_SPELT_CHARS = 4096  # Beyond it, a pattern of every spelling is too slow to compile.
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\xa0": "&nbsp;"}
_MAX_BEGINNING = 64
# The page script cuts a text before it can be masked: to one of these lengths, or else with an ellipsis.
_CUT_CHARS = (200, 1000, 5000)
_PIECE_CHARS = 256  # A browser may refuse to compile a much longer sequence.


def _spellings(character: str) -> str:
    """A pattern for one character: bare, or as HTML, JSON or a URL has it."""
    if character.isascii() and character.isalnum():
        return character
    units = character.encode("utf-16-be", "replace").hex(" ", 2).split()
    forms = {character, quote(character, safe=""), json.dumps(character, ensure_ascii=False)[1:-1]}
    forms |= {_ENTITIES.get(character, character), f"&#{ord(character)};", f"&#x{ord(character):x};"}
    forms |= {"".join(f"\\u{case(unit)}" for unit in units) for case in (str.lower, str.upper)}
    forms.add({" ": "+", "~": "%7E", "/": "\\/"}.get(character, character))
    return f"(?:{'|'.join(map(re.escape, sorted(forms, key=len, reverse=True)))})"


def _pattern(text: str) -> str:
    if len(text) > _MAX_SPELT_CHARS:
        return re.escape(text)
    if text.isdecimal():  # A page may group the digits. Part of a longer number is another number.
        return rf"(?<!\d){'[ -]?'.join(text)}(?!\d)"
    return "".join(map(_spellings, text))


def _in_pieces(text: str) -> str:
    """A pattern for any piece of ``text``, which JavaScript reads as Python does."""
    pieces = (text[at : at + _PIECE_CHARS] for at in range(0, min(len(text), _MAX_SPELT_CHARS), _PIECE_CHARS))
    return "|".join(_pattern(piece) for piece in pieces if len(piece) >= _MIN_CHARS)


def _beginnings(text: str) -> str:
    """A pattern for as much of ``text`` as is there, from its first few characters on."""
    head, tail = text[:_MIN_CHARS], text[_MIN_CHARS:_MAX_BEGINNING]
    return (
        "".join(map(_spellings, head)) + "".join(f"(?:{_spellings(each)}" for each in tail) + ")?" * len(tail)
    )


def _without_stump(part: str, text: str) -> str:
    """``part``, with a mask for the beginning of ``text`` if it ends in one."""
    at = max(len(part) - len(text), 0) - 1
    while (at := part.find(text[:_MIN_CHARS], at + 1)) >= 0:
        if text.startswith(part[at:]):
            return part[:at] + MASK
    return part


class Secrets:
    """It forgets the oldest beyond ``kept``."""

    def __init__(self, kept: int = 32) -> None:
        self._kept = kept
        self._texts: dict[str, bool] = {}
        self._pattern: re.Pattern[str] | None = None
        self._for_page: dict[str, str] | None = None

    def add(self, text: str, *, by_keys: bool = False) -> None:
        """A page has seen each beginning of a text that was typed ``by_keys``, so those are hidden too."""
        if len(text := text.strip()) >= _MIN_CHARS:
            self._texts[text] = self._texts.pop(text, False) or by_keys
            self._texts = dict(list(self._texts.items())[-self._kept :])
            self._pattern = self._for_page = None

    def for_page(self) -> dict[str, str]:
        """The pattern by which the page script keeps each from selectors, longest text first."""
        if self._for_page is None:
            self._for_page = {text: _in_pieces(text) for text in sorted(self._texts, key=len, reverse=True)}
        return self._for_page

    def whole(self) -> "Secrets":
        """A copy that hides no mere beginning."""
        copy = Secrets(self._kept)
        copy._texts = dict.fromkeys(self._texts, False)
        return copy

    def hide(self, value: Any) -> Any:
        """A copy of a JSON value, with a mask wherever one of its strings held a secret."""
        if not self._texts:
            return value
        if self._pattern is None:
            texts = sorted(self._texts, key=len, reverse=True)
            begun = [_beginnings(text) for text in texts if self._texts[text]]
            self._pattern = re.compile("|".join([*map(_pattern, texts), *begun]))
        if isinstance(value, dict):
            return {key: self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        if not isinstance(value, str):
            return value
        *cut, rest = self._pattern.sub(MASK, value).split("…")
        return "…".join(
            [*map(self._hide_stump, cut), self._hide_stump(rest) if len(value) in _CUT_CHARS else rest]
        )

    def _hide_stump(self, part: str) -> str:
        for text in self._texts:
            part = _without_stump(_without_stump(part, text), json.dumps(text, ensure_ascii=False)[1:-1])
        return part
