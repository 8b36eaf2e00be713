"""Which node this is."""

import os
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Identity:
    realm: str  # Empty, except for an embedded run, which sees only its own agent.
    url: str  # How the other nodes reach it.
    id: str = field(default_factory=lambda: os.urandom(8).hex())
