"""Work in the background."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import Any

from cheetah_core.support import backoff

log = logging.getLogger("cheetah.server")


class Tasks:
    def __init__(self, on_restart: Callable[[], None]) -> None:
        self._on_restart = on_restart
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run ``work`` until it ends or the server does, whatever becomes of the request that began it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def keep_running(self, serve: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """For work that the promises depend on. If it fails, it is started again."""

        async def supervise() -> None:
            for pause_s in backoff(first_s=1):
                try:
                    await serve()
                    return
                except Exception:
                    log.exception("background work failed, and starts again in %.1f s", pause_s)
                    self._on_restart()
                await asyncio.sleep(pause_s)

        self.spawn(supervise())

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("a background task failed: %s", error, exc_info=error)
