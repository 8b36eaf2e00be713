"""What becomes of a command, as callers are told it."""

from typing import Annotated, Any

from pydantic import Field

from ._model import Tolerant
from ._names import Sha256
from ._status import Status

# A larger payload travels as a blob, so that the results waiting in memory stay small.
MAX_INLINE_PAYLOAD_BYTES = 256 * 1024
MAX_PAYLOAD_BYTES = 512 * 1024 * 1024

Payload = dict[str, Any]


class Blob(Tolerant):
    """Bytes in the blob store."""

    sha256: Sha256 = Field(description="In hexadecimal.")
    size: int = Field(description="In bytes.")


class Error(Tolerant):
    """Why a command was not applied."""

    code: Annotated[str, Field(min_length=1, max_length=256)] = Field(description="Stable, for programs.")
    message: str = Field(description="For people.")
    details: dict[str, Any] | None = Field(default=None, description="Whatever else the code comes with.")


class Loss(Tolerant):
    """Something that a command made, and that could not be kept."""

    what: Annotated[str, Field(max_length=64)] = Field(description="`payload`, `blob` or `output`.")
    sha256: Sha256 | None = Field(default=None, description="A blob's.")
    size: int | None = Field(default=None, description="In bytes, if that is known.")
    reason: Annotated[str, Field(max_length=1000)] = Field(description="For people.")


class StreamSummary(Tolerant):
    """What one of a command's streams carried. Of its input, that is what the handler read."""

    size: int = Field(ge=0, lt=2**53, description="In bytes.")
    sha256: Sha256 | None = Field(default=None, description="Shown to whoever may read the command's files.")
    is_blob: bool = Field(default=False, description="It is among the command's `blobs`, under that digest.")


class Ending(Tolerant):
    """What an agent's result and a caller's outcome both say beside the status."""

    error: Error | None = Field(default=None, description="Why it was not applied.")
    cancel_requested: bool = Field(default=False, description="Also if it was applied all the same.")
    lease_lost: bool = Field(default=False, description="Its target's lease ended while it ran.")
    payload_lost: bool = Field(default=False, description="It had a payload, which is not available.")
    lost: list[Loss] = Field(default=[], description="What the command made that could not be kept, and why.")
    exit_code: int | None = Field(default=None, description="The program's, if the action ran one.")


class Outcome(Ending):
    """Where a command stands."""

    id: str = Field(description="The command's.")
    agent: str = Field(description="Its agent's name.")
    action: str = Field(description="Its action's name.")
    status: Status = Field(description="See [Outcomes](../outcomes.md).")
    started: bool | None = Field(description="Whether the handler began; null while that is not known.")
    partial: bool = Field(
        default=False, description="It was applied, but some of its work failed or may have."
    )
    runs_program: bool = Field(default=False, description="It has succeeded only with an `exit_code` of 0.")


class Record(Outcome):
    """All that history keeps of a command. Times are the server's, in milliseconds since 1970."""

    caller: str = Field(description="The name of the token that sent it.")
    params: dict[str, Any] = Field(description="With a mask for each secret.")
    target: dict[str, Any] | None = Field(default=None, description="As requested.")
    capture: dict[str, Any] | None = Field(default=None, description="As requested.")
    timeout_ms: int | None = Field(default=None, description="As requested.")
    also: list[str] = Field(default=[], description="As requested.")
    payload: Payload | None = Field(default=None, description="What the handler returned.")
    blobs: list[Blob] = Field(default=[], description="Those that it came with, and those that it stored.")
    input: bool = Field(default=False, description="Whether it was given any way to read input.")
    pass_output: bool = Field(default=False, description="As requested.")
    streams: dict[str, StreamSummary] = Field(default={}, description="By name, once it has ended.")
    tags: list[str] = Field(default=[], description="As requested.")
    job_id: str | None = Field(default=None, description="If it is a step of a job.")
    approved_by: str | None = Field(default=None, description="If a rule held it.")
    sensitive: bool = Field(default=False, description="As requested.")
    erased: dict[str, Any] | None = Field(default=None, description="The hashes of what was erased.")
    created_at: int = Field(description="When the server accepted it.")
    sent_at: int | None = Field(default=None, description="When it left for its agent.")
    started_at: int | None = Field(default=None, description="Null too if it ended as soon as it began.")
    finished_at: int | None = Field(default=None, description="When its status became final.")
