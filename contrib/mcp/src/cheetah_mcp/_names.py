"""Tool names that every client takes: at most 64 letters, digits, underscores and dashes."""

import hashlib
import re
from collections.abc import Collection

_STEM_CHARS = 39  # With its suffix, a made name leaves room for a prefix such as "mcp__cheetah__".


def tool_names(actions: Collection[str]) -> dict[str, str]:
    """Each action's tool name.

    A name that has to change always gains a digest of the action's, and not only when two collide:
    otherwise it could come to mean another action as agents come and go.
    """
    names = {action: action for action in actions if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", action)}
    taken = set(names)
    for action in sorted(set(actions) - taken):
        stem = re.sub(r"[^A-Za-z0-9_-]", "_", action)[:_STEM_CHARS]
        digest = hashlib.sha256(action.encode())
        while (name := f"{stem}_{digest.hexdigest()[:8]}") in taken:
            digest.update(b"+")
        names[action] = name
        taken.add(name)
    return names
