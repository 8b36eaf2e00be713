"""``client.events``."""

from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from cheetah_core.protocol import Shape

from ._http import Server

_PAGE = 500
_POLL_MS = 30_000


class Event(Shape):
    """Something that happened unasked."""

    cursor: str
    """Give it as ``after`` to go on from here."""
    type: str
    """Such as ``agent.online``, ``command.ended`` or a plugin's own."""
    agent: str | None
    """The name of the agent that it is about, if it is about one."""
    time: int
    """In milliseconds since 1970."""
    data: dict[str, Any]
    """What its type comes with."""


async def read_events(
    server: Callable[[], Server], after: str | None, types: str | Sequence[str], *, follow: bool
) -> AsyncIterator[Event]:
    query = {"type": [types] if isinstance(types, str) else list(types), "limit": _PAGE}
    # The first request does not wait. It turns "now" into a cursor, which stays good if a later one is cut off.
    wait_ms = 0
    while True:
        page = await server().request(
            "GET", "/v1/events", query={**query, "after": after, "wait_ms": wait_ms}
        )
        for event in page["events"]:
            yield Event.from_json(event)
        if not follow and len(page["events"]) < _PAGE:
            return
        after, wait_ms = page["next"], _POLL_MS if follow else 0
