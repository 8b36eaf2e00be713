"""``ping`` on PostgreSQL, with one, two and three nodes, all on this machine.

Each node has one agent and one caller. "Across" is a caller and an agent on different nodes. For the rate, every
caller pings every agent.
"""

import asyncio
import itertools
from contextlib import AsyncExitStack
from functools import partial

from support.deployment import Deployment
from support.programs import open_postgres

from cheetah_sdk import AsyncClient

from ..measure import interleave, rate, timed
from ..report import Row

IN_FLIGHT = 64


async def _ping(client, agent):
    seconds, record = await timed(client.call(agent, "ping"))
    record.raise_for_status()
    return seconds


async def run(options, folder):
    async with AsyncExitStack() as stack:
        postgres = stack.enter_context(open_postgres())
        deployment = stack.enter_context(Deployment(folder))
        shared = ("--database", postgres.new_database(), "--blobs", folder / "blobs")
        clients, agents = [], []
        for count in (1, 2, 3):
            url = deployment.start_server(*shared).url
            agents.append(f"agent-{count}")
            deployment.start_agent(agents[-1], "--server", url)
            clients.append(await stack.enter_async_context(AsyncClient(url, deployment.login.token)))
            await asyncio.sleep(1.5)  # For the nodes to learn of each other.
            where = f"PostgreSQL, {count} node{'s' * (count > 1)}"
            [times] = await interleave(
                partial(_ping, clients[0], agents[-1]), rounds=10 if options.quick else 200, warm_up=10
            )
            yield Row(f"ping, {where}{', across' * (count > 1)}", "ms", times)
            pairs = itertools.cycle(list(itertools.product(clients, agents)))
            trial = partial(
                rate, lambda pairs=pairs: _ping(*next(pairs)), IN_FLIGHT, 0.5 if options.quick else 2
            )
            yield Row(f"ping, {where}, {IN_FLIGHT} in flight", "/s", (await interleave(trial, rounds=3))[0])
