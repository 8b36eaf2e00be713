"""How faults are put into words."""


def shorten(text: str, limit: int) -> str:
    """``text``, ending in an ellipsis if it had to be cut to ``limit`` characters."""
    return text if len(text) <= limit else text[: limit - 1] + "…"
