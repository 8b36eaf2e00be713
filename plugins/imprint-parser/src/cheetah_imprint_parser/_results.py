"""The result object, the faults that end a parse, and the limits. Imports nothing heavy."""

import json
from collections.abc import Iterable
from typing import Any

MAX_DEFINITION_BYTES = 262_144
MAX_INPUT_BYTES = 16 * 1024 * 1024
MAX_OUTPUT_BYTES = 524_288

_COMPACT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))

Result = dict[str, Any]
Warnings = Iterable[tuple[str, str]]


class Fault(Exception):
    """Why a definition was refused or a parse failed. `path` is a JSON Pointer."""

    def __init__(self, code: str, message: str, path: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.path = path


def bad_definition(path: str, problem: str) -> Fault:
    return Fault("invalid_definition", f"{path}: {problem}" if path else problem, path)


def check_definition_size(size_bytes: int) -> None:
    if size_bytes > MAX_DEFINITION_BYTES:
        raise bad_definition("", f"the definition is over the limit of {MAX_DEFINITION_BYTES:,} bytes")


def input_too_large() -> Fault:
    return Fault("input_too_large", f"the page is over the limit of {MAX_INPUT_BYTES:,} bytes of UTF-8")


def pointer(parent: str, key: str | int) -> str:
    return f"{parent}/{str(key).replace('~', '~0').replace('/', '~1')}"


def excerpt(value: object) -> str:
    """Quote a value for a message, briefly."""
    text = repr(value) if isinstance(value, str) else json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def compact(value: object) -> bytes:
    return _COMPACT.encode(value).encode()


def well_formed(text: str) -> str:
    """Join surrogate pairs and turn lone halves into U+FFFD, so that the text can be written as UTF-8."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def success(data: object, size_bytes: int, warnings: Warnings) -> Result:
    return {"success": True, "data": data, "details": _details(size_bytes, warnings)}


def failure(fault: Fault, warnings: Warnings = ()) -> Result:
    error = {"code": fault.code, "message": fault.message, "path": fault.path}
    return {"success": False, "data": None, "details": _details(0, warnings), "error": error}


def _details(size_bytes: int, warnings: Warnings) -> dict[str, object]:
    return {
        "timing_ms": 0,  # Filled in by whoever holds the clock.
        "output_size_bytes": size_bytes,
        "warnings": [{"code": code, "path": path} for code, path in warnings],
    }
