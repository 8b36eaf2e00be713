"""Selectors: names, name globs and ``key=value`` labels, joined by commas."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, Field

_LABEL_KEY = r"[A-Za-z0-9][A-Za-z0-9._/-]{0,62}"
_LABEL_VALUE = r"[^\x00-\x20,=]{1,128}"

LabelKey = Annotated[str, Field(pattern=f"^{_LABEL_KEY}$")]
LabelValue = Annotated[str, Field(pattern=f"^{_LABEL_VALUE}$")]


@dataclass(frozen=True)
class Selector:
    """An agent matches if it has every label and, where names are given, any one of them."""

    names: tuple[str, ...]
    labels: tuple[tuple[str, str], ...]

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        named = not self.names or any(fnmatchcase(name, pattern) for pattern in self.names)
        return named and all(labels.get(key) == value for key, value in self.labels)


@lru_cache(maxsize=256)
def parse_selector(text: str) -> Selector:
    """Raises `ValueError`."""
    names, labels = [], []
    for part in (part.strip() for part in text.split(",")):
        if label := re.fullmatch(f"({_LABEL_KEY}) *= *({_LABEL_VALUE})", part):
            labels.append((label[1], label[2]))
        elif re.fullmatch(r"[A-Za-z0-9._*?\[\]!-]+", part):
            names.append(part)
        else:
            raise ValueError(f"{part[:100]!r} in the selector is not a name, a name glob or key=value")
    return Selector(tuple(names), tuple(labels))


def _checked(text: str) -> str:
    parse_selector(text)
    return text


SelectorText = Annotated[str, Field(max_length=8192), AfterValidator(_checked)]
