"""Reads a few keys of a large JSON object.

Python's parsers hold the interpreter's lock, which would stop the event loop even from a thread. SQLite's does not.
"""

import codecs
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from cheetah_core.protocol import Refused

from .objects import CHUNK_BYTES


def outline(payload: bytearray, keys: Sequence[str]) -> dict[str, Any]:
    """The values of ``keys``, which are plain words. Raises `Refused` unless it is one JSON object."""
    extracts = ", json_extract(body, ?)" * len(keys)
    query = f"SELECT json_type(body){extracts} FROM (SELECT CAST(? AS TEXT) AS body) WHERE json_valid(body)"
    text, found = codecs.getincrementaldecoder("utf-8")(), None
    try:
        # SQLite stops at a NUL, and does not look at the encoding.
        starts = range(0, len(payload), CHUNK_BYTES)
        if not any("\0" in text.decode(payload[at : at + CHUNK_BYTES]) for at in starts):
            with closing(sqlite3.connect(":memory:")) as parser:
                found = parser.execute(query, [*(f"$.{key}" for key in keys), payload]).fetchone()
    except UnicodeDecodeError:
        pass
    if found is None or found[0] != "object":
        raise Refused("invalid_payload", "it is not a JSON object")
    return dict(zip(keys, found[1:], strict=True))
