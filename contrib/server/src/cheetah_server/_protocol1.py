"""What agents of protocol 1 send and what they stored, and what their descriptors and history leave unsaid."""

from collections.abc import Mapping
from typing import Any

OLDEST_PROTOCOL = 1

# The params and payload fields that hold a file's bytes.
FILE_CONTENT = {"write_file": ("params", "content"), "read_file": ("payload", "content")}

# What `program_facts` reads of a payload.
PROGRAM_KEYS = ("exit_code", "output_lost")


def inventory(message: Mapping[str, Any]) -> Any:
    """Ids by action. Protocol 1 names no action."""
    return message["commands"] if "commands" in message else {"unknown": message["ids"]}


def runs_a_program(action: str) -> bool:
    """Whether the action has succeeded only with an exit code of 0, also when its result gives none."""
    return action == "exec"


def program_facts(action: str, payload: Mapping[str, Any] | None) -> tuple[Any, bool]:
    """The exit code, which protocol 1 has only in the payload, and whether the output is whole in blobs."""
    if payload is None or not runs_a_program(action):
        return None, False
    return payload.get("exit_code"), not payload.get("output_lost")
