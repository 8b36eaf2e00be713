"""The agent's side of the extension's ``fence.js``, which stops the requests that cannot be paused.

Those go only to origins that are cleared: the ones that policy names, and any that it has let a page reach.
"""

from contextlib import suppress

from cheetah_core import ActionError, Origin, Origins

from ..._cdp.connection import Session
from ..._origins import may_reach_anything, reachable


class Fence:
    """Around one tab. Its calls never raise: without the extension, the tab is about to be dropped."""

    def __init__(self, root: Session, grant: str, origins: Origins) -> None:
        self.needed = not may_reach_anything(origins)
        self._root = root
        self._grant = grant
        self._origins = origins
        self._cleared: set[Origin] = set()

    async def enclose(self, url: str | None = None, *, top: bool = False) -> bool:
        """Put it up, around the tab's documents and the one that is about to load from ``url``.

        Returns whether the tab is a popup that now repeats a request which the fence had stopped.
        """
        if not self.needed:
            self.lower()  # The extension holds a popup until it hears one or the other.
            return False
        with suppress(ActionError):
            return bool(
                (await self._root.call("Fence.raise", grant=self._grant, url=url, top=top))["repeats"]
            )
        return False

    def lower(self) -> None:
        self._root.tell("Fence.lower", grant=self._grant)

    async def clear(self, url: str) -> bool:
        """Whether a page may reach ``url``. If so, the fence now lets its origin through."""
        with suppress(ActionError):
            origin = Origin.of(url)
            if origin in self._cleared:
                return True
            if self._origins.is_named(origin) or await reachable(self._origins, origin.host, origin.port):
                await self._root.call("Fence.clear", origin=str(origin))
                self._cleared.add(origin)
                return True
        return False

    def forget(self) -> None:
        """Have each host looked up again."""
        self._cleared.clear()
