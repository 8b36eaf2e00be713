"""One ping to every agent of a fleet, at 500 agents and then at 5,000 on the same server.

These are real `Agent` objects, 250 to a process, each with its own credential, journal on disk and WebSocket.
They load only the transport plugin, and share the machine with the server. One async SDK client starts all the
pings at once, and the clock stops at the last answer.

Memory is how far the server's RSS has grown since before the first enrolment, taken after the last round and
divided by the number of agents. It therefore includes what the pings left behind.
"""

import asyncio
import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from support.deployment import Deployment, Service
from support.fleet import enroll_many

from ..measure import interleave, resident, timed
from ..report import Goal, Row
from ..rig import connect

PER_PROCESS = 250
_SWARM = (sys.executable, Path(__file__).parents[1] / "swarm.py")


def start_agents(deployment, stack, names):
    groups = [names[first : first + PER_PROCESS] for first in range(0, len(names), PER_PROCESS)]
    at_once = len(os.sched_getaffinity(0))
    for first in range(0, len(groups), at_once):
        starting = []
        for group in groups[first : first + at_once]:
            enrolled = enroll_many(deployment, group)
            roster = deployment.folder / f"{group[0]}.json"
            roster.write_text(json.dumps({name: [it.url, it.token] for name, it in enrolled.items()}))
            swarm = Service(deployment.folder, [roster], None, program=_SWARM).start(wait=False)
            stack.callback(swarm.kill)
            starting += [(swarm, name) for name in group]
        for swarm, name in starting:
            swarm.expect(f"^connected {name}$")


async def _time_pings(deployment, names, rounds):
    async with connect(deployment) as client:

        async def ping_all():
            seconds, records = await timed(asyncio.gather(*(client.call(name, "ping") for name in names)))
            assert [record.raise_for_status().agent for record in records] == names
            return seconds

        (samples,) = await interleave(ping_all, rounds=rounds)
        assert sum(agent.online for agent in await client.agents()) == len(names)
        return samples


async def run(options, folder):
    few, many, rounds = (20, 200, 2) if options.quick else (500, 5000, 3)
    names = [f"agent-{number:04}" for number in range(many)]
    with Deployment(folder) as deployment, ExitStack() as stack:
        server = deployment.start_server().process.pid
        empty = resident(server)
        start_agents(deployment, stack, names[:few])
        small = await _time_pings(deployment, names[:few], rounds)
        start_agents(deployment, stack, names[few:])
        large = await _time_pings(deployment, names, rounds)
        each = (resident(server) - empty) / many
    yield Row(
        f"One ping to each of {many:,} agents", "ms", large, f"{few} agents", small, Goal("at most", 12)
    )
    yield Row(f"Server memory for each of {many:,} agents", "KB", [each], goal=Goal("under", 100))
