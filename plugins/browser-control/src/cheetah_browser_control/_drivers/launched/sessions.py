"""Named sets of tabs, each with cookies and storage of its own, which are held only in memory.

A session is one of Chromium's browser contexts. It has the browser's proxy, and so the same policy.
"""

from collections.abc import Callable

import trio

from cheetah_core import ActionError

from ..._cdp.connection import Session
from ..._support.json import Json

_CLOSE_S = 30


def no_session(name: str) -> ActionError:
    return ActionError("session_not_found", f"there is no session {name!r}; list_tabs names each tab's")


class Sessions:
    """A context is given as the params that name it to the browser, which are none for the usual one."""

    def __init__(self, root: Session, limit: int, on_open: Callable[[Json], None]) -> None:
        self._root = root
        self._limit = limit
        self._on_open = on_open
        self._ids: dict[str, str] = {}
        self._turn = trio.Lock()

    def contexts(self) -> list[Json]:
        return [{}, *({"browserContextId": each} for each in self._ids.values())]

    def name_of(self, context_id: str | None) -> str | None:
        return next((name for name, each in self._ids.items() if each == context_id), None)

    async def open(self, name: str | None) -> Json:
        """Its context, made now if need be."""
        if name is None:
            return {}
        async with self._turn:
            if name not in self._ids:
                if len(self._ids) >= self._limit:
                    why = f"{self._limit} sessions are open; close some, or raise max_tabs"
                    raise ActionError("too_many_sessions", why)
                context = await self._root.call("Target.createBrowserContext")
                self._ids[name] = context["browserContextId"]
                self._on_open(context)
            return {"browserContextId": self._ids[name]}

    async def close(self, name: str) -> None:
        async with self._turn:
            if name not in self._ids:
                raise no_session(name)
            with trio.CancelScope(shield=True, deadline=trio.current_time() + _CLOSE_S):
                await self._root.call("Target.disposeBrowserContext", browserContextId=self._ids.pop(name))
