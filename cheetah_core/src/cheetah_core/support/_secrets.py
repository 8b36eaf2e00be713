"""The secret settings that this process has read, so that its logs and errors can leave them out."""

import json
import logging
import re
from functools import cache
from typing import Any
from urllib.parse import quote, quote_plus

from ..protocol import MASK

_LONG = 8  # A shorter one is masked only as a word, since it would also be a part of others.
_LONG_LINE = 16

_forms: frozenset[str] = frozenset()


def keep_secret(value: str) -> None:
    """From now on, `without_secrets` and every log mask it: as it is, quoted, and line by line."""
    global _forms
    if value.strip():
        _mask_logs()
        quoted = (json.dumps(value)[1:-1], repr(value)[1:-1], repr(_bytes(value))[2:-1])
        in_urls = (quote(_bytes(value)), quote(_bytes(value), safe=""), quote_plus(_bytes(value)))
        lines = (line for line in value.splitlines() if len(line) >= _LONG_LINE)
        _forms |= {value, *quoted, *in_urls, *lines}


def keeps_secrets() -> bool:
    return bool(_forms)


def without_secrets(value: Any) -> Any:
    """Text, or JSON that holds some, with a mask for each secret."""
    if not _forms:
        return value
    if isinstance(value, dict):
        return {key: without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    return _pattern(_forms).sub(MASK, value) if isinstance(value, str) else value


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@cache
def _pattern(forms: frozenset[str]) -> re.Pattern[str]:
    def one(form: str) -> str:
        escaped = r"\\+".join(map(re.escape, re.split(r"\\+", form)))  # Quoting it again doubles them.
        return escaped if len(form) >= _LONG else rf"(?<![^\W_]){escaped}(?![^\W_])"

    return re.compile("|".join(map(one, sorted(forms, key=len, reverse=True))))


@cache
def _mask_logs() -> None:
    """In the records and not in a formatter, since an application that embeds an agent has handlers of its own."""
    make_record = logging.getLogRecordFactory()

    def make_masked(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        try:
            message = record.getMessage()
        except Exception:  # The handler would report this with the arguments in full.
            message = f"{record.msg} {record.args!r}"
            record.msg, record.args = message, ()
        if (masked := without_secrets(message)) != message:
            record.msg, record.args = masked, ()
        if record.exc_info:
            record.exc_text = without_secrets(logging.Formatter().formatException(record.exc_info))
        return record

    logging.setLogRecordFactory(make_masked)
