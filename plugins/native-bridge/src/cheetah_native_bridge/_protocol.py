"""The messages that a bridge may write. Nothing here does I/O."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, model_validator

from cheetah_core import Model, Payload, Refused, TargetId
from cheetah_core.protocol import encode, validate

PROTOCOL = 1
METHOD_NOT_FOUND = -32601
CANCELLED = -32800

# All plugins' targets share one message to the server, as do their actions. No bridge may fill either.
_MAX_TARGETS_BYTES = 64 * 1024
_MAX_ACTIONS_BYTES = 256 * 1024

_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,128}$")]

M = TypeVar("M", bound=BaseModel)


class BridgeFault(Exception):
    """The program broke the protocol or is gone. The text completes "bridge NAME ..."."""


def read(model: type[M], value: Any, what: str) -> M:
    try:
        return validate(model, value)
    except Refused as error:
        raise BridgeFault(f"sent an invalid {what}: {error}") from None


def _require_within(message: Model, field: str, limit: int) -> None:
    try:
        size = len(encode(message.model_dump(include={field}), max_depth=50))
    except Refused as error:
        raise ValueError(f"{field}: {error}") from None
    if size > limit:
        raise ValueError(f"the {field} take over {limit:,} bytes")


class FailureData(Model):
    code: _Name = "bridge_error"
    payload: Payload | None = None
    details: Payload | None = None


class Failure(Model):
    code: int
    message: str
    data: Any = None  # JSON-RPC libraries put their own things here, such as a traceback.

    def ours(self) -> FailureData:
        data = self.data if isinstance(self.data, dict) else {}
        try:
            return validate(FailureData, {key: data[key] for key in data.keys() & FailureData.model_fields})
        except Refused:
            return FailureData()


class Response(Model):
    jsonrpc: Literal["2.0"]
    id: int
    result: Any = None
    error: Failure | None = None

    @model_validator(mode="after")
    def _one_outcome(self) -> Self:
        if self.error is None and "result" not in self.model_fields_set:
            raise ValueError("it has neither a result nor an error")
        if self.error is not None and self.result is not None:
            raise ValueError("it has both a result and an error")
        return self


class Notification(Model):
    jsonrpc: Literal["2.0"]
    method: str
    params: Any = None


class Progress(Model):
    id: int
    event: Payload | None = None


class Emit(Model):
    type: str
    data: Payload = {}


class OutputChunk(Model):
    id: int
    stream: Literal["stdout", "stderr", "data"] = "stdout"
    data: str


class OpenTarget(Model):
    model_config = ConfigDict(extra="allow")

    id: TargetId


class TargetList(Model):
    targets: dict[str, list[OpenTarget]] = {}

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        _require_within(self, "targets", _MAX_TARGETS_BYTES)
        return self


class TargetsChanged(TargetList):
    id: int | None = None  # The request that made the change, whose command keeps its lease.


class Example(Model):
    params: Payload = {}
    slow: bool = False
    emits: list[str] = []


class ActionOffer(Model):
    name: _Name
    summary: str
    params_schema: dict[str, Any] | None = Field(alias="schema")
    result_schema: dict[str, Any] | None = None
    read_only: bool = False
    target: _Name | None = None
    default_target: bool = False
    streams: bool = False
    timeout_ms: Annotated[int, Field(gt=0, le=10**12)] | None = 300_000
    metadata: Payload = {}
    examples: list[Example] = []


class KindOffer(Model):
    kind: _Name
    capture: bool = False


class Description(TargetList):
    protocol: Literal[1]
    actions: list[ActionOffer]
    target_kinds: list[KindOffer] = []

    @model_validator(mode="after")
    def _sound(self) -> Self:
        _require_within(self, "actions", _MAX_ACTIONS_BYTES)
        kinds = [offer.kind for offer in self.target_kinds]
        for action in self.actions:
            if action.target not in (None, *kinds):
                raise ValueError(f"the target of {action.name} is not among target_kinds")
            if action.default_target and action.target is None:
                raise ValueError(f"{action.name} has default_target and no target")
        for names in (kinds, [action.name for action in self.actions]):
            if len(set(names)) < len(names):
                raise ValueError("two actions or two target kinds share a name")
        return self

    def frozen_part(self) -> tuple[dict[str, ActionOffer], set[tuple[str, bool]]]:
        """What a restart may not change. Order does not count."""
        kinds = {(offer.kind, offer.capture) for offer in self.target_kinds}
        return {action.name: action for action in self.actions}, kinds


class Settled(Model):
    settled: bool


class Evidence(Model):
    data: str
    url: str | None = None
