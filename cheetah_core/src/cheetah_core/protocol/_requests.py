"""What a caller writes. These models are strict: a key that the server does not know is an error."""

from typing import Annotated

from pydantic import Field

from ._capture import MAX_MS
from ._model import WHOLE, ActionName, CommandId, Model, Sha256, empty
from ._orders import Key, Order, Sensitive, Work

Tag = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,128}$")]
ChosenId = Annotated[
    CommandId | None, Field(description="Chosen by the caller, it makes sending again safe.")
]


class Step(Work):
    """One step of a job."""

    blobs: list[Sha256] = empty(list, max_length=64, description="Uploaded blobs that the agent may read.")
    input_optional: bool = Field(default=False, description="An agent too old for input runs it without.")
    withhold: list[ActionName] = empty(
        list,
        max_length=8,
        description="Of the action's `may_also`, effects to deny even if policy allows them.",
    )


class Handling(Model):
    """How the server is to treat a command, or all of a job's."""

    queue_ms: Annotated[int, Field(ge=0, le=MAX_MS), WHOLE] | None = Field(
        default=None, description="How long to wait for an agent that is offline."
    )
    tags: list[Tag] = empty(list, max_length=16, description="To find it by in history.")
    sensitive: Sensitive = False


class CommandRequest(Handling, Step, Order):
    """What a caller asks of the server."""

    agent: Tag = Field(description="The agent's name.")
    id: ChosenId = None
    idempotency_key: Key | None = Field(default=None, description="A repeat gets the first command back.")
