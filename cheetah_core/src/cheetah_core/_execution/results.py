"""Turns a verdict into the result message, whatever its payload's size or faults."""

import logging
from dataclasses import dataclass, replace
from typing import Any

from .._api.blobs import Blobs
from ..protocol import (
    MAX_DEPTH,
    MAX_INLINE_PAYLOAD_BYTES,
    MAX_PAYLOAD_BYTES,
    ActionError,
    FinalStatus,
    Loss,
    OutcomeUnknown,
    Payload,
    PolicyDenied,
    Refused,
    decode,
    encode,
    mask_urls,
    shorten,
)

_MAX_DETAILS_BYTES = 64 * 1024
_MAX_LOSSES = 100
_NEVER_GOT_A_TURN = ("timeout", "delivery_late", "agent_stopping", "agent_busy")

log = logging.getLogger("cheetah.agent")


@dataclass(frozen=True)
class Verdict:
    """How a command ended. ``stopped`` is what tried to interrupt it, if anything did."""

    id: str
    started: bool
    error: ActionError | None = None
    payload: Payload | None = None
    stopped: ActionError | None = None
    exit_code: int | None = None
    cleared: bool = False

    @property
    def status(self) -> FinalStatus:
        if self.error is None:
            return "applied"
        if isinstance(self.error, PolicyDenied):
            return "denied"
        if isinstance(self.error, OutcomeUnknown):
            return "unknown"
        if not self.started and self.error.code in _NEVER_GOT_A_TURN:
            return "expired"
        if self.error is self.stopped and self.error.code != "lease_lost":
            return "cancelled"
        return "failed"

    def message(self, **extra: Any) -> bytes:
        """The result without its payload."""
        result = {"type": "result", "id": self.id, "status": self.status, "started": self.started, **extra}
        if self.error is not None:
            result["error"] = _error(self.error)
        if self.exit_code is not None:
            result["exit_code"] = self.exit_code
        if self.cleared:
            result["cleared"] = True
        if self.stopped is not None:
            result["lease_lost"] = self.stopped.code == "lease_lost"
            result["cancel_requested"] = self.stopped.code == "cancelled"
        return encode(result)


async def seal(verdict: Verdict, blobs: Blobs) -> tuple[Verdict, bytes]:
    """The final verdict and its message. A large payload is moved to the spool."""
    flags = {"has_blobs": True} if blobs.used else {}
    if verdict.payload is None:
        return verdict, verdict.message(**flags)
    try:
        payload = encode(verdict.payload, max_depth=MAX_DEPTH)
    except Refused as error:
        invalid = ActionError("invalid_payload", f"the handler's payload cannot be sent: {error}")
        return await seal(replace(verdict, error=verdict.error or invalid, payload=None), blobs)
    if len(payload) <= MAX_INLINE_PAYLOAD_BYTES:
        return verdict, b'%s,"payload":%s}' % (verdict.message(**flags)[:-1], payload)
    try:
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise OSError(f"it is over the limit of {MAX_PAYLOAD_BYTES:,} bytes")
        return verdict, verdict.message(payload_blob=(await blobs.put(payload)).model_dump(), **flags)
    except OSError as error:
        log.error("command %s: its payload of %d bytes is lost: %s", verdict.id, len(payload), error)
        reason = f"the agent could not store it: {error.strerror or error}"
        return verdict, with_loss(verdict.message(**flags), reason, size=len(payload))


def with_loss(message: bytes, reason: str, *, sha256: str | None = None, size: int | None = None) -> bytes:
    """The same result, saying that the blob ``sha256`` is lost, or else that the payload is."""
    result = decode(message)
    is_payload = sha256 in (None, result.get("payload_blob", {}).get("sha256"))
    if is_payload:
        result |= {"payload": None, "payload_lost": True}
        result.pop("payload_blob", None)
    loss = Loss(what="payload" if is_payload else "blob", sha256=sha256, size=size, reason=_text(reason, 200))
    return encode({**result, "lost": [loss.model_dump(), *result.get("lost", ())][:_MAX_LOSSES]})


def _text(value: object, limit: int) -> str:
    return shorten(mask_urls(str(value)).encode(errors="backslashreplace").decode(), limit)


def _error(error: ActionError) -> dict[str, Any]:
    described: dict[str, Any] = {
        "code": _text(error.code, 128) or "error",
        "message": _text(error.message, 4000),
    }
    if error.details is not None:
        try:
            fits = len(encode(dict(error.details), max_depth=MAX_DEPTH)) <= _MAX_DETAILS_BYTES
        except (Refused, TypeError, ValueError):
            fits = False
        described["details"] = dict(error.details) if fits else {"omitted": "not a JSON object under 64 KiB"}
    return described
