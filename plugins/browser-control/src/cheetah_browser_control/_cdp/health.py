"""Brings a page back after a crash or a hang, so that either costs one command and no more.

A call that is abandoned may have met a hung page. If the page then stays silent, ever stronger
remedies follow: stop the load, stop the script, end the process. The last leaves the tab blank.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import trio

from cheetah_core import ActionError

from .._interface.driver import NotSent
from .connection import CdpError, Session
from .frames import Frames

_PATIENCE_S = 1.0
_REMEDY_S = 0.4
_RESET_S = 10


class Health:
    def __init__(self, frames: Frames, nursery: trio.Nursery, close: Callable[[], Awaitable[None]]) -> None:
        self.has_hung = False  # Whether this document's script has had to be stopped.
        self._frames = frames
        self._close = close
        self._nursery = nursery
        self.crashed = False
        self._untold: ActionError | None = None
        self._treating = False

    def on_crash(self) -> None:
        self.crashed = True
        self._untold = ActionError(
            "tab_crashed", "the tab crashed or stopped answering, and is now blank; navigate it again"
        )
        for session in self._frames.sessions.values():
            session.interrupt(self._untold)

    def forget(self) -> None:
        """The caller is replacing the page, so need not hear what became of it."""
        self._untold = None

    def check(self) -> None:
        """Raise ``tab_crashed`` for a crash that no command has yet been told of."""
        error, self._untold = self._untold, None
        if error:
            raise error

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Put around calls that need the page's process."""
        untold, self._untold = self._untold, None
        if untold or self.crashed:
            raise NotSent(
                "tab_crashed", untold.message if untold else "the tab has crashed; navigate it again"
            )
        try:
            yield
        except trio.Cancelled:
            self._begin()
            raise
        except ActionError:
            self.check()
            raise

    async def ready(self) -> None:
        if self.crashed or self.has_hung:
            self._begin()
        await self._frames.until(lambda: not self._treating)

    async def discard_if_unsound(self) -> None:
        """A document that has hung once could do so again while it is being left. A crash may be since `ready`."""
        if self.has_hung or self.crashed:
            await self._reset()

    def _begin(self) -> None:
        if not self._treating and not self._frames.session.ended:
            self._treating = True
            self._nursery.start_soon(self._treat)

    async def _treat(self) -> None:
        try:
            with suppress(ActionError):
                if self.crashed or not await self._revive():
                    await self._reset()
        finally:
            self._treating = False
            self._frames.changes.notify()

    async def _revive(self) -> bool:
        frames = self._frames
        for session in list(frames.sessions.values()):
            if await answers(session, _PATIENCE_S):
                continue
            if frames.arriving:
                frames.session.tell("Page.stopLoading")
                if await answers(session, _REMEDY_S):
                    continue
            if self.has_hung:
                return False
            self.has_hung = True
            session.tell("Runtime.terminateExecution")
            if not await answers(session, _REMEDY_S):
                return False
            # A timer may start the same loop again.
            await trio.sleep(0.05)
            if not await answers(session, _REMEDY_S):
                return False
        return not self.crashed

    async def _reset(self) -> None:
        frames = self._frames
        with trio.move_on_after(_RESET_S):
            if not self.crashed:
                frames.session.tell("Page.crash")
                await frames.until(lambda: self.crashed)
            # After a crash, Chromium can lose the tab's next two processes as they start: a spare that
            # died too, and the first to be given emulated focus. Empty pages take those losses.
            for url in ("about:blank", "data:text/html,", "about:blank"):
                commits = frames.commits
                while frames.commits == commits:
                    await frames.session.call("Page.navigate", url=url)
                    await frames.until(lambda: not frames.loading)
                await answers(frames.session, _RESET_S)
            self.crashed = False
            return
        await self._close()


async def answers(session: Session, within_s: float) -> bool:
    with trio.move_on_after(within_s):
        with suppress(CdpError):
            await session.call("Runtime.evaluate", expression="0")
        return True
    return False
