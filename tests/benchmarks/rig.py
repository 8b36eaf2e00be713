"""A server and an agent as separate processes with default settings, and the async SDK connected to them."""

import asyncio
import os
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

from support.deployment import CHEETAH, PATIENCE_S, Deployment, Service

from cheetah_sdk import AsyncClient

from .measure import timed

AGENT = "bench"


@dataclass
class Rig:
    deployment: Deployment
    client: AsyncClient
    agent: Service

    @property
    def pids(self):
        return {
            "server": self.deployment.servers[0].process.pid,
            "agent": self.agent.process.pid,
            "caller": os.getpid(),
        }

    async def call(self, action, params=None, options=None):
        return (await self.client.call(AGENT, action, params, options)).raise_for_status()

    async def ping(self):
        seconds, record = await timed(self.call("ping"))
        assert record.payload["timestamp"] > 0, record
        return seconds

    async def exec_true(self):
        seconds, record = await timed(self.call("exec", {"command": "true"}))
        assert record.payload["exit_code"] == 0, record
        return seconds

    async def until_answered(self, every_s=0.05):
        deadline = time.monotonic() + PATIENCE_S
        while (record := await self.client.call(AGENT, "ping")).status != "applied":
            running = self.agent.process.poll() is None
            assert running and time.monotonic() < deadline, (record, _log(self.deployment).read_text())
            await asyncio.sleep(every_s)


def _log(deployment):
    return deployment.folder / "agent.log"


def connect(deployment):
    return AsyncClient(deployment.login.url, deployment.login.token)


@asynccontextmanager
async def open_rig(folder, *arguments, config=None):
    """``arguments`` go to ``cheetah agent``, whose one root is the deployment's."""
    with Deployment(folder / "cheetah") as deployment:
        deployment.start_server()
        # The agent logs to a file. Reading its log here would be charged to the caller.
        program = ("/bin/sh", "-c", 'exec "$@" 2>>"$0"', _log(deployment), CHEETAH)
        agent = deployment.start_agent(
            AGENT, "--root", deployment.root, *arguments, config=config, wait=False, program=program
        )
        async with connect(deployment) as client:
            rig = Rig(deployment, client, agent)
            while not await client.agents():
                assert agent.process.poll() is None, _log(deployment).read_text()
                await asyncio.sleep(0.05)
            await rig.until_answered()
            yield rig
