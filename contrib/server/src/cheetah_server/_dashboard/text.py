"""Values as people read them."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from cheetah_core.protocol import shorten
from cheetah_core.support import printable

_BRIEF_CHARS = 140


def visible(value: Any) -> Any:
    """Applied to all that a template prints: what could hide or reorder text becomes an escape."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value, but="\n\t")
    return value


def moment(time_ms: int) -> Markup:
    """In UTC. The page's script moves it to the reader's zone."""
    at = datetime.fromtimestamp(time_ms / 1000, UTC)
    return Markup('<time datetime="{}">{}</time>').format(
        at.isoformat(timespec="milliseconds"), f"{at:%Y-%m-%d %H:%M:%S} UTC"
    )


def duration(span_ms: int) -> str:
    if span_ms < 1000:
        return f"{max(span_ms, 0)} ms"
    if span_ms < 60_000:
        return f"{span_ms // 100 / 10} s"
    minutes, seconds = divmod(span_ms // 1000, 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "min"), (0 if hours else seconds, "s")]
    return " ".join(f"{count:,} {unit}" for count, unit in parts if count)


def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:]}{'' if message.endswith(('.', '?')) else '.'}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def lines(output: str) -> str:
    return output.replace("\r\n", "\n").replace("\r", "\n")


def as_glob(fact: Any) -> str:
    """A fact's value as a selector can spell it."""
    text = re.sub(r"[\x00-\x20,=*\[]", "?", fact if isinstance(fact, str) else compact(fact))
    return text if 0 < len(text) <= 128 else f"{text[:127]}*"


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def brief(value: Any, limit: int = _BRIEF_CHARS) -> str:
    return shorten(value if isinstance(value, str) else compact(value), limit)


FILTERS = {
    each.__name__: each
    for each in (moment, duration, words, sentence, counted, lines, as_glob, compact, brief)
}
