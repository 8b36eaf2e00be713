"""The period that a list is filtered by."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from cheetah_core.protocol import Refused

from .._store import Row

_PAST_MS = {"hour": 3_600_000, "day": 86_400_000, "week": 7 * 86_400_000, "month": 30 * 86_400_000}
_LAST_MS = 253_402_300_799_000  # In the year 9999.


def _ms(moment: datetime) -> int:
    return min(max(round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000), 0), _LAST_MS)


class Period(BaseModel):
    """A time with no zone is in UTC, so an address means the same to everyone."""

    past: Literal["hour", "day", "week", "month"] | None = None
    since: datetime | None = None
    until: datetime | None = None

    def bounds(self, now: int) -> Row:
        """``since`` and ``until`` in milliseconds. A time that is given takes the place of ``past``."""
        since, until = (_ms(each) if each else None for each in (self.since, self.until))
        if since is not None and until is not None and until <= since:
            raise Refused("invalid_request", "the period must begin before it ends")
        if self.past and since is None and until is None:
            since = now - _PAST_MS[self.past]
        return {"since": since, "until": until}

    def fields(self) -> Row:
        """What the form shows."""
        times = {
            key: f"{datetime.fromtimestamp(_ms(moment) // 1000, UTC):%Y-%m-%dT%H:%M:%S}" if moment else ""
            for key, moment in (("since", self.since), ("until", self.until))
        }
        return {**times, "past": None if any(times.values()) else self.past, "choices": list(_PAST_MS)}
