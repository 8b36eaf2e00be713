"""Warm worker processes, as the agent sees them.

A worker serves one caller at a time. It is used again only if its last request was answered in full;
otherwise it is killed and reaped before the caller goes on, so a timeout or a cancel really stops the work.
"""

import json
import os
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

import trio

from cheetah_core.support.processes import Child, Mark, start

from ._results import Fault, Result
from ._wire import LOAD, PARSE, REPLY_HEADER, REQUEST_HEADER

_MAX_WORKERS = 4
_LOAD_TIMEOUT_S = 30
_SEND_BUFFER_BYTES = 1024 * 1024
# By default glibc hands back a page's memory after each parse, and faulting it in again takes a third
# of the next. Other allocators ignore these.
_KEEP_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(16 * 1024**2), "MALLOC_MMAP_THRESHOLD_": str(2 * 1024**2)}
# The package is registered without running its `__init__`, which spares the worker trio and the core.
_BOOTSTRAP = """\
import importlib.util, sys
sys.modules[sys.argv[1]] = importlib.util.module_from_spec(importlib.util.find_spec(sys.argv[1]))
importlib.import_module("._worker", sys.argv[1]).main()
"""


class Recipe(NamedTuple):
    """A definition and its options, as JSON."""

    definition: bytes
    options: bytes


class Worker:
    def __init__(self, process: Child, channel: socket.socket, lifeline_fd: int) -> None:
        self._process = process
        self._channel = channel
        self._lifeline_fd = lifeline_fd
        self._loaded: Recipe | None = None
        self._in_request = False

    @property
    def reusable(self) -> bool:
        return not self._in_request and self._process.status is None

    async def load(self, recipe: Recipe) -> None:
        """Make `recipe` the one that `parse` runs. Raises Fault."""
        if recipe == self._loaded:
            return
        with trio.move_on_after(_LOAD_TIMEOUT_S):
            if refusal := await self._request(LOAD, *recipe):
                raise Fault(**refusal["error"])
            self._loaded = recipe
            return
        raise Fault("worker_failed", f"the parser process was not ready after {_LOAD_TIMEOUT_S} s")

    async def parse(self, html: bytes, url: bytes) -> Result:
        """Raises Fault if the process dies."""
        return await self._request(PARSE, url, html)

    def kill(self) -> None:
        self._process.begin_ending()

    async def aclose(self) -> None:
        trio.lowlevel.notify_closing(self._channel)
        self._channel.close()
        os.close(self._lifeline_fd)
        await self._process.end()
        self._process.close()

    async def _request(self, kind: bytes, first: bytes, second: bytes) -> Result:
        self._in_request = True
        try:
            await self._send(REQUEST_HEADER.pack(kind, len(first), len(second)) + first, second)
            received = await self._receive()
        except ConnectionError:
            await self._process.wait()
            status = self._process.status
            raise Fault("worker_failed", f"the parser process ended with status {status}") from None
        self._in_request = False
        reply: Result = json.loads(received[REPLY_HEADER.size :])
        return reply

    # These two use the bare socket: a trio stream would go round the scheduler on every call, and would
    # need the page copied behind its header.
    async def _send(self, *parts: bytes) -> None:
        for whole in parts:
            part = memoryview(whole)
            while part:
                try:
                    part = part[self._channel.send(part) :]
                except BlockingIOError:
                    await trio.lowlevel.wait_writable(self._channel)

    async def _receive(self) -> bytearray:
        received = bytearray()
        while not _is_whole(received):
            await trio.lowlevel.wait_readable(self._channel)
            if not (chunk := self._channel.recv(65_536)):
                raise ConnectionResetError
            received += chunk
        return received


def _is_whole(reply: bytearray) -> bool:
    body_size = len(reply) - REPLY_HEADER.size
    return body_size >= 0 and body_size >= REPLY_HEADER.unpack_from(reply)[0]


async def _start_worker() -> Worker:
    channel, far_end = socket.socketpair()
    channel.setblocking(False)
    channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    watched_fd, lifeline_fd = os.pipe()
    try:
        process = await start(
            Mark("CHEETAH_IMPRINT_WORKER", os.urandom(12).hex()),
            # -P keeps the working directory, where actions may write, off the import path.
            [sys.executable, "-P", "-c", _BOOTSTRAP, __package__],
            cwd=".",
            env=_KEEP_HEAP | dict(os.environ),
            stdin=far_end.fileno(),
            stdout=watched_fd,
            stderr=None,
        )
    except BaseException:
        channel.close()
        os.close(lifeline_fd)
        raise
    finally:
        far_end.close()
        os.close(watched_fd)
    return Worker(process, channel, lifeline_fd)


class Pool:
    """Starts a worker only when all it has are busy. Callers beyond the limit wait their turn."""

    def __init__(self) -> None:
        self._turns = trio.Semaphore(_MAX_WORKERS)
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._closed = False

    @asynccontextmanager
    async def worker(self) -> AsyncIterator[Worker]:
        """Raises Fault if no process can be started."""
        async with self._turns:
            worker = await self._take()
            self._busy.add(worker)
            try:
                yield worker
            finally:
                self._busy.remove(worker)
                if worker.reusable and not self._closed:
                    self._idle.append(worker)
                else:
                    await worker.aclose()

    async def aclose(self) -> None:
        self._closed = True
        for worker in self._busy:
            worker.kill()  # Its caller reaps it.
        while self._idle:
            await self._idle.pop().aclose()

    async def _take(self) -> Worker:
        while self._idle:
            worker = self._idle.pop()
            if worker.reusable:
                return worker
            await worker.aclose()
        try:
            return await _start_worker()
        except OSError as error:
            raise Fault("worker_failed", f"the parser process could not be started: {error}") from error
