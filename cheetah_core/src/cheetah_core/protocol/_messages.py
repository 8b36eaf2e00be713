"""The shapes that callers, servers and agents exchange. Nothing here does I/O."""

import os
import time
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from ._capture import MAX_MS, Capture
from ._model import WHOLE, Model
from ._status import FinalStatus, Status

PROTOCOL = 2

# A larger payload travels as a blob, so that the results waiting in memory stay small.
MAX_INLINE_PAYLOAD_BYTES = 256 * 1024
MAX_PAYLOAD_BYTES = 512 * 1024 * 1024

CommandId = Annotated[str, Field(pattern=r"^[0-9a-f]{24}$")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
ActionName = Annotated[str, Field(min_length=1, max_length=128, pattern=r"^[A-Za-z0-9_.:-]+$")]
TargetId = Annotated[int, WHOLE] | Annotated[str, Field(max_length=256)]
Target = Annotated[dict[ActionName, TargetId], Field(max_length=1)]
Payload = dict[str, Any]
Tag = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,128}$")]

_ShortText = Annotated[str, Field(min_length=1, max_length=256)]


def new_command_id() -> str:
    """Unique, and roughly in time order so that indexes grow at their end."""
    return f"{time.time_ns() // 1_000_000:011x}{os.urandom(7).hex()[:13]}"


class _Order(Model):
    action: ActionName
    params: dict[str, Any] = {}
    target: Target | None = None
    capture: Capture | None = None
    timeout_ms: Annotated[int, Field(gt=0, le=MAX_MS), WHOLE] | None = None
    sensitive: bool = Field(default=False, description="Erase params, payload and blobs once they are read.")
    lease: _ShortText | None = Field(default=None, description="The token of a lease held across commands.")


class CommandRequest(_Order):
    """What a caller asks of the server."""

    agent: Tag
    id: CommandId | None = Field(
        default=None, description="Chosen by the caller, it makes sending again safe."
    )
    queue_ms: Annotated[int, Field(ge=0, le=MAX_MS), WHOLE] | None = None
    idempotency_key: _ShortText | None = None
    tags: list[Tag] = Field(default=[], max_length=16)
    blobs: list[Sha256] = Field(
        default=[], max_length=64, description="Uploaded blobs that the agent may read."
    )


class Command(_Order):
    """What an agent is asked to do."""

    id: CommandId
    caller: str = ""
    deliver_by_ms: int | None = None  # On the agent's own monotonic clock.
    definitions: dict[str, Sha256] = {}  # The registry's definitions, by output key.


class Blob(Model):
    """Bytes in the blob store."""

    sha256: Sha256
    size: int


class Error(Model):
    """Why a command was not applied."""

    code: _ShortText
    message: str
    details: dict[str, Any] | None = None


class Loss(Model):
    """Something that a command made, and that could not be kept."""

    what: Literal["payload", "blob"]
    sha256: Sha256 | None = None
    size: int | None = None
    reason: Annotated[str, Field(max_length=1000)]


class Result(Model):
    """An agent's one final answer to a command."""

    id: CommandId
    status: FinalStatus
    started: bool
    error: Error | None = None
    payload: Payload | None = None
    payload_blob: Blob | None = None
    has_blobs: bool = False
    payload_lost: bool = False
    lost: list[Loss] = []
    # The next two repeat the payload, so that they are known even if it is lost, and without parsing it.
    exit_code: int | None = None
    cleared: bool = False  # The payload's ``secret`` is false.
    cancel_requested: bool = False
    lease_lost: bool = False


class Outcome(Model):
    """Where a command stands."""

    # A newer server may say more.
    model_config = ConfigDict(extra="ignore")

    id: str
    agent: str
    action: str
    status: Status
    started: bool | None = Field(description="Whether the handler began; null while that is not known.")
    error: Error | None = None
    cancel_requested: bool = False
    lease_lost: bool = False
    payload_lost: bool = False
    lost: list[Loss] = Field(default=[], description="What the command made that could not be kept, and why.")
    exit_code: int | None = Field(default=None, description="The program's, if the action ran one.")


class Record(Outcome):
    """All that history keeps of a command. Times are the server's, in milliseconds since 1970."""

    caller: str
    params: dict[str, Any]
    target: dict[str, Any] | None = None
    capture: dict[str, Any] | None = None
    timeout_ms: int | None = None
    payload: Payload | None = None
    blobs: list[Blob] = []
    tags: list[str] = []
    job_id: str | None = None
    approved_by: str | None = None
    sensitive: bool = False
    erased: dict[str, Any] | None = Field(default=None, description="The hashes of what was erased.")
    created_at: int
    sent_at: int | None = None
    started_at: int | None = Field(default=None, description="Null too if it ended as soon as it began.")
    finished_at: int | None = None
