"""Which actions the machine's owner allows. Paths are `Files`' concern, and URLs are `Origins`'."""

from collections.abc import Sequence

from ..protocol import PolicyDenied, policy_matches
from .config import PolicyConfig


def denial(
    policy: PolicyConfig,
    action: str,
    plugin: str,
    bridge: object = None,
    *,
    covered_by: Sequence[str] = (),
    implied: bool = False,
) -> PolicyDenied | None:
    """Why an action may not run, or None. One that is ``implied`` by others needs no entry of its own."""
    for pattern in policy.deny:
        if policy_matches(pattern, action, plugin, bridge):
            return PolicyDenied(f"{action!r} is denied by {pattern!r} in policy.deny", rule="policy.deny")
        if cover := next((name for name in covered_by if policy_matches(pattern, name, "")), None):
            message = f"{action!r} does what {cover!r} does, which is denied by {pattern!r} in policy.deny"
            return PolicyDenied(message, rule="policy.deny")
    if implied or any(policy_matches(pattern, action, plugin, bridge) for pattern in policy.allow):
        return None
    return PolicyDenied(
        f"{action!r} is not allowed; add it to policy.allow in agent.toml, "
        f"or start the agent with --allow {action}",
        rule="policy.allow",
    )
