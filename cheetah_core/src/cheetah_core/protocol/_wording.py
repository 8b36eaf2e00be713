"""How faults are put into words."""

from pydantic import ValidationError


def shorten(text: str, limit: int) -> str:
    """``text``, ending in an ellipsis if it had to be cut to ``limit`` characters."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def explain(error: ValidationError) -> str:
    """The first few faults, by key. Values are left out, since they may be secret."""
    faults = []
    for fault in error.errors(include_input=False, include_url=False)[:3]:
        key = shorten(".".join(map(str, fault["loc"])), 100)
        if fault["type"] == "missing":
            faults.append(f"{key!r} is required")
        elif fault["type"] == "extra_forbidden":
            faults.append(f"unknown key {key!r}")
        else:
            reason = shorten(fault["msg"].removeprefix("Value error, "), 300)
            faults.append(f"{key}: {reason}" if key else reason)
    return "; ".join(faults)
