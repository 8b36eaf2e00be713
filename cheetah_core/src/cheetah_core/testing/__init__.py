"""Test plugins against the real agent, with no server, socket or installation."""

from ._harness import Harness, HarnessResult, PendingCommand, open_harness
from ._memory import MemoryConnection, MemoryTransport

__all__ = [
    "Harness",
    "HarnessResult",
    "MemoryConnection",
    "MemoryTransport",
    "PendingCommand",
    "open_harness",
]
