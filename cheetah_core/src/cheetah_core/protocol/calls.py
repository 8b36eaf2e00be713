"""Every message between a caller and its server, which `frames` reads. The reference is generated from these."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import ConfigDict, Field

from ._model import CommandId, Model, SafeInteger, Tolerant, empty
from ._outcomes import Outcome, Record
from ._requests import CommandRequest


class Request(Model):
    """A caller's message. It is strict, and gets exactly one `Reply`."""

    op: ClassVar[str]
    ref: SafeInteger = Field(description="The reply repeats it.")


class Send(Request):
    """Store a command. The reply has its `outcome` so far."""

    model_config = ConfigDict(extra="ignore")  # All that it means is in the request.

    op = "send"
    request: CommandRequest = Field(description="As for `POST /v1/commands`.")


class Call(Send):
    """`send`, and then `wait`."""

    op = "call"


class Wait(Request):
    """Once the command is final, the reply has its `record`, or just its `outcome` if the record is large."""

    op = "wait"
    id: CommandId = Field(description="The command's.")


class Follow(Request):
    """Once there is progress, the reply has `events`, `after` and `done`."""

    op = "progress"
    id: CommandId = Field(description="The command's.")
    after: int = Field(default=-1, description="The last reply's.")


class Stop(Request):
    """Ask for a command to stop. The reply has its `outcome` so far."""

    op = "cancel"
    id: CommandId = Field(description="The command's.")


class Describe(Request):
    """The reply has the `agent`."""

    op = "agent"
    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,256}$")] = Field(description="The agent's.")


FROM_CALLER: Mapping[str, type[Request]] = {
    each.op: each for each in (Send, Call, Wait, Follow, Stop, Describe)
}


class Failure(Tolerant):
    """Why a request was turned down."""

    code: str = Field(description="Stable, for programs.")
    message: str = Field(description="For people.")
    temporary: bool = Field(description="Whether repeating the request may work.")


class Reply(Tolerant):
    """The answer to one request. Replies come in any order."""

    ref: int | None = Field(description="The request's, or null if it had none.")
    error: Failure | None = Field(default=None, description="In place of all the rest.")
    outcome: Outcome | None = Field(default=None, description="Where the command stands.")
    record: Record | None = Field(default=None, description="Of a command that has ended.")
    agent: dict[str, Any] | None = Field(default=None, description="As from `GET /v1/agents/{name}`.")
    events: list[Any] = empty(list, description="Progress, in order.")
    after: int = Field(default=-1, description="To ask for the next events with.")
    done: bool = Field(default=False, description="There will be no more events.")
