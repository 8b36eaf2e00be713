"""What agents of protocol 1 send and what they stored, and what their descriptors and history leave unsaid.

No other module of the server names an action of a plugin.
"""

import base64
from collections.abc import Mapping
from typing import Any

from cheetah_core.protocol import Traits, frames

OLDEST_PROTOCOL = 1

# Set in a program's payload if its output is not whole in blobs.
OUTPUT_LOST = "output_lost"

_UNREADABLE = "the agent cannot read the command:"
_FEATURES = [
    f"command.{name}"
    for name in ("action", "params", "target", "capture", "timeout_ms", "sensitive", "lease")
]
_TRAITS: Mapping[str, Traits] = {
    "exec": {"exit_code": "exit_code", "gist": ["argv", "command"]},
    "read_file": {"file": ["payload.content", "payload.sha256"], "gist": ["path"]},
    "write_file": {"file": ["params.content", "params.if_sha256", "payload.sha256"], "gist": ["path"]},
    "send_file": {"file": ["payload.sha256"], "gist": ["path"]},
    "receive_file": {"file": ["params.sha256", "payload.sha256"], "gist": ["path"]},
    "download_files": {"partial": "partial"},
    "restart_agent": {"restarts": True},
    "acquire_lease": {"private": ["payload.token"]},
}
_PATH = {"path": "path"}
_SYNTAX = {
    "exec": {"command": "shell", "argv": "argv", "cwd": "path", "stdin": "input"},
    "download_files": {"suggested_dir": "path"},
    "upload_files": {"paths": "path"},
    **dict.fromkeys(
        ("read_file", "write_file", "delete_file", "list_dir", "send_file", "receive_file"), _PATH
    ),
}


def upgrade(message: dict[str, Any]) -> dict[str, Any]:
    """An agent's message, as it would be today."""
    match message:
        case {"type": frames.Hello.type, "protocol": 1}:
            said = {
                "version": message.get("version"),
                "arch": str(message.get("platform")).rpartition(" ")[2],
            }
            return {**message, "features": _FEATURES, "facts": said}
        case {"type": frames.Inventory.type, "ids": ids}:
            return {"commands": {"unknown": ids}, "sensitive": ids, **message}
        case {"type": frames.Result.type, "started": False, "error": {"message": str(text)} as error} if (
            text.startswith(_UNREADABLE)
        ):
            return {**message, "error": {**error, "code": "agent_too_old"}}
    return message


def prints_as_progress(command: Mapping[str, Any]) -> bool:
    """Whether a row may be of a program whose output was stored as progress events."""
    return command["traits"] is None and command["action"] == "exec"


def printed(event: Any) -> tuple[str, bytes]:
    """The stream and the bytes in such an event."""
    try:
        data = base64.b64decode(event["base64"]) if "base64" in event else event["text"].encode()
        return "stderr" if event["stream"] == "stderr" else "stdout", data
    except (AttributeError, KeyError, TypeError, ValueError):
        return "stdout", b""


def traits_of(command: Mapping[str, Any]) -> Traits:
    """Those that a row or a job's step has or, if its descriptor gave none, those that its action had then."""
    stored: Traits | None = command.get("traits")
    return _TRAITS.get(command["action"], {}) if stored is None else stored


def syntax_of(descriptor: Mapping[str, Any]) -> dict[str, str]:
    """The ``x-syntax`` that its params would have today, if it is of that time."""
    return {} if "traits" in descriptor else dict(_SYNTAX.get(descriptor["name"], {}))
