"""What a caller writes to start a job."""

from typing import Annotated, Literal

from pydantic import Field

from cheetah_core.protocol import WHOLE, ChosenId, CommandRequest, Handling, Step

from .._selector import SelectorText

JobStatus = Literal["pending_approval", "running", "succeeded", "failed", "cancelled", "denied", "expired"]

_Count = Annotated[int, Field(ge=1, le=1_000_000), WHOLE]


class JobRequest(Handling):
    id: ChosenId = None
    on: SelectorText = Field(description="A selector for the agents.")
    steps: list[Step] = Field(
        min_length=1, max_length=32, description="Each agent stops at the first that fails."
    )
    batch: _Count | None = Field(default=None, description="Start this many agents, and wait for them all.")
    max_failures: _Count | None = Field(
        default=None, description="Start no more agents after this many fail."
    )

    def command(self, step: int, agent: str) -> CommandRequest:
        handling = {name: getattr(self, name) for name in Handling.model_fields}
        return CommandRequest(agent=agent, **dict(self.steps[step]), **handling)
