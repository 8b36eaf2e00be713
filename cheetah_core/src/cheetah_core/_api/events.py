"""What a plugin emits is checked, and held to a rate, on its way to the agent's spool."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Protocol

import trio
from pydantic import BaseModel

from ..protocol import ActionError, Refused
from ..protocol.events import Allowance, checked, weight

_PER_S = 100
_BURST = 500
_LONGEST_WAIT_S = 1

EventData = Mapping[str, Any] | BaseModel | None


class Spool(Protocol):
    def add(self, source: str, kind: str, data: bytes) -> None: ...

    def count_dropped(self, source: str) -> None: ...

    async def flush(self) -> None: ...


class Emitter:
    """Each source has an allowance of its own. With no spool, as when settings are only tried, events go nowhere."""

    def __init__(self, spool: Spool | None) -> None:
        self._spool = spool
        self._allowances: defaultdict[str, Allowance] = defaultdict(lambda: Allowance(_PER_S, _BURST))

    async def emit(self, source: str, kind: str, data: EventData) -> None:
        # It is spooled first and paid for afterwards, so that a cancel loses nothing and order is kept.
        pause_s = self.offer(source, kind, data, credit_s=_LONGEST_WAIT_S)
        if self._spool:
            await self._spool.flush()
        await trio.sleep(pause_s)

    def offer(self, source: str, kind: str, data: EventData, *, credit_s: float = 0) -> float:
        """Spool an event, or drop it if the source is further ahead than its credit. Returns how far ahead it is."""
        if isinstance(data, BaseModel):
            data = data.model_dump(mode="json")
        try:
            encoded = checked(kind, {} if data is None else dict(data) if isinstance(data, Mapping) else data)
        except Refused as error:
            raise ActionError(error.code, error.message) from None
        allowance, now = self._allowances[source], trio.current_time()
        ahead_s = max(allowance.wait_s(weight(encoded), now), 0)
        if self._spool and ahead_s > credit_s:
            self._spool.count_dropped(source)
        elif self._spool:
            allowance.spend(weight(encoded), now)
            self._spool.add(source, kind, encoded)
        return min(ahead_s, credit_s)
