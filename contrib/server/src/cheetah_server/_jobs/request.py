"""What a caller writes to start a job."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cheetah_core.protocol import WHOLE, ChosenId, CommandRequest, Handling, Step, templates

from .._selector import SelectorText

JobStatus = Literal["pending_approval", "running", "succeeded", "failed", "cancelled", "denied", "expired"]
AgentState = Literal["waiting", "running", "recovering", "succeeded", "failed", "cancelled", "skipped"]

_DAY_MS = 86_400_000

_Count = Annotated[int, Field(ge=1, le=1_000_000), WHOLE]
_Wait = Annotated[int, Field(ge=0, le=_DAY_MS), WHOLE]
Variables = Annotated[
    dict[Annotated[str, Field(pattern=templates.VARIABLE)], str] | None,
    Field(
        max_length=256,
        description="If given, even empty, `{{ NAME }}`, `{{ agent.name }}` and `{{ agent.labels.KEY }}` in params "
        "are filled in. Otherwise braces are plain text.",
    ),
]


class JobStep(Step):
    """One step of a job."""

    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,64}$")] | None = Field(
        default=None, description="What people call it. No two steps have the same."
    )
    retries: Annotated[int, Field(ge=0, le=100), WHOLE] = Field(
        default=0, description="How many more attempts it gets, each after a known failure."
    )
    retry_delay_ms: _Wait = Field(default=1000, description="The pause before each of those.")
    return_within_ms: _Wait = Field(
        default=300_000, description="If its action restarts the agent, how long that has to come back."
    )


class JobRequest(Handling):
    id: ChosenId = None
    on: SelectorText = Field(description="A selector for the agents.")
    steps: list[JobStep] = Field(
        min_length=1, max_length=32, description="Each agent stops at the first that fails."
    )
    on_failure: list[JobStep] = Field(
        default=[], max_length=32, description="For an agent whose step failed. It still counts as failed."
    )
    vars: Variables = None
    batch: _Count | None = Field(default=None, description="Start this many agents, and wait for them all.")
    max_failures: _Count | None = Field(
        default=None, description="Start no more agents after this many fail."
    )

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [step.name for step in self.all_steps]
        for number, name in enumerate(names):
            if name and name in names[:number]:
                raise ValueError(f"{self.key(number)}.name: an earlier step is named {name!r} too")
        return self

    @property
    def all_steps(self) -> list[JobStep]:
        """A step's number is its place here."""
        return [*self.steps, *self.on_failure]

    def key(self, number: int) -> str:
        """Where a step is in the request."""
        count = len(self.steps)
        return f"steps.{number}" if number < count else f"on_failure.{number - count}"

    def command(self, number: int) -> CommandRequest:
        """A step as it is written, for no agent yet."""
        step = self.all_steps[number]
        handling = {name: getattr(self, name) for name in Handling.model_fields}
        return CommandRequest(
            agent="-", **{name: getattr(step, name) for name in Step.model_fields}, **handling
        )
