"""What was typed in secret into one tab, so that no reply repeats it, wherever the page has copied it."""

import json
import re
from typing import Any
from urllib.parse import quote

from cheetah_core.protocol import MASK

# Shorter text turns up in any page by chance. The page script hides it in its own field.
_MIN_CHARS = 4
_MAX_SPELT_CHARS = 4096  # Beyond it, a pattern of every spelling is too slow to compile.
_MAX_KEPT = 32
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\xa0": "&nbsp;"}


def _spellings(character: str) -> str:
    """A pattern for one character: bare, or as HTML, JSON or a URL has it."""
    forms = {character, quote(character, safe=""), json.dumps(character, ensure_ascii=False)[1:-1]}
    forms |= {_ENTITIES.get(character, character), {" ": "+", "~": "%7E"}.get(character, character)}
    return f"(?:{'|'.join(map(re.escape, sorted(forms, key=len, reverse=True)))})"


def _pattern(text: str) -> str:
    if len(text) > _MAX_SPELT_CHARS:
        return re.escape(text)
    if text.isdecimal():  # A page may group the digits. Part of a longer number is another number.
        return rf"(?<!\d){'[ -]?'.join(text)}(?!\d)"
    return "".join(map(_spellings, text))


class Secrets:
    def __init__(self) -> None:
        self._texts: list[str] = []
        self._pattern: re.Pattern[str] | None = None

    def add(self, text: str) -> None:
        if len(text := text.strip()) >= _MIN_CHARS and text not in self._texts:
            self._texts = [*self._texts, text][-_MAX_KEPT:]
            self._pattern = re.compile("|".join(map(_pattern, sorted(self._texts, key=len, reverse=True))))

    def hide(self, value: Any) -> Any:
        """A copy of a JSON value, with a mask wherever one of its strings held a secret."""
        if self._pattern is None:
            return value
        if isinstance(value, dict):
            return {key: self.hide(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide(item) for item in value]
        return self._pattern.sub(MASK, value) if isinstance(value, str) else value
