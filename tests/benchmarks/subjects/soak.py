"""100,000 commands through one client, server and agent, 16 in flight. One in ten is ``exec``, the rest ``ping``.

Latency, from the call to its record, is that of the last 10,000 against the first 10,000, which follow a
warm-up of 200. Memory is each process's RSS at the end against its RSS after the first 10,000. Flat is taken
to mean within 20% for latency and 10% for memory.
"""

import asyncio
import sys

from ..measure import MIB, resident
from ..report import Goal, Row
from ..rig import open_rig

IN_FLIGHT = 16
STRETCHES = 10


async def _stretch(rig, count):
    numbers, latencies = iter(range(count)), []

    async def lane():
        for number in numbers:
            latencies.append(await (rig.ping() if number % 10 else rig.exec_true()))

    await asyncio.gather(*(lane() for _ in range(IN_FLIGHT)))
    return latencies


async def run(options, folder, *, count=10_000):
    count = 200 if options.quick else count
    async with open_rig(folder, "--allow", "exec") as rig:
        await _stretch(rig, 200)
        for stretch in range(1, STRETCHES + 1):
            last = await _stretch(rig, count)
            late = {name: resident(pid) for name, pid in rig.pids.items()}
            if stretch == 1:
                first, early = last, late
            sizes = ", ".join(f"{name} {size / MIB:.1f} MiB" for name, size in late.items())
            print(f"after {stretch * count:,} commands: {sizes}", file=sys.stderr)
    work, baseline = f"{count * STRETCHES:,} commands", f"the first {count:,}"
    yield Row(f"{work}, latency of the last {count:,}", "ms", last, baseline, first, Goal("at most", 1.2))
    for name, size in late.items():
        yield Row(f"{work}, {name}'s RSS", "MiB", [size], baseline, [early[name]], Goal("at most", 1.1))
