"""From launching an enrolled agent's process, or an accepted Salt minion's, to its first answer to a ping.

The server or master stays up, and the old process is gone before the clock starts. Either caller sends another
ping whenever 50 ms pass with no answer. The agent loads every installed plugin.
"""

import asyncio
import time
from functools import partial

from ..measure import interleave
from ..peers import salt
from ..report import Goal, Row
from ..rig import AGENT, open_rig

EVERY_S = 0.05
REST_S = 1  # For the other side to finish starting and to answer its spare pings.


async def run(options, folder):
    with salt.open_salt(options, folder) as peer:
        async with open_rig(folder) as rig:
            rig.agent.arguments = ["agent", "--name", AGENT]

            async def restart(every_s):
                rig.agent.stop()
                while (await rig.client.agent(AGENT)).online:
                    await asyncio.sleep(every_s)
                started = time.perf_counter()
                rig.agent.start(wait=False)
                await rig.until_answered(every_s)
                return time.perf_counter() - started

            async def rested(trial):
                await asyncio.sleep(REST_S)
                return await trial(EVERY_S)

            ours, theirs = await interleave(
                partial(rested, restart),
                peer and partial(rested, peer.restart),
                rounds=1 if options.quick else 7,
            )
    work = "Agent start to first answer"
    yield Row(work, "ms", ours, "Salt minion", theirs, Goal("at most", 0.4), salt.absent(options))
