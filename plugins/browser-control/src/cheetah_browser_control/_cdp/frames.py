"""What a page's events have said of its frames. `CdpPage` writes it, and its parts read it and wait on it."""

import math
from collections.abc import Callable

import trio

from cheetah_core import ActionError

from .._support.changes import Changes
from .._support.json import Json
from .connection import Session

_POPUP_S = 2
# Many pages set up their controls only once they have loaded. One with a slow image is not waited for.
_LOAD_S = 1


class Frames:
    def __init__(self, top_id: str, session: Session) -> None:
        self.session = session  # The top frame's.
        self.sessions = {top_id: session}  # Of each frame that has its own.
        self.arriving: set[str] = set()  # Those whose next document is not yet parsed.
        self.loading = False
        self.commits = 0
        self.parsed_at = -math.inf  # When the top document was.
        self.popups_due = 0  # Announced by the page, where a driver learns of the new tab only later.
        self.chooser: Json | None = None  # The event of the last file chooser that was kept from showing.
        self.shows_choosers = False  # To a person, unless an action is waiting for one.
        self.changes = Changes()

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition on the page's state, or raise if the page goes first."""
        await self.changes.until(lambda: condition() or self.session.ended)
        if (reason := self.session.ended) and not condition():
            raise ActionError(reason.code, reason.message)

    async def arrive(self, frame_id: str) -> None:
        with trio.move_on_after(_POPUP_S):
            await self.until(lambda: self.popups_due <= 0)
        self.popups_due = 0
        await self.until(lambda: frame_id not in self.arriving)
        if self.loading:
            with trio.move_on_at(self.parsed_at + _LOAD_S):
                await self.until(lambda: not self.loading)
