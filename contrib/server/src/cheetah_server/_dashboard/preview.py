"""Cuts what agents return down to what a page can hold. Nothing in it is trusted to have a shape."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

from cheetah_core.protocol import Refused, decode, shorten

from .._access import visibility
from .._store import Row
from .visit import Visit

_MAX_OPENED_BYTES = 32 * 1024 * 1024
_MAX_OPENED_VALUES = 1_000_000  # In memory a value costs many times its size in JSON.
_TEXT_CHARS = 4000
_KEY_CHARS = 100
_ITEMS = 100
_DEPTH = 6
_COLUMNS = 12


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


@dataclass(frozen=True)
class Shown:
    """A value as it is drawn: text, literal, time, fields, list or table. ``more`` counts what is left out."""

    kind: str
    content: Any
    more: int = 0
    columns: tuple[str, ...] = ()


class Preview:
    """All the values that one instance shows share one allowance."""

    def __init__(self) -> None:
        self._values = 1500
        self._chars = 60_000

    def show(self, value: Any, depth: int = 0) -> Shown:
        self._values -= 1
        if isinstance(value, Shown):
            return value
        if isinstance(value, str) and value:
            kept = value[: min(_TEXT_CHARS, max(self._chars, 40))]
            self._chars -= len(kept)
            return Shown("text", kept, len(value) - len(kept))
        if not value or not isinstance(value, dict | list):
            literal = {True: "true", False: "false"}[value] if isinstance(value, bool) else value
            return Shown("literal", "null" if value is None else shorten(str(literal) or '""', _KEY_CHARS))
        columns = _columns(value)
        content: list[Any] = []
        for item in value:
            if self._values <= 0 or depth >= _DEPTH or len(content) == _ITEMS:
                break
            if isinstance(value, dict):
                content.append((shorten(item, _KEY_CHARS), self.show(value[item], depth + 1)))
            elif columns:
                content.append([self.show(item.get(column), depth + 1) for column in columns])
            else:
                content.append(self.show(item, depth + 1))
        kind = "fields" if isinstance(value, dict) else "table" if columns else "list"
        return Shown(kind, content, len(value) - len(content), tuple(shorten(c, _KEY_CHARS) for c in columns))


def _columns(value: dict[str, Any] | list[Any]) -> list[str]:
    """The keys of a list of records, or none for anything else."""
    head = as_list(value)[:_ITEMS]
    if not all(isinstance(item, dict) and len(item) <= _COLUMNS for item in head):
        return []
    columns = list(dict.fromkeys(key for item in head for key in item))
    return columns if len(columns) <= _COLUMNS else []


def _decode_if_modest(pieces: list[bytes]) -> dict[str, Any] | None:
    if sum(piece.count(mark) for piece in pieces for mark in b",[{") > _MAX_OPENED_VALUES:
        return None
    try:
        # The parser holds the interpreter's lock, except in Python code. These hooks let the event loop run.
        return as_dict(
            json.loads(
                b"".join(pieces).decode(),
                object_hook=lambda found: found,
                parse_int=lambda digits: int(digits),
                parse_float=lambda digits: float(digits),
            )
        )
    except (ValueError, RecursionError):
        raise Refused("invalid_payload", "it is not JSON that a page can show") from None


async def open_payload(visit: Visit, row: Row) -> dict[str, Any] | None:
    """A command's payload, or None if it is too large to open. Large ones are opened one at a time."""
    node = visit.node
    if (inline := visibility.shown_part("payload", row, visit.caller)) or not row["payload_blob"]:
        return as_dict(decode(inline or b"{}"))
    blob = await node.blobs.find(("command", row["id"]), row["payload_blob"])
    if blob["size"] > _MAX_OPENED_BYTES:
        return None
    async with node.blobs.opening:
        chunks = node.blobs.objects.get(blob["location"])
        chunks = chunks if visibility.is_own(row, visit.caller) else visibility.shown_stream(chunks)
        return await asyncio.to_thread(_decode_if_modest, [chunk async for chunk in chunks])
