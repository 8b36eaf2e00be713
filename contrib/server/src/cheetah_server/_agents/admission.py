"""Lets agents in a few at a time, so that a fleet that dials at once gets in steadily and holds up no other work.

An agent waits before its WebSocket is accepted, and so before it has sent its hello, which is large.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from cheetah_core.protocol import Unreachable

_AT_ONCE = 32
_CROWD = 128
_TURN_S = 2  # After this, one on a slow link goes on without holding a place.
_QUEUE_S = 7  # Within what an agent waits for an answer, so that no turn goes to one that has left.


class Admission:
    def __init__(self) -> None:
        self._places = asyncio.Semaphore(_AT_ONCE)
        self._turns: dict[str, asyncio.TimerHandle] = {}
        self._waiting = 0

    def is_crowded(self) -> bool:
        return self._waiting >= _CROWD

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Count one more in the crowd, from before its credential is looked up."""
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1

    async def enter(self, agent_id: str) -> None:
        """Raises `Unreachable` if too many are ahead.

        An agent never holds more than one place, nor for longer than this task lasts.
        """
        try:
            async with asyncio.timeout(_QUEUE_S):
                await self._places.acquire()
        except TimeoutError:
            raise Unreachable("the server is busy with other agents that are connecting") from None
        self.leave(agent_id)
        self._turns[agent_id] = turn = asyncio.get_running_loop().call_later(_TURN_S, self.leave, agent_id)
        task = asyncio.current_task()
        assert task
        task.add_done_callback(lambda _: self.leave(agent_id) if self._turns.get(agent_id) is turn else None)

    def leave(self, agent_id: str) -> None:
        if turn := self._turns.pop(agent_id, None):
            turn.cancel()
            self._places.release()
