"""Waits for jobs to fall due. What moves them is loaded by the first, since most embedded runs have none."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._cluster.signals import Signals

if TYPE_CHECKING:
    from .rollout import Rollout


async def serve_due(signals: Signals, load_rollout: Callable[[], "Rollout"]) -> None:
    due: set[str] = set()
    filled = asyncio.Event()

    def on_due(job_id: str) -> None:
        due.add(job_id)
        filled.set()

    signals.handlers["job_due"] = on_due
    await filled.wait()
    rollout = load_rollout()
    while await filled.wait():
        filled.clear()
        batch = sorted(due)  # Every node locks them in the same order.
        due.clear()
        await rollout.advance(batch)
