"""Many real agents in one process. Its argument is a JSON file of their names and credentials."""

import functools
import json
import resource
import sys
from pathlib import Path

import importlib_metadata
import trio

from cheetah_core import Agent, AgentConfig, Credential


async def serve(roster):
    config = AgentConfig(enable=["transport-websocket"])
    async with trio.open_nursery() as nursery:
        for name, (url, token) in json.loads(roster.read_text()).items():
            agent = Agent(config, state_dir=roster.parent / name, credential=Credential(url, token))
            await nursery.start(agent.run)
            print(f"connected {name}", flush=True)


if __name__ == "__main__":
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # Looking for plugins is most of an agent's start, which is not timed here, and all would find the same.
    importlib_metadata.entry_points = functools.cache(importlib_metadata.entry_points)
    trio.run(serve, Path(sys.argv[1]))
