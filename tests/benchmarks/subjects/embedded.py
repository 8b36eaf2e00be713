"""The wall time of ``cheetah exec -- true`` with no server, from launching the process to its exit.

The process starts a server and an agent inside itself. A first run has an empty home, so it also creates the
database and enrols the agent. Later runs share one home.
"""

import itertools
import time

from support.deployment import cheetah

from ..measure import interleave
from ..report import Row


async def run(options, folder):
    homes = itertools.count()

    async def once(home):
        started = time.perf_counter()
        cheetah(folder / home, "exec", "--", "true", cwd=folder)
        return time.perf_counter() - started

    first, later = await interleave(
        lambda: once(f"new-{next(homes)}"), lambda: once("used"), rounds=1 if options.quick else 10
    )
    yield Row("Embedded cheetah exec -- true, first run", "ms", first)
    yield Row("Embedded cheetah exec -- true, later runs", "ms", later)
