"""Which actions the machine's owner allows. Paths are `Files`' concern, and URLs are `Origins`'."""

from fnmatch import fnmatchcase

from ._config import PolicyConfig
from ._errors import PolicyDenied


def policy_matches(pattern: str, action: str, plugin: str) -> bool:
    """Whether an entry of ``allow`` or ``deny`` covers an action."""
    if pattern.startswith("plugin:"):
        return fnmatchcase(plugin, pattern.removeprefix("plugin:"))
    return fnmatchcase(action, pattern)


def denial(policy: PolicyConfig, action: str, plugin: str, *, implied: bool = False) -> PolicyDenied | None:
    """Why an action may not run, or None. One that is ``implied`` by others needs no entry of its own."""
    for pattern in policy.deny:
        if policy_matches(pattern, action, plugin):
            return PolicyDenied(f"{action!r} is denied by {pattern!r} in policy.deny", rule="policy.deny")
    if implied or any(policy_matches(pattern, action, plugin) for pattern in policy.allow):
        return None
    return PolicyDenied(
        f"{action!r} is not allowed; add it to policy.allow in agent.toml, "
        f"or start the agent with --allow {action}",
        rule="policy.allow",
    )
