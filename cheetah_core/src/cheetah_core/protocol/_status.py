"""A command's statuses, and the one table of moves between them."""

from collections.abc import Mapping
from typing import Literal, get_args

FinalStatus = Literal["applied", "failed", "denied", "cancelled", "expired", "unknown"]
Status = Literal["pending_approval", "queued", "sent", "running"] | FinalStatus

FINAL: frozenset[str] = frozenset(get_args(FinalStatus))

TRANSITIONS: Mapping[str, frozenset[str]] = {
    "pending_approval": frozenset({"queued", "denied", "cancelled", "expired"}),
    "queued": frozenset({"sent", "denied", "cancelled", "expired"}),
    # Back to "queued" only once the agent has said that the command never arrived.
    "sent": FINAL | {"running", "queued"},
    "running": FINAL,
    # An agent that was given up for lost may still return with the real outcome.
    "unknown": FINAL,
}


def sources(status: str) -> list[str]:
    """The statuses from which a command may move to ``status``."""
    return [source for source, targets in TRANSITIONS.items() if status in targets]
