"""The names that every side has to read alike."""

from fnmatch import fnmatchcase

AGENT_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"

# Bounded, and harmless to the machine, so they pass local policy and never capture.
QUERIES = frozenset({"ping", "get_actions", "get_capabilities", "get_state", "get_policy", "check_policy"})
LEASE_ACTIONS = frozenset({"acquire_lease", "renew_lease", "release_lease"})


def policy_matches(pattern: str, action: str, plugin: str) -> bool:
    """Whether an entry of ``allow`` or ``deny`` covers an action."""
    if pattern.startswith("plugin:"):
        return fnmatchcase(plugin, pattern.removeprefix("plugin:"))
    return fnmatchcase(action, pattern)
