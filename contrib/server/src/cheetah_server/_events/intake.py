"""Stores what agents' plugins emit. An agent is held to the rules again here, and to a rate of its own."""

import asyncio
from collections import defaultdict

from cheetah_core.protocol import Refused, encode, frames, mask_urls
from cheetah_core.protocol.events import DROPPED, Allowance, checked, weight

from .._store import Database, Row, events
from .._store.delivery import Epoch
from .._store.space import Space

_PER_S = 250
_BURST = 2500
_FULL_DISK_S = 1


def _columns(event: frames.Emitted) -> Row:
    match event.data:
        case {"source": str(source), "count": int(count)} if event.type == DROPPED and 0 < count < 2**53:
            return {"type": DROPPED, "data": encode({"source": source[:256], "count": int(count)})}
    try:
        return {
            "type": event.type,
            "data": mask_urls(checked(event.type, event.data).decode(), anywhere=True).encode(),
        }
    except Refused:  # To refuse the message would have the agent send it for ever, and nothing after it.
        return {"type": DROPPED, "data": encode({"source": "server", "count": 1})}


class EventIntake:
    def __init__(self, database: Database, space: Space) -> None:
        self._database = database
        self._space = space
        # By agent and not by connection, so that reconnecting gains nothing.
        self._allowances: defaultdict[str, Allowance] = defaultdict(lambda: Allowance(_PER_S, _BURST))

    async def store(self, epoch: Epoch, agent: str, message: frames.Events) -> bool:
        """Takes as long as the agent is to be held back. Returns False if its connection has been replaced."""
        arrived = self._database.now()
        emitted = {
            event.seq: {**_columns(event), "emitted_at": max(arrived - max(message.now - event.at, 0), 0)}
            for event in message.events
        }
        allowance, clock = self._allowances[epoch.agent_id], asyncio.get_running_loop().time
        amount = sum(weight(event["data"]) for event in emitted.values())
        await asyncio.sleep(allowance.wait_s(amount, clock()))
        allowance.spend(amount, clock())
        while self._space.is_low:
            await asyncio.sleep(_FULL_DISK_S)
        return await self._database.write(
            events.add_emitted,
            epoch.agent_id,
            epoch.number,
            agent,
            message.origin,
            emitted,
            self._database.now(),
        )
