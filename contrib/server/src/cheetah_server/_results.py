"""An agent's result as columns. Nothing in it is trusted to have the shape that it claims."""

import asyncio
import codecs
import logging
import sqlite3
from contextlib import closing
from typing import Any

from cheetah_core.protocol import (
    MAX_DEPTH,
    MAX_PAYLOAD_BYTES,
    Loss,
    Refused,
    Result,
    decode,
    encode,
    mask_params,
)

from . import _agents, _commands, _protocol1
from ._node import Node
from ._store.objects import CHUNK_BYTES
from ._store.tables import Row

# Past this, a program's progress is a second copy of its output blobs, kept only for late followers.
_BULKY_PROGRESS_BYTES = 8 * 1024 * 1024
_BULKY_PROGRESS_KEPT_MS = 3_600_000

log = logging.getLogger("cheetah.server")


async def columns(node: Node, row: Row, result: Result) -> Row:
    payload, blob, lost = result.payload, None, list(result.lost)
    if named := result.payload_blob:
        try:
            payload, blob = await _inspect(node, result.id, named.sha256), named.sha256
        except Refused as refusal:
            log.error("command %s: its payload is lost: %s", result.id, refusal)
            payload = None
            lost.append(Loss(what="payload", **dict(named), reason=f"the server has no use of it: {refusal}"))
    exit_code, has_output = _protocol1.program_facts(row["action"], payload)
    exit_code = exit_code if result.exit_code is None else result.exit_code
    now, tidy_at = node.database.now(), None
    if row["options"].get("sensitive"):
        tidy_at = now + node.config.retention.sensitive
    elif has_output and not lost and row.get("progress_bytes", 0) > _BULKY_PROGRESS_BYTES:
        tidy_at = now + _BULKY_PROGRESS_KEPT_MS
    error = result.error and result.error.model_dump(exclude_none=True)
    encode(error, max_depth=MAX_DEPTH + 1)
    return {
        "command_id": result.id,
        "status": result.status,
        "unsettled": False,
        "started": result.started,
        "sealed": None,
        "error": error,
        "exit_code": exit_code if type(exit_code) is int and abs(exit_code) < 2**31 else None,
        "payload": None if payload is None or blob else encode(payload, max_depth=MAX_DEPTH),
        "payload_blob": blob,
        "payload_lost": result.payload_lost or bool(named and not blob),
        "lost": [loss.model_dump() for loss in lost] or None,
        "has_blobs": row["has_blobs"] or result.has_blobs,
        "cancel_requested": result.cancel_requested or row["cancel_requested"],
        "lease_lost": result.lease_lost,
        "tidy_at": tidy_at,
        "started_at": row["started_at"],
        "finished_at": now,
    }


async def cleared_columns(node: Node, agent: Row, command_id: str) -> Row:
    """The params to show, now that the handler has said that those which might have been secret were not."""
    row = await node.database.read(_commands.load, command_id)
    if not (row and row["sealed"]):
        return {}
    descriptor = (await _agents.describe(node, agent))["actions"].get(row["action"])
    real = decode(node.vault.unseal(row["sealed"]))
    shown = mask_params(real, descriptor, row["options"].get("target"), cleared=True)
    return {"params": encode(shown), "capture": row["capture"], "step_key": None}


async def _inspect(node: Node, command_id: str, sha256: str) -> dict[str, Any]:
    blob = await node.blobs.find(("command", command_id), sha256)
    if blob["size"] > MAX_PAYLOAD_BYTES:
        raise Refused("too_large", f"it is over {MAX_PAYLOAD_BYTES:,} bytes")
    async with node.parsing:
        return await asyncio.to_thread(_outline, await node.blobs.read(blob))


def _outline(payload: bytearray) -> dict[str, Any]:
    """The few keys that the server reads. A payload is spliced into records, so it has to be one JSON object.

    Python's parsers hold the interpreter's lock, which would stop the event loop even from a thread. SQLite's does not.
    """
    keys = _protocol1.PROGRAM_KEYS
    extracts = "".join(f", json_extract(body, '$.{key}')" for key in keys)
    query = f"SELECT json_type(body){extracts} FROM (SELECT CAST(? AS TEXT) AS body) WHERE json_valid(body)"
    text, found = codecs.getincrementaldecoder("utf-8")(), None
    try:
        # SQLite stops at a NUL, and does not look at the encoding.
        starts = range(0, len(payload), CHUNK_BYTES)
        if not any("\0" in text.decode(payload[at : at + CHUNK_BYTES]) for at in starts):
            with closing(sqlite3.connect(":memory:")) as parser:
                found = parser.execute(query, [payload]).fetchone()
    except UnicodeDecodeError:
        pass
    if found is None or found[0] != "object":
        raise Refused("invalid_payload", "it is not a JSON object")
    return dict(zip(keys, found[1:], strict=True))
