"""What becomes of a command, as callers are told it."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from ._names import SHA256
from ._shape import Shape, about
from ._status import Status

# A larger payload travels as a blob, so that the results waiting in memory stay small.
MAX_INLINE_PAYLOAD_BYTES = 256 * 1024
MAX_PAYLOAD_BYTES = 512 * 1024 * 1024

Payload = dict[str, Any]  # What a handler returns, as JSON.


class Blob(Shape):
    """Bytes in the blob store."""

    sha256: str = about("In hexadecimal.", pattern=SHA256)
    size: int = about("In bytes.", strict=True)


class Error(Shape):
    """Why a command was not applied."""

    code: str = about("Stable, for programs.", min_length=1, max_length=256)
    message: str = about("For people.")
    details: dict[str, Any] | None = about("Whatever else the code comes with.", default=None)


class Loss(Shape):
    """Something that a command made, and that could not be kept."""

    what: str = about("`payload`, `blob` or `output`.", max_length=64)
    sha256: str | None = about("A blob's.", default=None, pattern=SHA256)
    size: int | None = about("In bytes, if that is known.", default=None, strict=True)
    reason: str = about("For people.", max_length=1000)


class StreamSummary(Shape):
    """What one of a command's streams carried. Of its input, that is what the handler read."""

    size: int = about("In bytes.", ge=0, lt=2**53, strict=True)
    sha256: str | None = about("Shown to whoever may read the command's files.", default=None, pattern=SHA256)
    is_blob: bool = about("It is among the command's `blobs`, under that digest.", default=False)


class Outcome(Shape):
    """Where a command stands."""

    id: str = about("The command's.")
    agent: str = about("Its agent's name.")
    action: str = about("Its action's name.")
    status: Status = about("See [Outcomes](../outcomes.md).")
    started: bool | None = about("Whether the handler began; null while that is not known.")
    error: Error | None = about("Why it was not applied.", default=None)
    cancel_requested: bool = about("Also if it was applied all the same.", default=False)
    lease_lost: bool = about("Its target's lease ended while it ran.", default=False)
    payload_lost: bool = about("It had a payload, which is not available.", default=False)
    lost: list[Loss] = about("What the command made that could not be kept, and why.", default=list)
    exit_code: int | None = about("The program's, if the action ran one.", default=None)
    partial: bool = about("It was applied, but some of its work failed or may have.", default=False)
    runs_program: bool = about("It has succeeded only with an `exit_code` of 0.", default=False)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        if value.get("error"):
            value = {**value, "error": Error.from_json(value["error"])}
        if value.get("lost"):
            value = {**value, "lost": [*map(Loss.from_json, value["lost"])]}
        return super().from_json(value)


class Record(Outcome):
    """All that history keeps of a command. Times are the server's, in milliseconds since 1970."""

    caller: str = about("The name of the token that sent it.")
    params: dict[str, Any] = about("With a mask for each secret.")
    target: dict[str, Any] | None = about("As requested.", default=None)
    capture: dict[str, Any] | None = about("As requested.", default=None)
    timeout_ms: int | None = about("As requested.", default=None)
    also: list[str] = about("As requested.", default=list)
    payload: Payload | None = about("What the handler returned.", default=None)
    secrets: Literal["included", "masked"] | None = about(
        "If the payload has secret fields. They are included only for its caller, until that has had them.",
        default=None,
    )
    description: str | None = about(
        "How the `description` of its agent began, when that gave the result.", default=None
    )
    blobs: list[Blob] = about("Those that it came with, and those that it stored.", default=list)
    input: bool = about("Whether it was given any way to read input.", default=False)
    pass_output: bool = about("As requested.", default=False)
    streams: dict[str, StreamSummary] = about("By name, once it has ended.", default=dict)
    tags: list[str] = about("As requested.", default=list)
    job_id: str | None = about("If it is a step of a job.", default=None)
    approved_by: str | None = about("If a rule held it.", default=None)
    sensitive: bool = about("As requested.", default=False)
    erased: dict[str, Any] | None = about("The hashes of what was erased.", default=None)
    created_at: int = about("When the server accepted it.")
    sent_at: int | None = about("When it left for its agent.", default=None)
    started_at: int | None = about("Null too if it ended as soon as it began.", default=None)
    finished_at: int | None = about("When its status became final.", default=None)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        if value.get("blobs"):
            value = {**value, "blobs": [*map(Blob.from_json, value["blobs"])]}
        if streams := value.get("streams"):
            value = {**value, "streams": {name: StreamSummary.from_json(streams[name]) for name in streams}}
        return super().from_json(value)
