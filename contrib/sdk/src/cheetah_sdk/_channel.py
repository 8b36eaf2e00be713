"""Requests over one WebSocket, which is dialled on demand and dialled again when it breaks.

Every request is safe to repeat, so all those still unanswered are simply sent again.
"""

import itertools
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

import anyio

from cheetah_core.protocol import (
    MAX_MESSAGE_BYTES,
    CheetahError,
    Refused,
    Unreachable,
    check_size,
    decode,
    take_frame,
    ungrouped,
)
from cheetah_core.support import backoff

from ._http import DISK_FULL, Server

_MAX_UNANSWERED = 10_000
_CONGESTED_BYTES = 1024 * 1024
_POLICY_VIOLATION = 1008  # How the server closes when the token has stopped being good.


class _Request:
    __slots__ = ("answered", "line", "reply")

    def __init__(self, line: bytes) -> None:
        self.line = line
        self.answered = anyio.Event()
        self.reply: dict[str, Any] | CheetahError = {}


class Channel:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._refs = itertools.count(1)
        self._unanswered: dict[int, _Request] = {}
        self._room = anyio.Semaphore(_MAX_UNANSWERED, fast_acquire=True)
        self._unsent: dict[int, bytes] = {}
        self._work = anyio.Event()
        self._closed = False
        self._unanswered_bytes = 0

    @property
    def may_be_congested(self) -> bool:
        """Whether, on a slow link, a new request might wait behind large ones."""
        return self._unanswered_bytes > _CONGESTED_BYTES

    async def ask(self, fields: bytes) -> dict[str, Any]:
        """Send the JSON members ``fields`` as a request, and return its reply. Requests keep their order."""
        give_up_at = None
        while True:
            reply = await self._exchange(fields)
            if (error := reply.get("error")) is None:
                return reply
            if not error["temporary"]:
                raise Refused(error["code"], error["message"])
            give_up_at = give_up_at or anyio.current_time() + self._server.retry_s
            if error["code"] == DISK_FULL or anyio.current_time() >= give_up_at:
                raise Unreachable(error["message"], error["code"])
            await anyio.sleep(next(backoff(1)))

    async def _exchange(self, fields: bytes) -> dict[str, Any]:
        ref = next(self._refs)
        request = _Request(check_size(b'{"ref":%d,%s}' % (ref, fields), "the command"))
        async with self._room:
            if self._closed:
                raise Refused("closed", "the client has been closed")
            self._unanswered[ref] = request
            self._unsent[ref] = request.line
            self._work.set()
            self._unanswered_bytes += len(request.line)
            try:
                await request.answered.wait()
            finally:
                self._unanswered_bytes -= len(request.line)
                self._unanswered.pop(ref, None)
                self._unsent.pop(ref, None)
        if isinstance(request.reply, CheetahError):
            raise request.reply
        return request.reply

    async def serve(self) -> None:
        try:
            while True:
                while not self._unanswered:
                    await self._until_work()
                try:
                    async with AsyncExitStack() as stack:
                        socket = await self._server.patiently(lambda: stack.enter_async_context(self._dial()))
                        await self._converse(socket)
                except CheetahError as error:
                    self._fail_all(error)
                else:
                    await anyio.sleep(next(backoff(0.2)))
        finally:
            self._closed = True
            self._fail_all(Refused("closed", "the client was closed before the answer came"))

    async def _until_work(self) -> None:
        await self._work.wait()
        self._work = anyio.Event()

    def _fail_all(self, error: CheetahError) -> None:
        while self._unanswered:
            _, request = self._unanswered.popitem()
            request.reply = error
            request.answered.set()

    def _dial(self) -> AbstractAsyncContextManager[Any]:
        return self._server.open_websocket("/v1/ws", max_bytes=4 * MAX_MESSAGE_BYTES)

    async def _converse(self, socket: Any) -> None:
        """Returns when the connection breaks."""
        from websockets.exceptions import ConnectionClosed

        self._unsent = {ref: request.line for ref, request in self._unanswered.items()}
        try:
            with ungrouped():
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._write, socket)
                    while True:
                        for line in (await socket.recv(decode=False)).split(b"\n"):
                            reply = decode(line)
                            if request := self._unanswered.pop(reply["ref"], None):
                                request.reply = reply
                                request.answered.set()
        except ConnectionClosed as closed:
            if closed.rcvd and closed.rcvd.code == _POLICY_VIOLATION:
                raise Refused("unauthorized", closed.rcvd.reason) from None

    async def _write(self, socket: Any) -> None:
        while True:
            while self._unsent:
                lines, self._unsent = list(self._unsent.values()), {}
                while lines:
                    await socket.send(take_frame(lines))
            await self._until_work()
