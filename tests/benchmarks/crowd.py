"""Thousands of agents that only speak the protocol, and answer every command as a ping.

Its arguments are a JSON file of the server's URL, a hello and the agents' tokens, and the loopback address to dial
from. All dial at once on SIGUSR1. Their pauses, time limits and heartbeats are those of a real agent.
"""

import asyncio
import gc
import json
import resource
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import uvloop
from websockets.asyncio.client import connect
from websockets.exceptions import WebSocketException

from cheetah_core.support import backoff

DIAL_S, SILENCE_S = 10, 30


def _line(kind, **fields):
    return json.dumps({"type": kind, **fields})


def _clock_ms():
    return int(time.monotonic() * 1000)


class Crowd:
    def __init__(self, url, hello, tokens, source):
        self._address, self._source = f"{url.replace('http', 'ws')}/v1/agent/connect", source
        self._hello, self._tokens, self._ready = json.dumps(hello)[:-1], tokens, set()

    async def serve(self):
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, (go := asyncio.Event()).set)
        print("waiting", flush=True)
        await go.wait()
        await asyncio.gather(*map(self._stay_connected, self._tokens))

    async def _stay_connected(self, token):
        pauses = backoff()
        while True:
            began = time.monotonic()
            with suppress(OSError, EOFError, WebSocketException):
                async with connect(
                    self._address,
                    additional_headers={"Authorization": f"Bearer {token}"},
                    proxy=None,
                    compression=None,
                    ping_interval=None,
                    open_timeout=DIAL_S,
                    close_timeout=1,
                    local_addr=(self._source, 0),
                ) as socket:
                    await self._converse(token, socket)
            self._ready.discard(token)
            if time.monotonic() - began > SILENCE_S:
                pauses = backoff()
            await asyncio.sleep(next(pauses))

    async def _converse(self, token, socket):
        await socket.send(f'{self._hello}, "clock_ms": {_clock_ms()}}}')
        beating = None
        try:
            while True:
                async with asyncio.timeout(SILENCE_S):
                    frame = await socket.recv(decode=False)
                for message in map(json.loads, frame.splitlines()):
                    if message["type"] == "welcome":
                        beating = asyncio.create_task(self._beat(socket, message["heartbeat_ms"] / 1000))
                    if answer := self._answer(token, message):
                        await socket.send(answer)
        finally:
            if beating:
                beating.cancel()

    def _answer(self, token, message):
        match message["type"]:
            case "welcome":
                return f"{_line('inventory', commands={})}\n{_line('state', targets={})}"
            case "probe":
                return _line("heartbeat", clock_ms=_clock_ms(), mark=message.get("mark"))
            case "command":
                payload = {"timestamp": time.time()}
                return _line("result", id=message["id"], status="applied", started=True, payload=payload)
            case "ready":
                self._ready.add(token)
                if len(self._ready) == len(self._tokens):
                    print("all connected", flush=True)
        return None

    async def _beat(self, socket, every_s):
        with suppress(WebSocketException):
            while True:
                await asyncio.sleep(every_s)
                await socket.send(_line("heartbeat", clock_ms=_clock_ms()))


if __name__ == "__main__":
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.disable()  # Its pauses would be taken for the server's.
    uvloop.run(Crowd(**json.loads(Path(sys.argv[1]).read_text()), source=sys.argv[2]).serve())
