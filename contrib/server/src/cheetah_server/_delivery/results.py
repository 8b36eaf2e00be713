"""An agent's result as columns. Nothing in it is trusted to have the shape that it claims."""

import asyncio
import base64
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from cheetah_core.protocol import (
    MAX_DEPTH,
    MAX_INLINE_PAYLOAD_BYTES,
    MAX_PAYLOAD_BYTES,
    Loss,
    Refused,
    Result,
    Traits,
    decode,
    encode,
    mask_params,
    mask_result,
)
from cheetah_core.protocol.streams import DATA, STDIN, unpack

from .. import _protocol1
from .._access.policy import descriptor_for
from .._access.vault import Vault
from .._agents.descriptions import Descriptions
from .._config import Retention
from .._store import Database, Row, commands, recordings
from .._store.blobs import BlobStore, Holder
from .._store.delivery import Ending
from .._store.outline import outline

# Past this, what a program printed as progress is a second copy of its blobs, kept only for late followers.
_BULKY_PROGRESS_BYTES = 8 * 1024 * 1024
_BULKY_PROGRESS_KEPT_MS = 3_600_000
_MAX_SECRET_PAYLOAD_BYTES = 32 * 1024 * 1024  # It has to be parsed, and is sealed in one piece.
_DESCRIPTION_CHARS = 8

log = logging.getLogger("cheetah.server")


def falls_short(traits: Traits, exit_code: int | None, *, partial: bool) -> bool:
    """Whether an applied command is a failure all the same. Not known to have succeeded is not success."""
    return partial or ("exit_code" in traits if exit_code is None else exit_code != 0)


async def _whole(data: bytes) -> AsyncIterator[bytes]:
    yield data


