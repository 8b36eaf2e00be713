"""Test plugins against the real agent, with no server, socket or installation."""

from ._check_actions import check_actions, check_guards
from ._check_descriptors import check_descriptors
from ._check_providers import check_capture_providers, check_parser_engines, check_targets, check_transports
from ._harness import Harness, HarnessResult, PendingCommand, open_harness
from ._memory import MemoryConnection, MemoryTransport

__all__ = [
    "Harness",
    "HarnessResult",
    "MemoryConnection",
    "MemoryTransport",
    "PendingCommand",
    "check_actions",
    "check_capture_providers",
    "check_descriptors",
    "check_guards",
    "check_parser_engines",
    "check_targets",
    "check_transports",
    "open_harness",
]
