"""The log of a long-running command: lines for people, or JSON for a collector."""

import json
import logging
from datetime import UTC, datetime

from ..protocol import mask_urls
from ._secrets import without_secrets

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class _Lines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return mask_urls(super().format(record), anywhere=True)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: without_secrets(value) for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info:
            entry["traceback"] = record.exc_text or self.formatException(record.exc_info)
        return mask_urls(json.dumps(entry, default=lambda other: without_secrets(str(other))), anywhere=True)


def log_to_stderr(*, verbose: bool = False, as_json: bool = False) -> None:
    # Neither format shows these, so no line need pay for finding them.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if as_json else _Lines("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("cheetah").setLevel(logging.DEBUG if verbose else logging.INFO)
