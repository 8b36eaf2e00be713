"""Every message between an agent and its server. The reference is generated from these models.

To add one, declare it here and list it with those of its sender. A reader ignores fields and types that it
does not know. So whatever a sender relies on being understood needs a name in `FEATURES`, and is sent only
if the other side has named it too.
"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import ConfigDict, Field

from ._descriptors import Capabilities, Descriptor
from ._errors import Refused
from ._json import check_size, decode, splice
from ._model import ActionName, CommandId, Model, SafeInteger, Sha256, Tolerant, empty, validate
from ._orders import Order
from ._outcomes import Blob, Error, Loss, Payload, StreamSummary
from ._status import FinalStatus
from .facts import Facts

PROTOCOL = 2  # Raised only by a change that no feature can express.

WAITING = "waiting"
RECEIPTS = "receipts"
EVENTS = "events"
ROTATION = "rotation"
ORDER_FEATURES = {name: f"command.{name}" for name in Order.model_fields}
FEATURES = frozenset({WAITING, RECEIPTS, EVENTS, ROTATION, *ORDER_FEATURES.values()})

F = TypeVar("F", bound=Model)

_Hex = Annotated[str, Field(pattern=r"^[0-9a-f]{1,64}$")]
_Short = Annotated[str, Field(max_length=128)]
_Clock = Annotated[SafeInteger, Field(description="The agent's monotonic clock.")]
_Features = Annotated[list[_Short], Field(max_length=1000, description="The optional parts that it knows.")]


class Frame(Tolerant):
    """A message between an agent and its server."""

    type: ClassVar[str]

    def line(self, **encoded: bytes) -> bytes:
        """As it is sent. ``encoded`` gives fields that are JSON already."""
        fields = self.__pydantic_serializer__.to_python(self, exclude_defaults=True)
        for name in encoded:
            fields.pop(name, None)
        return splice({"type": self.type, **fields}, **encoded)


class AboutCommand(Frame):
    id: CommandId = Field(description="The command's.")


class Hello(Frame):
    """The first message."""

    type = "hello"
    protocol: int = Field(description="A server turns away a higher one than its own.")
    features: _Features = []
    journal_id: _Hex = Field(description="It changes if the agent has lost its memory of what it started.")
    boot_id: _Hex = Field(description="It changes with each start of the agent.")
    credits: int = Field(ge=1, le=10_000, description="How many commands it takes at once.")
    clock_ms: _Clock
    version: _Short = Field(description="Of its core.")
    platform: _Short = Field(description="Its system and processor.")
    actions: list[Descriptor] = Field(description="All that it can do.")
    capabilities: Capabilities = Field(description="What it is made of.")
    facts: Facts = Field(default={}, description="What it claims about its machine, for selectors.")


class Trial(Hello):
    """In place of `hello`, from a check. The server answers as it would that, changes nothing, and hangs up."""

    type = "trial"


class Attach(AboutCommand):
    """In place of `hello`: this connection is for one command's streams, and all that follows is binary."""

    type = "attach"


class Inventory(Frame):
    """The answer to `welcome`."""

    type = "inventory"
    commands: dict[ActionName, list[CommandId]] = Field(
        description="The ids of all that it holds, running or finished, by action."
    )
    sensitive: list[CommandId] = empty(list, description="Those of them that are sensitive, or may be.")


class Waiting(AboutCommand):
    """A command waits for its target, and from now on takes no credit. It needs the feature `waiting`."""

    type = "waiting"


class Started(AboutCommand):
    """A handler has begun. A quick one's result says so in place of this."""

    type = "started"


class Progress(AboutCommand):
    """One event of a running command."""

    type = "progress"
    seq: SafeInteger = Field(description="It only grows, and deduplicates the event.")
    event: Any = Field(default=None, description="An object, or null.")


class Result(AboutCommand):
    """An agent's one final answer to a command. It follows the command's progress and blobs."""

    type = "result"
    status: FinalStatus = Field(description="See [Outcomes](../outcomes.md).")
    started: bool = Field(description="Whether the handler began.")
    error: Error | None = Field(default=None, description="Why it was not applied.")
    cancel_requested: bool = Field(default=False, description="A cancel reached it, also if too late.")
    lease_lost: bool = Field(default=False, description="Its target's lease ended while it ran.")
    payload_lost: bool = Field(default=False, description="It had a payload, which the agent could not keep.")
    lost: list[Loss] = empty(list, description="What the command made that could not be kept, and why.")
    exit_code: int | None = Field(default=None, description="The program's, if the action ran one.")
    payload: Payload | None = Field(default=None, description="If it takes at most 256 KiB.")
    payload_blob: Blob | None = Field(default=None, description="In place of a larger payload.")
    has_blobs: bool = Field(default=False, description="Whether the handler stored any.")
    streams: dict[_Short, StreamSummary] = empty(dict, max_length=16, description="By name.")
    output_tail: str = Field(
        default="", description="Unacknowledged output of up to 32 KiB, as stored, in base64."
    )
    cleared: bool = Field(default=False, description="The params that might have been secret were not.")


class State(Frame):
    """Sent whenever the agent's targets change."""

    type = "state"
    targets: dict[str, list[dict[str, Any]]] = Field(description="The open ones, by kind.")


