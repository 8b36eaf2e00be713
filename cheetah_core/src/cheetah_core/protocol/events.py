"""What a plugin may emit, and how fast. Agents and servers both hold events to this."""

import re
from typing import Any

from ._errors import Refused
from ._json import encode
from ._wording import shorten

DROPPED = "events.dropped"
MAX_DATA_BYTES = 16 * 1024

# Whole families, so that whoever follows `agent.*` can believe all of it, today's types and later ones.
OUR_FAMILIES = ("agent", "approval", "command", "events", "job")

_TYPE = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}")
_MAX_DEPTH = 32


def checked(kind: Any, data: Any) -> bytes:
    """The data of a plugin's event, as JSON. Raises `Refused` if there can be no such event."""
    if not (isinstance(kind, str) and _TYPE.fullmatch(kind)):
        shown = shorten(repr(kind), 140)
        raise Refused(
            "invalid_event", f"an event's type is up to 128 letters, digits and _.:- marks, not {shown}"
        )
    if (family := kind.partition(".")[0].lower()) in OUR_FAMILIES:
        raise Refused("invalid_event", f"{kind!r} cannot be emitted: the types {family}.* are Cheetah's own")
    if not isinstance(data, dict):
        raise Refused("invalid_event", f"the data of {kind!r} must be an object, not {type(data).__name__}")
    try:
        encoded = encode(data, max_depth=_MAX_DEPTH)
    except Refused as error:
        raise Refused("invalid_event", f"the data of {kind!r}: {error}") from None
    if len(encoded) > MAX_DATA_BYTES:
        raise Refused(
            "invalid_event",
            f"the data of {kind!r} is {len(encoded):,} bytes; the limit is {MAX_DATA_BYTES:,}",
        )
    return encoded


def weight(data: bytes) -> int:
    """Against any limit, an event counts once, and once more for each whole KiB."""
    return 1 + len(data) // 1024


class Allowance:
    """Lets ``burst`` through at once, and from then on so much ``per_s``."""

    def __init__(self, per_s: float, burst: int) -> None:
        self._per_s = per_s
        self._burst = burst
        self._whole_at = float("-inf")

    def wait_s(self, amount: int, now: float) -> float:
        """How long until it covers ``amount``."""
        return max(self._whole_at - now, 0) + (amount - self._burst) / self._per_s

    def spend(self, amount: int, now: float) -> None:
        self._whole_at = max(self._whole_at, now) + amount / self._per_s
