"""What a plugin says of the machine."""

import re
from dataclasses import dataclass

from ..protocol import ConfigError, encode
from ..protocol.facts import FACT_NAME, MAX_FACT_CHARS


@dataclass(frozen=True)
class Fact:
    """Something about this machine that selectors can ask for, as ``@NAME=VALUE``. It holds until a restart."""

    name: str  # Letters, digits, dots, underscores and hyphens, starting with a letter.
    value: str | int | bool  # Text takes up to 256 characters.

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and re.fullmatch(FACT_NAME, self.name)):
            raise ConfigError(f"{self.name!r} is no name for a fact; use letters, digits, '.', '_' and '-'")
        is_text = isinstance(self.value, str) and len(self.value) <= MAX_FACT_CHARS
        if not (is_text or (isinstance(self.value, int) and abs(self.value) < 2**53)):
            raise ConfigError(
                f"fact {self.name!r} must be a whole number, a bool, or text of up to {MAX_FACT_CHARS} characters"
            )
        encode(self.value)
