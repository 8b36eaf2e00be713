"""What callers pass in and get back."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

from cheetah_core import protocol
from cheetah_core.protocol import CheetahError, Shape

if TYPE_CHECKING:
    from cheetah_core.protocol import Capture


@dataclass(frozen=True, kw_only=True)
class SendOptions:
    """Everything about a command but its agent, action and params."""

    target: Mapping[str, int | str] | None = None  # The tab or flow to hold, such as {"tab_id": 3}.
    capture: "Capture | Mapping[str, Any] | None" = None  # The evidence to take after the action.
    timeout_ms: int | None = None  # The limit on the agent, in place of the action's own.
    queue_ms: int | None = None  # How long to wait for an agent that is offline.
    idempotency_key: str | None = None  # The same request again gets the first command back.
    tags: Sequence[str] = ()  # To find it by in history.
    sensitive: bool = False  # Erase params, payload and blobs once the caller has the record.
    blobs: Sequence[str] = ()  # The digests of uploaded blobs that the agent may read.
    lease: str | None = None  # The token of a lease that is held across commands.
    also: Sequence[str] = ()  # Further actions whose effect it has. Each must be allowed too.
    withhold: Sequence[str] = ()  # Of the action's `may_also`, effects to deny even if policy allows them.
    input: bool | str = False  # True to `write` it, or what `store_input` returned.
    input_optional: bool = False  # An agent that is too old for input runs the command without.
    pass_output: bool = False  # Relay the output to this caller, which must read it, and record none.

    def to_json(self) -> dict[str, Any]:
        """The fields that are set."""
        fields = {
            key: value for key, value in vars(self).items() if value not in (None, ()) and value is not False
        }
        if self.capture is not None and not isinstance(self.capture, Mapping):
            fields["capture"] = self.capture.model_dump(exclude_defaults=True)
        return fields


@dataclass(frozen=True)
class Step:
    """One step of a job.

    Of its ``options``, ``target``, ``capture``, ``timeout_ms``, ``blobs``, ``also``, ``withhold`` and those about
    input apply.
    """

    action: str  # Its name.
    params: Mapping[str, Any] = field(default_factory=dict)  # The action's.
    options: SendOptions = SendOptions()
    _: KW_ONLY
    name: str | None = None  # What people call it.
    retries: int = 0  # How many more attempts it gets, each after a known failure.
    retry_delay_ms: int | None = None  # The pause before each of those. By default a second.
    return_within_ms: int | None = None  # For an agent that it restarts to be back. By default five minutes.

    def to_json(self) -> dict[str, Any]:
        """As the server takes it."""
        own = {key: getattr(self, key) for key in ("name", "retry_delay_ms", "return_within_ms")}
        own = {
            key: value for key, value in {**own, "retries": self.retries or None}.items() if value is not None
        }
        return {"action": self.action, "params": dict(self.params), **self.options.to_json(), **own}


class Record(protocol.Record):
    """All that history keeps of a command, with its payload whole."""

    def raise_for_status(self) -> Self:
        """Raise `CommandError` unless the command was applied and its payload kept. An exit code is not looked at."""
        if self.status != "applied" or any(loss.what == "payload" for loss in self.lost):
            raise CommandError(self)
        return self

    @property
    def evidence(self) -> dict[str, Any]:
        """The payload's ``_capture`` object, or an empty one."""
        evidence = (self.payload or {}).get("_capture")
        return evidence if isinstance(evidence, dict) else {}

    @property
    def screenshot(self) -> bytes | None:
        """The captured PNG."""
        encoded = self.evidence.get("screenshot")
        try:
            return base64.b64decode(encoded, validate=True) if isinstance(encoded, str) else None
        except ValueError:
            return None


class CommandError(CheetahError):
    """A command was not applied. ``code`` is its error's, and ``record`` has the rest."""

    def __init__(self, record: Record) -> None:
        code = record.error.code if record.error else record.status
        why = f": {record.error.message}" if record.error else ""
        if record.status == "applied":
            code, why = "payload_lost", f": {record.lost[0].reason}"
        super().__init__(code, f"{record.action} on {record.agent} ended as {record.status} ({code}){why}")
        self.record = record


class AgentInfo(Shape):
    """An enrolled agent. ``actions`` is filled in only by `AsyncClient.agent`."""

    name: str  # As it was enrolled, or renamed.
    online: bool  # Whether it is connected.
    suspended: bool = False  # After a restore, it takes no commands until it is resumed.
    labels: dict[str, str]  # The operator's, which selectors match.
    facts: dict[str, str | int | bool] = field(default_factory=dict)  # Its own claims, such as ``os``.
    enrolled_at: int  # In milliseconds since 1970.
    seen_at: int | None  # When it last came or went. None if it has never connected.
    rotated_at: int | None = None  # When its credential was last replaced.
    rotation_due: bool = False  # It is to replace its credential when it is next in touch.
    version: str | None  # Of its Cheetah.
    platform: str | None  # Its operating system, as it reports that.
    capabilities: dict[str, Any]  # What `get_capabilities` gave when it last connected.
    description: str | None  # A digest, the same for agents that offer the same.
    targets: dict[str, list[dict[str, Any]]]  # The open ones by kind, as last reported.
    actions: list[dict[str, Any]] | None = None


def output_bytes(event: Mapping[str, Any]) -> bytes:
    """The exact bytes in one of ``exec``'s progress events. Its ``stream`` says which output they are from."""
    return base64.b64decode(event["base64"]) if "base64" in event else str(event["text"]).encode()
