"""A typed call beside a plain one: ``ping``, the cheapest command, from the call to the field in the caller's hands.

Both go through one client, call by call in turn, after the first typed call has fetched the agent's descriptors.
"""

import time

from ..measure import interleave
from ..report import Goal, Row
from ..rig import AGENT, open_rig


async def run(options, folder):
    async with open_rig(folder) as rig:
        client = rig.deployment.client()
        blocking, awaited = client.on(AGENT), rig.client.on(AGENT)

        async def typed():
            return blocking.ping().timestamp

        async def plain():
            return client.call(AGENT, "ping").raise_for_status().payload["timestamp"]

        async def typed_async():
            return (await awaited.ping()).timestamp

        async def plain_async():
            return (await rig.client.call(AGENT, "ping")).raise_for_status().payload["timestamp"]

        for work, calls in (
            ("Typed ping", (typed, plain)),
            ("Typed ping, async", (typed_async, plain_async)),
        ):
            ours, theirs = await interleave(
                *map(_trial, calls), rounds=20 if options.quick else 2000, warm_up=20
            )
            yield Row(work, "ms", ours, "client.call", theirs, Goal("at most", 1.05))


def _trial(call):
    async def trial():
        started = time.perf_counter()
        timestamp = await call()
        seconds = time.perf_counter() - started
        assert timestamp > 0
        return seconds

    return trial
