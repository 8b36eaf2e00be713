"""What an agent claims about its machine. Facts choose agents, and never decide what is allowed."""

from typing import Annotated

from pydantic import Field

FACT_NAME = r"[A-Za-z][A-Za-z0-9._-]{0,62}"
OUR_FACTS = ("hostname", "os", "os_version", "arch", "cpus", "memory_mib", "version")
MAX_FACTS = 64
MAX_FACT_CHARS = 256

FactName = Annotated[str, Field(pattern=f"^{FACT_NAME}$")]
FactValue = (
    Annotated[str, Field(max_length=MAX_FACT_CHARS)] | bool | Annotated[int, Field(gt=-(2**53), lt=2**53)]
)
Facts = Annotated[dict[FactName, FactValue], Field(max_length=MAX_FACTS)]
