"""Many agents that only speak the protocol. Its argument is a JSON file of their credentials.

Each answers a command with the SHA-256 of its ``text`` and with how many commands it has had.
"""

import asyncio
import hashlib
import json
import sys
from pathlib import Path

from websockets.asyncio.client import connect

from cheetah_core.protocol import PROTOCOL, frames

ACTION = {
    "name": "take",
    "summary": "",
    "metadata": {},
    "schema": {"properties": {"text": {"type": "string"}}},
}
HELLO = {
    "type": "hello",
    "protocol": PROTOCOL,
    "journal_id": "1",
    "boot_id": "1",
    "credits": 8,
    "features": sorted(frames.FEATURES),
    "clock_ms": 0,
}
HELLO |= {"actions": [ACTION], "capabilities": {"plugins": []}, "version": "0", "platform": "simulated"}


async def beat(socket):
    while True:
        await asyncio.sleep(10)
        await socket.send('{"type": "heartbeat", "clock_ms": 0}')


async def serve(url, token, ready):
    address, headers = f"{url.replace('http', 'ws')}/v1/agent/connect", {"Authorization": f"Bearer {token}"}
    async with connect(address, additional_headers=headers, proxy=None, max_size=None) as socket:
        await socket.send(json.dumps(HELLO))
        await socket.send('{"type": "inventory", "commands": {}}')
        beating, count = asyncio.create_task(beat(socket)), 0
        async for frame in socket:
            for message in map(json.loads, frame.splitlines()):
                if message["type"] == "ready":
                    ready.set()
                elif message["type"] == "command":
                    count += 1
                    payload = {"sha256": hashlib.sha256(message["params"]["text"].encode()).hexdigest()}
                    result = {"type": "result", "id": message["id"], "status": "applied", "started": True}
                    await socket.send(json.dumps({**result, "payload": {**payload, "count": count}}))
        beating.cancel()


async def main(roster):
    async with asyncio.TaskGroup() as tasks:
        for url, token in json.loads(roster.read_text()):
            tasks.create_task(serve(url, token, ready := asyncio.Event()))
            await ready.wait()
        print("all connected", flush=True)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
