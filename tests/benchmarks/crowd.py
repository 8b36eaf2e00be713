"""Thousands of agents that only speak the protocol, and answer every command as a ping.

Its arguments are a JSON file of the server's URL, a hello and the agents' tokens, and the first of their loopback
addresses. Each has its own, or the kernel would be slow to find free ports. All dial at once on SIGUSR1. Their
pauses, time limits and heartbeats are those of a real agent.

They frame their own messages, with a mask of zeros. With a WebSocket library they would take more of the machine
than the server does.
"""

import asyncio
import gc
import json
import resource
import signal
import struct
import sys
import time
from contextlib import ExitStack, suppress
from ipaddress import IPv4Address
from pathlib import Path
from urllib.parse import urlsplit

import uvloop

from cheetah_core.support import backoff

DIAL_S, SILENCE_S = 10, 30
BINARY, CLOSE, PING, PONG = 2, 8, 9, 10
UPGRADE = (
    "GET /v1/agent/connect HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\nConnection: Upgrade\r\n"
    "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)


def _frame(data, opcode=BINARY):
    size = len(data)
    form, *sizes = ("", size) if size < 126 else ("H", 126, size) if size < 2**16 else ("Q", 127, size)
    return struct.pack(f"!BB{form}4x", 0x80 | opcode, 0x80 | sizes[0], *sizes[1:]) + data


async def _next_frame(reader):
    first, size = await reader.readexactly(2)
    if size >= 126:
        size = int.from_bytes(await reader.readexactly(2 if size == 126 else 8))
    return first & 0xF, await reader.readexactly(size)


def _message(kind, **fields):
    return _frame(json.dumps({"type": kind, **fields}).encode())


def _clock_ms():
    return int(time.monotonic() * 1000)


async def _beat(writer, every_s):
    while True:
        await asyncio.sleep(every_s)
        writer.write(_message("heartbeat", clock_ms=_clock_ms()))


class Crowd:
    def __init__(self, url, hello, tokens, source):
        self._server, self._source = urlsplit(url), IPv4Address(source)
        self._hello, self._tokens, self._ready = json.dumps(hello)[:-1].encode(), tokens, set()

    async def serve(self):
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, (go := asyncio.Event()).set)
        print("waiting", flush=True)
        await go.wait()
        async with asyncio.TaskGroup() as agents:
            for number, token in enumerate(self._tokens):
                agents.create_task(self._stay_connected(token, str(self._source + number)))
                await asyncio.sleep(0)  # Or none would speak until all had dialled.

    async def _stay_connected(self, token, source):
        pauses = backoff()
        while True:
            began = time.monotonic()
            with suppress(OSError, EOFError, RuntimeError), ExitStack() as stack:
                await self._converse(token, source, stack)
            self._ready.discard(token)
            if time.monotonic() - began > SILENCE_S:
                pauses = backoff()
            await asyncio.sleep(next(pauses))

    async def _converse(self, token, source, stack):
        async with asyncio.timeout(DIAL_S):
            address = self._server.hostname, self._server.port
            reader, writer = await asyncio.open_connection(*address, local_addr=(source, 0))
            stack.callback(writer.transport.abort)
            writer.write(UPGRADE.format(self._server.netloc, token).encode())
            if not (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 101"):
                return
        writer.write(_frame(b'%s, "clock_ms": %d}' % (self._hello, _clock_ms())))
        while True:
            async with asyncio.timeout(SILENCE_S):
                opcode, data = await _next_frame(reader)
            if opcode == CLOSE:
                return
            if opcode == PING:
                writer.write(_frame(data, PONG))
            for message in map(json.loads, data.splitlines() if opcode == BINARY else ()):
                self._obey(message, token, writer, stack)

    def _obey(self, message, token, writer, stack):
        match message["type"]:
            case "welcome":
                stack.callback(asyncio.create_task(_beat(writer, message["heartbeat_ms"] / 1000)).cancel)
                writer.write(_message("inventory", commands={}) + _message("state", targets={}))
            case "probe":
                writer.write(_message("heartbeat", clock_ms=_clock_ms(), mark=message.get("mark")))
            case "command":
                payload = {"timestamp": time.time()}
                writer.write(
                    _message("result", id=message["id"], status="applied", started=True, payload=payload)
                )
            case "ready":
                self._ready.add(token)
                if len(self._ready) == len(self._tokens):
                    print("all connected", flush=True)


if __name__ == "__main__":
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    gc.set_threshold(100_000)
    uvloop.run(Crowd(**json.loads(Path(sys.argv[1]).read_text()), source=sys.argv[2]).serve())
