"""How long to wait before trying again."""

import random
from collections.abc import Iterator


def backoff(first_s: float = 0.25, cap_s: float = 30) -> Iterator[float]:
    """Pauses that double up to a cap, each drawn at random so that a fleet does not retry in step."""
    while True:
        yield random.uniform(first_s / 4, first_s)
        first_s = min(first_s * 2, cap_s)
