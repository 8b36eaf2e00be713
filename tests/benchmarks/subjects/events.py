"""How soon an event reaches a follower, on one node: from sending a ``ping`` to the follower's having its
``command.ended``. That includes the command itself, whose own time is the baseline.

The follower is a plain HTTP client with a long poll open. Commands are 20 ms apart, and then back to back.
"""

import asyncio
import time

import httpx

from ..measure import timed
from ..report import Goal, Row
from ..rig import open_rig


async def run(options, folder):
    async with open_rig(folder) as rig:
        login = rig.deployment.login
        headers = {"Authorization": f"Bearer {login.token}"}
        async with httpx.AsyncClient(
            base_url=login.url, headers=headers, trust_env=False, timeout=60
        ) as http:
            cursor = (await http.get("/v1/events", params={"after": "now"})).json()["next"]

            async def follow():
                nonlocal cursor
                page = (await http.get("/v1/events", params={"after": cursor, "wait_ms": 30_000})).json()
                cursor = page["next"]
                return time.perf_counter(), page["events"]

            async def trial(pause_s):
                following = asyncio.create_task(follow())
                await asyncio.sleep(pause_s)
                started = time.perf_counter()
                answered_s, record = await timed(rig.call("ping"))
                arrived, events = await following
                assert [event["data"]["id"] for event in events] == [record.id], events
                return arrived - started, answered_s

            for work, pause_s in (("event to a follower", 0.02), ("event to a follower, back to back", 0)):
                samples = [await trial(pause_s) for _ in range(10 if options.quick else 200)]
                ours, answers = map(list, zip(*samples, strict=True))
                yield Row(work, "ms", ours, "the ping's answer", answers, Goal("under", 20))
