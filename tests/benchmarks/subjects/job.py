"""A job of three pings to each of 2,000 agents, beside the same commands sent directly.

The agents are those of the fleet benchmark. Directly, one async SDK client sends each agent its three in turn, to
all agents at once. The job's clock runs from its request until the client hears of its end. Then a page of the
job's grid is read, and one step's groups.
"""

import asyncio
from contextlib import ExitStack

from support.deployment import Deployment

from cheetah_sdk import Step

from ..measure import interleave, timed
from ..report import Goal, Row
from ..rig import connect
from .fleet import start_agents

STEPS = [Step("ping")] * 3


async def run(options, folder):
    count, rounds = (200, 2) if options.quick else (2000, 3)
    names, ids = [f"agent-{number:04}" for number in range(count)], []
    with Deployment(folder) as deployment, ExitStack() as stack:
        deployment.start_server()
        start_agents(deployment, stack, names)
        async with connect(deployment) as client:

            async def in_turn(name):
                for step in STEPS:
                    (await client.call(name, step.action)).raise_for_status()

            async def directly():
                return (await timed(asyncio.gather(*map(in_turn, names))))[0]

            async def to_its_end():
                return await (await client.start_job("agent-*", STEPS)).wait()

            async def as_a_job():
                seconds, job = await timed(to_its_end())
                assert sum(len(agent["commands"]) for agent in job["agents"]) == count * len(STEPS)
                assert job["counts"]["succeeded"] == count, job["counts"]
                ids.append(job["id"])
                return seconds

            async def read(route):
                seconds, page = await timed(client.request("GET", f"/v1/jobs/{ids[-1]}/{route}"))
                assert page.get("rows") or page["groups"]
                return seconds

            ours, direct = await interleave(as_a_job, directly, rounds=rounds)
            grid, groups = await interleave(lambda: read("grid"), lambda: read("groups"), rounds=rounds)
    work = f"A job of three steps on {count:,} agents"
    yield Row(work, "ms", ours, "its commands sent directly", direct, Goal("at most", 1.5))
    yield Row("A page of its grid", "ms", grid, goal=Goal("under", 300))
    yield Row("One step's results, grouped", "ms", groups, goal=Goal("under", 300))
