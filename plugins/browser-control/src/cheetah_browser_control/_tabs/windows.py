"""The ids of windows, and which one is the worker window."""

import logging
import secrets
from collections.abc import Callable

from cheetah_core import ActionError

from .._interface.driver import Page

log = logging.getLogger("cheetah.agent")


def new_id(deal: Callable[[], int]) -> int:
    """A tab that is open already needs an id, also on a full disk."""
    try:
        return deal()
    except ActionError as error:
        log.warning("this id is random: %s", error)
        return 2**41 + secrets.randbits(52)  # Far above any counted one, and still exact in JavaScript.


class Windows:
    def __init__(self, deal: Callable[[], int]) -> None:
        self.ids: dict[int, int] = {}  # Ours, by the browser's. The driver clears it for a new browser.
        self.worker: Page | None = None  # The worker tab's.
        self.overlay: str | None = None
        self._deal = deal

    def id_of(self, page: Page) -> int | None:
        if page.window_id is None:
            return None
        if page.window_id not in self.ids:
            self.ids[page.window_id] = new_id(self._deal)
        return self.ids[page.window_id]

    def banner(self, page: Page) -> str | None:
        """What the overlay says on this page, if it shows there."""
        window = self.worker.window_id if self.worker else None
        beside = window is not None and page.window_id == window
        return self.overlay if beside or page is self.worker else None
