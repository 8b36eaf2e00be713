"""A command's row: how a request becomes one, and how one is shown to callers and agents."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cheetah_core.protocol import (
    MAX_DEPTH,
    CommandRequest,
    Refused,
    check_size,
    encode,
    mask_params,
    new_command_id,
)

from . import _moves, _protocol1, _visibility
from ._access import Caller
from ._node import Node
from ._policy import Decision, descriptor_for, is_read_only
from ._store.tables import Row, commands

DEFAULT_WINDOW_MS = 30_000  # How long a command with no queue_ms may take to reach an agent that is online.

_OUTCOME = (
    *("id", "agent", "action", "status", "started", "error", "exit_code"),
    *("cancel_requested", "lease_lost", "payload_lost", "lost"),
)
_SUMMARY = (
    *_OUTCOME,
    "caller",
    "job_id",
    "approved_by",
    "created_at",
    "sent_at",
    "started_at",
    "finished_at",
)
_FOR_AGENT = ("target", "timeout_ms", "lease", "sensitive", "definitions")
_ENVELOPE_BYTES = 2048  # Room in a message for what the server adds.

SUMMARY_COLUMNS = [commands.c[name] for name in (*_SUMMARY, "seq", "options")]


def request_mac(node: Node, caller: Caller, request: Any) -> bytes:
    """Tells whether two requests are the same, without keeping either's secrets."""
    body = request.model_dump(exclude={"id"}, exclude_defaults=True)
    return node.vault.mac(json.dumps([caller.name, body], sort_keys=True).encode())


def idempotency_mac(node: Node, caller: Caller, key: str) -> bytes:
    return node.vault.mac(encode([caller.name, key]))


def check_request_size(request: CommandRequest) -> bytes:
    """The request's params as JSON, if the whole will fit in a message to the agent."""
    params = encode(request.params, max_depth=MAX_DEPTH)
    capture = encode(request.capture.model_dump()) if request.capture else b""
    try:
        check_size(params + capture + bytes(_ENVELOPE_BYTES), "the command")
    except Refused as error:
        raise Refused(error.code, f"{error}; move large content with `cheetah cp` or client.upload") from None
    return params


@dataclass(frozen=True)
class Content:
    """The parts of a request that can be large, as they are stored."""

    params: bytes = b""  # Masked.
    sealed: bytes | None = None
    capture: dict[str, Any] | None = None


def content_of(
    node: Node, request: CommandRequest, actions: Mapping[str, Any], *, held: bool = False
) -> Content:
    params = check_request_size(request)
    capture = request.capture.model_dump(exclude_none=True) if request.capture else None
    masked = request.params and mask_params(
        request.params, actions.get(request.action), request.target, outline=held
    )
    if masked == request.params:
        return Content(params, None, capture)
    return Content(encode(masked), node.vault.seal(params), capture)


def new_row(
    node: Node,
    caller: Caller,
    request: CommandRequest,
    content: Content,
    agent: Row | None,
    actions: Mapping[str, Any],
    decision: Decision,
    definitions: Mapping[str, str],
) -> Row:
    """The row to store: queued, held, or already ended if it is denied or its agent is offline."""
    now = node.database.now()
    options = {
        "target": request.target,
        "timeout_ms": request.timeout_ms,
        "queue_ms": request.queue_ms,
        "lease": request.lease,
        "sensitive": request.sensitive,
        "tags": sorted(set(request.tags)),
        "blobs": request.blobs,
        "definitions": definitions,
    }
    row = {
        **_moves.BLANK,
        **vars(content),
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
        "read_only": is_read_only(descriptor_for(actions, request)),
        "has_blobs": bool(request.blobs or definitions),
        "wants_dom": bool(request.capture and request.capture.dom_content),
        "deadline": now + (request.queue_ms or DEFAULT_WINDOW_MS),
        "tidy_at": now + node.config.retention.sensitive if request.sensitive else None,
        "created_at": now,
    }
    if request.id or request.idempotency_key:
        row["request_mac"] = request_mac(node, caller, request)
    if request.idempotency_key:
        row["idempotency_mac"] = idempotency_mac(node, caller, request.idempotency_key)
    if decision.effect == "deny":
        message = f"central policy: {decision.reason}"
        return row | _moves.ending(
            "denied", "policy_denied", message, now, by="central_policy", rule=decision.rule
        )
    if decision.effect == "hold":
        return row | {"status": "pending_approval", "deadline": now + decision.hold_ms}
    return row | offline_ending(row, agent, now)


def offline_ending(row: Row, agent: Row | None, now: int) -> Row:
    """The columns that end a command whose agent is away, or none if it can wait."""
    if (agent and agent["node"]) or row["options"].get("queue_ms"):
        return {}
    message = f"{row['agent']} is offline; to wait for it, give the command queue_ms (--queue)"
    return _moves.ending("expired", "agent_offline", message, now)


def _splice(head: dict[str, Any], **raw: bytes) -> bytes:
    return b"%s,%s}" % (encode(head)[:-1], b",".join(b'"%s":%s' % (key.encode(), raw[key]) for key in raw))


def for_agent(node: Node, row: Row, deliver_by_ms: int) -> bytes:
    message = {
        "type": "command",
        **{key: row[key] for key in ("id", "action", "caller", "capture")},
        **{key: row["options"][key] for key in _FOR_AGENT if key in row["options"]},
        "deliver_by_ms": deliver_by_ms,
    }
    return _splice(message, params=node.vault.unseal(row["sealed"]) if row["sealed"] else row["params"])


def has_succeeded(row: Row) -> bool:
    """What a job goes on from. Not known to have succeeded is not success."""
    if row["status"] != "applied":
        return False
    return not _protocol1.runs_a_program(row["action"]) if row["exit_code"] is None else not row["exit_code"]


def outcome(row: Row, caller: Caller) -> dict[str, Any]:
    shown = {key: row[key] for key in _OUTCOME}
    shown["lost"] = row["lost"] or []
    if row["error"] and _visibility.is_withheld(row, caller):
        shown["error"] = {"code": row["error"]["code"], "message": "withheld, as the command is sensitive"}
    elif row["error"]:
        shown["error"] = _visibility.shown_value(row["error"], row, caller)
    return shown


def summary(row: Row, caller: Caller) -> dict[str, Any]:
    options = row["options"]
    return {
        **{key: row[key] for key in _SUMMARY},
        **outcome(row, caller),
        "target": options.get("target"),
        "timeout_ms": options.get("timeout_ms"),
        "tags": options.get("tags", []),
        "sensitive": options.get("sensitive", False),
    }


def record(row: Row, caller: Caller, blobs: list[Row]) -> bytes:
    """The record as JSON. It ends with the payload, so that one in a blob can be streamed in its place."""
    head = {**summary(row, caller), "erased": _visibility.shown_erasure(row, caller)}
    if _visibility.is_withheld(row, caller):
        return _splice(head, params=b"{}", payload=b"null")
    listed = [{"sha256": b["sha256"], "size": b["size"]} for b in blobs if b["sha256"] != row["payload_blob"]]
    head |= {"capture": row["capture"], "blobs": listed}
    params, payload = (_visibility.shown_part(part, row, caller) for part in ("params", "payload"))
    return _splice(head, params=params or b"{}", payload=payload or b"null")