class Emitted(Tolerant):
    """One event of a plugin's."""

    seq: SafeInteger = Field(description="It only grows, and within one `origin` deduplicates the event.")
    type: _Short = Field(description="Such as `disk.low`.")
    at: SafeInteger = Field(
        description="When it was emitted, in milliseconds since 1970 on the agent's clock."
    )
    data: Any = Field(description="An object.")


class Events(Frame):
    """What plugins have emitted. The next waits for `events_ack`. It needs the feature `events`."""

    type = "events"
    origin: _Hex = Field(description="The run of the agent in which they were emitted.")
    now: SafeInteger = Field(
        description="On the same clock as their `at`, which therefore need not be right."
    )
    events: list[Emitted] = Field(min_length=1, max_length=1000, description="In order.")


class Heartbeat(Frame):
    """Sent every `heartbeat_ms`, and in answer to `probe`."""

    type = "heartbeat"
    clock_ms: _Clock
    mark: SafeInteger | None = Field(
        default=None, description="The probe's. It needs the feature `receipts`."
    )


class Draining(Frame):
    """The agent is stopping, and takes no more commands."""

    type = "draining"


class NextCredential(Frame):
    """The answer to `rotate`. The agent has the new secret on disk, beside the old one."""

    type = "next_credential"
    sha256: Sha256 | None = Field(default=None, description="Of that secret. Null if it cannot keep one.")


class Welcome(Frame):
    """The answer to `hello`."""

    type = "welcome"
    name: str = Field(description="The agent's.")
    features: _Features = []
    heartbeat_ms: SafeInteger = Field(
        description="Either side gives the link up after three of these in silence."
    )
    attach_after_ms: SafeInteger = Field(
        default=20,
        description="How long a little output waits to go with the result, before the agent attaches.",
    )


class Ready(Frame):
    """The server has reconciled the inventory with its own records."""

    type = "ready"


class Command(AboutCommand, Order):
    """What an agent is asked to do. At most `credits` are unacknowledged, and as many renewals of leases more.

    Each field that a caller can set is a feature, such as `command.lease`.
    """

    model_config = ConfigDict(extra="ignore")

    type = "command"
    caller: str = Field(default="", description="The name of the token that sent it.")
    deliver_by_ms: int | None = Field(default=None, description="On the agent's clock. Later, it is refused.")
    definitions: dict[str, Sha256] = empty(dict, description="The registry's parsers, by output key.")
    withheld: list[str] = empty(
        list, description="Of the action's `may_also`, the effects that it must not have."
    )


class Cancel(AboutCommand):
    """Stop a command. It is repeated until the result comes."""

    type = "cancel"


class Ack(AboutCommand):
    """A result is committed, so the agent may forget it."""

    type = "ack"


class ProgressAck(AboutCommand):
    """Progress is committed."""

    type = "progress_ack"
    seq: SafeInteger = Field(description="The last event that is.")


class EventsAck(Frame):
    """Events are committed. The server holds it back to slow an agent that floods."""

    type = "events_ack"
    seq: SafeInteger = Field(description="The last one that is.")


class HeartbeatAnswer(Frame):
    """The answer to the agent's."""

    type = "heartbeat"


class Probe(Frame):
    """Asks for a heartbeat now."""

    type = "probe"
    mark: SafeInteger | None = Field(default=None, description="Its return shows how far the agent has read.")


class Rotate(Frame):
    """Asks the agent to make a new credential. It needs the feature `rotation`."""

    type = "rotate"


class Rotated(Frame):
    """The new credential is committed, and the old one void. An agent that misses this finds out when it dials."""

    type = "rotated"
    sha256: Sha256 = Field(description="As in `next_credential`.")


class Complaint(Frame):
    """Something is wrong, but the agent should keep trying."""

    type = "error"
    code: str = Field(description="Stable, for programs.")
    message: str = Field(description="For the agent's log.")


class Dismissal(Complaint):
    """A reason not to come back."""

    type = "refused"


def _by_type(*frames: type[Frame]) -> Mapping[str, type[Frame]]:
    return {frame.type: frame for frame in frames}


FROM_AGENT = _by_type(
    Hello,
    Trial,
    Attach,
    Inventory,
    Waiting,
    Started,
    Progress,
    Result,
    State,
    Events,
    Heartbeat,
    Draining,
    NextCredential,
)
TO_AGENT = _by_type(
    Welcome,
    Ready,
    Command,
    Cancel,
    Ack,
    ProgressAck,
    EventsAck,
    HeartbeatAnswer,
    Probe,
    Rotate,
    Rotated,
    Complaint,
    Dismissal,
)


def lines(frame: bytes) -> Iterator[bytes]:
    """The messages in one WebSocket frame."""
    start = 0
    while start < len(frame):
        end = frame.find(b"\n", start)
        end = len(frame) if end < 0 else end
        yield frame[start:end]
        start = end + 1


def parse(line: bytes, *, unique: bool = False) -> dict[str, Any]:
    """Raises `Refused`, with ``unique`` also for a repeated key."""
    message = decode(check_size(line, "the message"), unique=unique)
    if not isinstance(message, dict):
        raise Refused("invalid_request", "a message must be a JSON object")
    return message


def read(message: dict[str, Any], known: Mapping[str, type[F]], key: str = "type") -> F | None:
    """A parsed message as its model, or None if it is of a kind that is not ``known``. Raises `Refused`."""
    if not isinstance(kind := message.pop(key, None), str):
        raise Refused("invalid_request", f"a message needs a {key!r}")
    return validate(known[kind], message) if kind in known else None
