"""Many real agents in one process. Its argument is a JSON file of their names and credentials."""

import json
import resource
import sys
from pathlib import Path

import trio

from cheetah_core import Agent, AgentConfig, Credential


async def serve(roster):
    config = AgentConfig(enable=["transport-websocket"])
    async with trio.open_nursery() as nursery:
        for name, (url, token) in json.loads(roster.read_text()).items():
            agent = Agent(config, state_dir=roster.parent / name, credential=Credential(url, token))
            await nursery.start(agent.run)
        print("all connected", flush=True)


if __name__ == "__main__":
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    trio.run(serve, Path(sys.argv[1]))
