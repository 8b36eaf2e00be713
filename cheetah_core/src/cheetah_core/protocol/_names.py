"""The names that every side has to read alike."""

import os
import time
from fnmatch import fnmatchcase

AGENT_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"
SHA256 = r"^[0-9a-f]{64}$"

# The actions that are part of the protocol. Scopes and approvals turn on these, so no descriptor can define them.
CAPTURE = "capture"
CHECK_POLICY = "check_policy"
ACQUIRE_LEASE, RENEW_LEASE, RELEASE_LEASE = "acquire_lease", "renew_lease", "release_lease"
LEASE_ACTIONS = frozenset({ACQUIRE_LEASE, RENEW_LEASE, RELEASE_LEASE})
# Bounded, and harmless to the machine, so they pass local policy and never capture.
QUERIES = frozenset({"ping", "get_actions", "get_capabilities", "get_state", "get_policy", CHECK_POLICY})


def new_command_id() -> str:
    """Unique, and roughly in time order so that indexes grow at their end."""
    return f"{time.time_ns() // 1_000_000:011x}{os.urandom(7).hex()[:13]}"


def policy_matches(pattern: str, action: str, plugin: str, bridge: object = None) -> bool:
    """Whether an entry of ``allow`` or ``deny`` covers an action. The last two are from its descriptor's metadata."""
    if pattern.startswith("bridge:"):
        return isinstance(bridge, str) and fnmatchcase(bridge, pattern.removeprefix("bridge:"))
    if pattern.startswith("plugin:"):
        return fnmatchcase(plugin, pattern.removeprefix("plugin:"))
    return fnmatchcase(action, pattern)
