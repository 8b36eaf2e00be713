"""How a request becomes a row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from json.encoder import c_make_encoder, encode_basestring_ascii  # type: ignore[attr-defined]
from operator import attrgetter
from typing import Any

from cheetah_core.protocol import (
    MAX_DEPTH,
    CommandRequest,
    Model,
    Refused,
    Work,
    check_size,
    encode,
    mask_params,
    new_command_id,
)

from .._access.caller import Caller
from .._access.policy import Decision, descriptor_for, is_read_only
from .._access.vault import Vault
from .._config import Retention
from .._store import Row
from .._store.delivery import BLANK
from .._store.transitions import ending

DEFAULT_WINDOW_MS = 30_000  # How long a command with no queue_ms may take to reach an agent that is online.

# What `json.dumps` would make for each call, with ``sort_keys``. Stored digests depend on its very bytes.
_sorted_json = c_make_encoder(None, None, encode_basestring_ascii, None, ": ", ", ", True, False, True)
_ENVELOPE_BYTES = 2048  # Room in a message for what the server adds.
# All the fields of a request that have no column of their own.
_OPTIONS = [
    name
    for name in CommandRequest.model_fields
    if name not in ("id", "agent", "action", "params", "capture", "idempotency_key")
]
_options_of = attrgetter(*_OPTIONS)


def check_request_size(request: Work) -> bytes:
    """The request's params as JSON, if the whole will fit in a message to the agent."""
    params = encode(request.params, max_depth=MAX_DEPTH)
    capture = encode(request.capture.model_dump()) if request.capture else b""
    try:
        check_size(params + capture + bytes(_ENVELOPE_BYTES), "the command")
    except Refused as error:
        raise Refused(error.code, f"{error}; move large content with `cheetah cp` or client.upload") from None
    return params


@dataclass
class Content:
    """The parts of a request that can be large, as they are stored."""

    params: bytes = b""  # Masked.
    sealed: bytes | None = None
    capture: dict[str, Any] | None = None


@dataclass(frozen=True)
class Intake:
    vault: Vault
    retention: Retention
    now: Callable[[], int]

    def request_mac(self, caller: Caller, request: Model) -> bytes:
        """Tells whether two requests are the same, without keeping either's secrets."""
        body = request.model_dump(exclude={"id"}, exclude_defaults=True)
        return self.vault.mac("".join(_sorted_json([caller.name, body], 0)).encode())

    def idempotency_mac(self, caller: Caller, key: str | None) -> bytes | None:
        return self.vault.mac(encode([caller.name, key])) if key else None

    def content_of(self, request: Work, actions: Mapping[str, Any], *, held: bool) -> Content:
        params = check_request_size(request)
        capture = request.capture.model_dump(exclude_none=True) if request.capture else None
        masked = request.params and mask_params(
            request.params, actions.get(request.action), request.target, outline=held
        )
        if masked == request.params:
            return Content(params, None, capture)
        return Content(encode(masked), self.vault.seal(params), capture)

    def new_row(
        self,
        caller: Caller,
        request: CommandRequest,
        content: Content,
        agent: Row | None,
        actions: Mapping[str, Any],
        decision: Decision,
        definitions: Mapping[str, str],
    ) -> Row:
        """The row to store: queued, held, or already ended if it is denied or its agent is offline."""
        now, descriptor = self.now(), descriptor_for(actions, request.action, request.target)
        options = dict(zip(_OPTIONS, _options_of(request), strict=True))
        options["tags"] = sorted(set(request.tags))
        options["definitions"] = definitions
        options["cleared"] = list(decision.cleared)
        options["undescribed"] = [name for name in (request.action, *request.also) if name not in actions]
        if decision.effect != "deny" and request.action in (caller.params or ()):
            options["input"] = False  # It was optional.
        row = {
            **BLANK,
            "params": content.params,
            "sealed": content.sealed,
            "capture": content.capture,
            "id": request.id or new_command_id(),
            "agent_id": agent and agent["id"],
            "agent": request.agent,
            "action": request.action,
            "caller": caller.name,
            "token_id": caller.token_id,
            "status": "queued",
            "unsettled": True,
            "started": False,
            "options": {key: value for key, value in options.items() if value},
            "read_only": is_read_only(descriptor),
            "traits": descriptor and descriptor.get("traits"),
            "has_blobs": bool(request.blobs or definitions),
            "wants_dom": bool(request.capture and request.capture.dom_content),
            "wants_evidence": request.capture is not None,
            "deadline": now + (request.queue_ms or DEFAULT_WINDOW_MS),
            "erase_at": now + self.retention.sensitive if request.sensitive else None,
            "created_at": now,
        }
        if request.id or request.idempotency_key:
            row["request_mac"] = self.request_mac(caller, request)
            row["idempotency_mac"] = self.idempotency_mac(caller, request.idempotency_key)
        if decision.effect == "deny":
            message = f"central policy: {decision.reason}"
            return row | ending(
                "denied", "policy_denied", message, now, by="central_policy", rule=decision.rule
            )
        if decision.effect == "hold":
            return row | {"status": "pending_approval", "deadline": now + decision.hold_ms}
        row |= offline_ending(row, agent, now)
        return row


def offline_ending(row: Row, agent: Row | None, now: int) -> Row:
    """The columns that end a command whose agent is away, or none if it can wait."""
    if (agent and agent["node"]) or row["options"].get("queue_ms"):
        return {}
    message = f"{row['agent']} is offline; to wait for it, give the command queue_ms (--queue)"
    return ending("expired", "agent_offline", message, now)