@dataclass(frozen=True)
class Results:
    database: Database
    blobs: BlobStore
    vault: Vault
    descriptions: Descriptions
    retention: Retention

    async def ending(self, agent: Row, row: Row, result: Result) -> Ending:
        # A command may have been queued before its agent had said what the action is.
        descriptor = await self._descriptor(agent, row) or {}
        traits = descriptor.get("traits", row["traits"])
        is_marked = bool(traits and traits.get("secret_result"))
        # If the agent has since been upgraded to declare no secret, nothing says any longer where they are.
        was_marked = bool(row["traits"] and row["traits"].get("secret_result"))
        seals = (is_marked or was_marked) and not row["options"].get("sensitive")
        limit = _MAX_SECRET_PAYLOAD_BYTES if seals else MAX_PAYLOAD_BYTES
        ending = Ending(await self._columns(row, result, traits, limit), {})
        ending.change["description"] = agent["description"][:_DESCRIPTION_CHARS]
        if result.cleared:
            ending.more = await self._cleared_columns(agent, result.id)
        if seals:
            schema = descriptor.get("result_schema") if is_marked and "traits" in descriptor else None
            await self._seal(ending, schema)
            if result.payload_blob and result.payload_blob.sha256 != ending.change["payload_blob"]:
                ending.spent_blob = result.payload_blob.sha256
        return ending

    async def _seal(self, ending: Ending, schema: Any) -> None:
        """Leave a masked payload for history, and the real one sealed for its caller."""
        change = ending.change
        holder: Holder = ("command", change["command_id"])

        def split(real: bytes) -> tuple[bytes, bytes] | None:
            payload = decode(real)
            masked = mask_result(payload, schema)
            return None if masked == payload else (encode(masked), self.vault.seal(encode(payload)))

        if change["payload_blob"]:
            async with self.blobs.opening:
                try:
                    real = await self.blobs.read(await self.blobs.find(holder, change["payload_blob"]))
                    parts = await asyncio.to_thread(split, bytes(real))
                except Refused as refusal:
                    loss = Loss(what="payload", reason=f"the server cannot mask its secrets: {refusal}")
                    lost = [loss.to_json(), *(change["lost"] or ())]
                    change |= {"payload_blob": None, "payload_lost": True, "lost": lost}
                    return
        else:
            parts = change["payload"] and split(change["payload"])
        if not parts:
            return
        shown, sealed = parts
        ending.more |= {"sealed_payload": sealed, "mask_at": change["finished_at"] + self.retention.sensitive}
        if change["payload_blob"] and len(shown) > MAX_INLINE_PAYLOAD_BYTES:
            change["payload_blob"] = (await self.blobs.put(holder, _whole(shown))).sha256
        else:
            change |= {"payload": shown, "payload_blob": None}

    async def _columns(self, row: Row, result: Result, traits: Traits | None, limit: int) -> Row:
        known = _protocol1.traits_of({**row, "traits": traits})
        exit_key, partial_key = known.get("exit_code"), known.get("partial")
        payload, blob, lost = result.payload, None, list(result.lost)
        if named := result.payload_blob:
            keys = [key for key in (exit_key, partial_key, _protocol1.OUTPUT_LOST) if key]
            try:
                payload, blob = await self._inspect(result.id, named.sha256, keys, limit), named.sha256
            except Refused as refusal:
                log.error("command %s: its payload is lost: %s", result.id, refusal)
                payload = None
                lost.append(
                    Loss(what="payload", **named.to_json(), reason=f"the server has no use of it: {refusal}")
                )
        tail = b""
        if result.streams and not row["options"].get("pass_output"):
            tail, missing = await self._recorded(result)
            if missing and not any(loss.what == "output" for loss in lost):
                lost.append(Loss(what="output", size=missing, reason="it never reached the server"))
        exit_code = result.exit_code
        if exit_code is None and exit_key and payload:
            exit_code = payload.get(exit_key)
        has_output = exit_key and payload and not (lost or payload.get(_protocol1.OUTPUT_LOST))
        now, erase_at = self.database.now(), None
        if row["options"].get("sensitive"):
            erase_at = now + self.retention.sensitive
        elif (DATA in result.streams and not row["options"].get("pass_output")) or (
            "file" in known and (row["options"].get("blobs") or result.has_blobs)
        ):
            erase_at = now + self.retention.copies
        elif has_output and row.get("progress_bytes", 0) > _BULKY_PROGRESS_BYTES:
            erase_at = now + _BULKY_PROGRESS_KEPT_MS
        error = result.error and {
            key: value for key, value in vars(result.error).items() if value is not None
        }
        encode(error, max_depth=MAX_DEPTH + 1)
        exit_code = exit_code if type(exit_code) is int and abs(exit_code) < 2**31 else None
        is_applied = result.status == "applied"
        partial = bool(partial_key and is_applied and (not payload or payload.get(partial_key)))
        return {
            "command_id": result.id,
            "status": result.status,
            "unsettled": False,
            "started": result.started or (None if result.status == "unknown" else False),
            "sealed": None,
            "error": error,
            "exit_code": exit_code,
            "payload": None if payload is None or blob else encode(payload, max_depth=MAX_DEPTH),
            "payload_blob": blob,
            "payload_lost": result.payload_lost or bool(named and not blob),
            "lost": [loss.to_json() for loss in lost] or None,
            "has_blobs": row["has_blobs"] or result.has_blobs,
            "cancel_requested": result.cancel_requested or row["cancel_requested"],
            "traits": traits,
            "streams": {name: summary.to_json() for name, summary in result.streams.items()} or None,
            "output_tail": tail or None,
            "partial": partial,
            "fell_short": is_applied and falls_short(known, exit_code, partial=partial),
            "lease_lost": result.lease_lost,
            "erase_at": erase_at,
            "started_at": row["started_at"],
            "finished_at": now,
        }

    async def _cleared_columns(self, agent: Row, command_id: str) -> Row:
        """The params to show, now that the handler has said that those which might have been secret were not."""
        row = await self.database.read(commands.load, command_id)
        if not (row and row["sealed"]):
            return {}
        shown = mask_params(
            decode(self.vault.real_params(row)), await self._descriptor(agent, row), cleared=True
        )
        return {"params": encode(shown), "capture": row["capture"], "step_key": None}

    async def _recorded(self, result: Result) -> tuple[bytes, int]:
        """The output that came with the result, and how many bytes are neither there nor in the blob store."""
        try:
            tail = base64.b64decode(result.output_tail)
            spans = [(piece.offset, piece.end) for piece in unpack(tail)]
        except (ValueError, Refused):
            tail, spans = b"", []
        if not spans or spans[0][0]:
            stored = await self.database.read(recordings.index, result.id)
            spans += [(segment["start"], segment["stop"]) for segment in stored]
        missing = sum(summary.size for name, summary in result.streams.items() if name != STDIN)
        reached = 0
        for start, stop in sorted(spans):
            missing -= max(stop - max(start, reached), 0)
            reached = max(reached, stop)
        return tail, max(missing, 0)

    async def _descriptor(self, agent: Row, row: Row) -> Any:
        actions = (await self.descriptions.of(agent))["actions"]
        return descriptor_for(actions, row["action"], row["options"].get("target"))

    async def _inspect(self, command_id: str, sha256: str, keys: list[str], limit: int) -> dict[str, Any]:
        """A payload is spliced into records, so it has to be one JSON object."""
        blob = await self.blobs.find(("command", command_id), sha256)
        if blob["size"] > limit:
            raise Refused("too_large", f"it is over {limit:,} bytes")
        async with self.blobs.opening:
            return await asyncio.to_thread(outline, await self.blobs.read(blob), keys)
