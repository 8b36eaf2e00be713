"""How a command's row is shown to callers."""

from dataclasses import fields
from operator import itemgetter
from typing import Any

from cheetah_core.protocol import Outcome, splice

from .._access import visibility
from .._access.caller import Caller
from .._access.vault import Vault
from .._delivery.results import falls_short
from .._protocol1 import traits_of
from .._store import Row

_OUTCOME = [field.name for field in fields(Outcome) if field.name != "runs_program"]
_outcome_of = itemgetter(*_OUTCOME)


def has_succeeded(row: Row) -> bool:
    """What a job goes on from."""
    is_short = falls_short(traits_of(row), row["exit_code"], partial=bool(row["partial"]))
    return row["status"] == "applied" and not is_short


def outcome(row: Row, caller: Caller) -> dict[str, Any]:
    shown = dict(zip(_OUTCOME, _outcome_of(row), strict=True))
    shown["lost"] = row["lost"] or []
    shown["partial"] = bool(row["partial"])
    shown["runs_program"] = "exit_code" in traits_of(row)
    if row["error"] and visibility.is_withheld(row, caller):
        shown["error"] = {"code": row["error"]["code"], "message": "withheld, as the command is sensitive"}
    elif row["error"]:
        shown["error"] = visibility.shown_value(row["error"], row, caller)
    return shown


def summary(row: Row, caller: Caller) -> dict[str, Any]:
    options = row["options"]
    return outcome(row, caller) | {
        "caller": row["caller"],
        "job_id": row["job_id"],
        "approved_by": row["approved_by"],
        "created_at": row["created_at"],
        "sent_at": row["sent_at"],
        "started_at": row["started_at"],
        "finished_at": row["finished_at"],
        "target": options.get("target"),
        "timeout_ms": options.get("timeout_ms"),
        "also": options.get("also", []),
        "input": bool(options.get("input")),
        "pass_output": options.get("pass_output", False),
        "tags": options.get("tags", []),
        "sensitive": options.get("sensitive", False),
    }


def recorded_blobs(row: Row) -> dict[str, Row]:
    """The streams that count as blobs, by name."""
    streams = {} if row["progress_dropped"] else row["streams"] or {}
    return {name: summary for name, summary in streams.items() if summary["is_blob"]}


def unsealed(row: Row, caller: Caller, vault: Vault) -> Row:
    """The row with its payload's secrets, if they are ``caller``'s and have not been erased."""
    if not (row["sealed_payload"] and visibility.is_own(row, caller)):
        return row
    return row | {"payload": vault.unseal(row["sealed_payload"]), "is_unsealed": True}


def record(row: Row, caller: Caller, blobs: list[Row]) -> bytes:
    """The record as JSON. It ends with the payload, so that one in a blob can be streamed in its place."""
    head = summary(row, caller)
    head["erased"] = visibility.shown_erasure(row, caller)
    head["secrets"] = "included" if "is_unsealed" in row else "masked" if row["mask_at"] else None
    head["description"] = row["description"]
    if visibility.is_withheld(row, caller):
        return splice(head, capture=b"null", blobs=b"[]", streams=b"{}", params=b"{}", payload=b"null")
    listed = [{"sha256": b["sha256"], "size": b["size"]} for b in blobs if b["sha256"] != row["payload_blob"]]
    streams = row["streams"] or {}
    if visibility.may_open_files(row, caller):
        listed += [{"sha256": each["sha256"], "size": each["size"]} for each in recorded_blobs(row).values()]
    else:  # A digest would confirm a guess at a short file, or at a password.
        listed, streams = [], {name: {"size": each["size"]} for name, each in streams.items()}
    head |= {"capture": row["capture"], "blobs": listed, "streams": streams}
    params, payload = (
        visibility.shown_part("params", row, caller),
        visibility.shown_part("payload", row, caller),
    )
    return splice(head, params=params or b"{}", payload=payload or b"null")
