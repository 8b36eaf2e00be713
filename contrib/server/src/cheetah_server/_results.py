"""An agent's result as columns. Nothing in it is trusted to have the shape that it claims."""

import asyncio
import logging
from typing import Any

from cheetah_core import MAX_DEPTH, MAX_PAYLOAD_BYTES, Refused, Result, decode, encode

from ._node import Node
from ._store.tables import Row

# Past this, a program's progress is a second copy of its output blobs, kept only for late followers.
_BULKY_PROGRESS_BYTES = 8 * 1024 * 1024
_BULKY_PROGRESS_KEPT_MS = 3_600_000

log = logging.getLogger("cheetah.server")


async def columns(node: Node, row: Row, result: Result) -> Row:
    payload, blob, lost = result.payload, None, result.payload_lost
    if result.payload_blob:
        try:
            payload, blob = (
                await _load(node, result.id, result.payload_blob.sha256),
                result.payload_blob.sha256,
            )
        except Refused as refusal:
            log.error("command %s: its payload is lost: %s", result.id, refusal)
            payload, lost = None, True
    output = payload if payload and row["action"] == "exec" else {}
    exit_code = output.get("exit_code")
    now = node.database.now()
    bulky = row.get("progress_bytes", 0) > _BULKY_PROGRESS_BYTES and output and not output.get("output_lost")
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
        "payload_lost": lost,
        "has_blobs": row["has_blobs"] or result.has_blobs,
        "cancel_requested": result.cancel_requested or row["cancel_requested"],
        "lease_lost": result.lease_lost,
        "tidy_at": now + _BULKY_PROGRESS_KEPT_MS if bulky and not row["options"].get("sensitive") else None,
        "started_at": row["started_at"],
        "finished_at": now,
    }


async def _load(node: Node, command_id: str, sha256: str) -> dict[str, Any]:
    """A payload is spliced into records as it is, so it has to be exactly one JSON object."""
    blob = await node.blobs.find(("command", command_id), sha256)
    if blob["size"] > MAX_PAYLOAD_BYTES:
        raise Refused("too_large", f"it is over {MAX_PAYLOAD_BYTES:,} bytes")
    async with node.parsing:
        payload = await asyncio.to_thread(decode, await node.blobs.read(blob))
    if not isinstance(payload, dict):
        raise Refused("invalid_payload", "it is not a JSON object")
    return payload
