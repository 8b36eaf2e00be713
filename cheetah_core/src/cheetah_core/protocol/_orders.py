"""What of a request goes to its agent.

A field is declared once. One that is added to `Order` reaches REST, jobs, rows and agents from here, and a
command that sets it is refused for an agent that does not know it.
"""

from typing import Annotated, Any

from pydantic import Field

from ._capture import MAX_MS, Capture
from ._model import WHOLE, ActionName, Model, Sha256, empty

TargetId = Annotated[int, WHOLE] | Annotated[str, Field(max_length=256)]  # Which one of its kind.
Target = Annotated[dict[ActionName, TargetId], Field(max_length=1)]
Key = Annotated[str, Field(min_length=1, max_length=256)]
Sensitive = Annotated[bool, Field(description="Erase params, payload and blobs once they are read.")]


class Work(Model):
    """What is to be done. A command and a job's step both say this much."""

    action: ActionName = Field(description="Its name, as the agent advertises it.")
    params: dict[str, Any] = empty(dict, description="They must fit the action's schema.")
    target: Target | None = Field(default=None, description="One kind of target and its id.")
    capture: Capture | None = Field(default=None, description="The evidence to take afterwards.")
    timeout_ms: Annotated[int, Field(gt=0, le=MAX_MS), WHOLE] | None = Field(
        default=None, description="In place of the action's own limit."
    )
    input: bool | Sha256 = Field(
        default=False,
        description="True if the caller will write input, or the id of input that it has stored.",
    )
    also: list[ActionName] = empty(
        list, max_length=8, description="Further actions whose effect it has. Each must be allowed too."
    )


class Order(Work):
    """All of a request that its agent has to understand."""

    sensitive: Sensitive = False  # Its params, payload and blobs are erased once they are read.
    lease: Key | None = Field(default=None, description="The token of a lease held across commands.")
    pass_output: bool = Field(default=False, description="Relay its output to the caller, and record none.")
