"""Turns a verdict into the result message, whatever its payload's size or faults."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import trio

from .._api.blobs import Blobs
from ..protocol import (
    MAX_DEPTH,
    MAX_INLINE_PAYLOAD_BYTES,
    MAX_PAYLOAD_BYTES,
    ActionError,
    Error,
    FinalStatus,
    Loss,
    OutcomeUnknown,
    Payload,
    PolicyDenied,
    Refused,
    Result,
    decode,
    encode,
    mask_urls,
    shorten,
    validate,
)
from ..support import without_secrets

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
    about_streams: Mapping[str, Any] = field(default_factory=dict)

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

    def result(self, **more: Any) -> Result:
        """Without its payload."""
        stopped = self.stopped and self.stopped.code
        return Result(
            id=self.id,
            status=self.status,
            started=self.started,
            error=_error(self.error) if self.error else None,
            exit_code=self.exit_code,
            cleared=self.cleared,
            lease_lost=stopped == "lease_lost",
            cancel_requested=stopped == "cancelled",
            **self.about_streams,
            **more,
        )


async def seal(verdict: Verdict, blobs: Blobs) -> tuple[Verdict, bytes]:
    """The final verdict and its message. A large payload is moved to the spool."""
    result = verdict.result(has_blobs=blobs.used)
    if verdict.payload is None:
        return verdict, result.line()
    try:
        payload = encode(verdict.payload, max_depth=MAX_DEPTH)
    except Refused as error:
        invalid = ActionError("invalid_payload", f"the handler's payload cannot be sent: {error}")
        return await seal(replace(verdict, error=verdict.error or invalid, payload=None), blobs)
    if len(payload) <= MAX_INLINE_PAYLOAD_BYTES:
        return verdict, result.line(payload=payload)
    try:
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise OSError(f"it is over the limit of {MAX_PAYLOAD_BYTES:,} bytes")
        with trio.CancelScope(shield=True):
            blob = await blobs.put(payload)
        return verdict, result.model_copy(update={"payload_blob": blob}).line()
    except OSError as error:
        log.error("command %s: its payload of %d bytes is lost: %s", verdict.id, len(payload), error)
        reason = f"the agent could not store it: {error.strerror or error}"
        return verdict, with_loss(result.line(), reason, size=len(payload))


def with_loss(message: bytes, reason: str, *, sha256: str | None = None, size: int | None = None) -> bytes:
    """The same result, saying that the blob ``sha256`` is lost, or else that the payload is."""
    result = validate(Result, decode(message))
    is_payload = sha256 in (None, result.payload_blob and result.payload_blob.sha256)
    loss = Loss(what="payload" if is_payload else "blob", sha256=sha256, size=size, reason=_text(reason, 200))
    gone = {"payload": None, "payload_blob": None, "payload_lost": True} if is_payload else {}
    return result.model_copy(update={**gone, "lost": [loss, *result.lost][:_MAX_LOSSES]}).line()


def _text(value: object, limit: int) -> str:
    return shorten(mask_urls(str(value)).encode(errors="backslashreplace").decode(), limit)


def _error(error: ActionError) -> Error:
    details = None
    if error.details is not None:
        try:
            encoded = encode(dict(error.details), max_depth=MAX_DEPTH)
        except (Refused, TypeError, ValueError):
            encoded = b""
        fits = 0 < len(encoded) <= _MAX_DETAILS_BYTES
        details = decode(encoded) if fits else {"omitted": "not a JSON object under 64 KiB"}
    message = _text(without_secrets(str(error.message)), 4000)
    return Error(code=_text(error.code, 128) or "error", message=message, details=without_secrets(details))
