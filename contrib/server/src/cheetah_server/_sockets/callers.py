"""The callers' WebSocket: many requests at once over one connection, each with exactly one reply.

A bad request gets an error of its own and disturbs no other. A caller that reads slowly is itself
read slowly, and is sent outcomes without payloads until it catches up.
"""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from cheetah_core.protocol import (
    FINAL,
    MAX_MESSAGE_BYTES,
    CheetahError,
    CommandRequest,
    Refused,
    Unreachable,
    calls,
    encode,
    frames,
)

from .._access.caller import Caller
from .._commands import records
from .._commands.commands import NOT_STORED
from .._commands.progress import progress_fields
from .._delivery.wire import Budget, Closed, Outbox, Socket
from .._node import Node
from .._store import Row

MAX_OPEN_REQUESTS = 20_000
_RIDE_ALONG_BYTES = 3 * MAX_MESSAGE_BYTES
_PROGRESS_WAIT_S = 60
_REQUEST_COST = 4096
_TURN = 8
_SHARING = 64  # How many requests go by one look at an agent on another node, whose labels may change.

log = logging.getLogger("cheetah.server")


def _ref_of(message: dict[str, Any]) -> int:
    if type(ref := message.get("ref")) is not int or abs(ref) >= 2**53:
        raise Refused("invalid_request", "each request needs an integer 'ref'")
    return ref


class Conversation:
    def __init__(self, node: Node, caller: Caller, socket: Socket) -> None:
        self._node = node
        self._caller = caller
        self._socket = socket
        self._outbox = Outbox(socket)
        self._uncommitted = Budget()
        self._opening = asyncio.Lock()
        self._last_commit: asyncio.Future[Row] | None = None
        self._found: dict[str, Row | None] = {}  # Agents, as read since the frame in hand arrived.
        self._open: set[asyncio.Task[Any]] = set()

    async def serve(self) -> str:
        """Returns why the token stopped being good, or nothing if the caller left."""
        tasks = [
            asyncio.create_task(work)
            for work in (self._read(), self._outbox.serve(), self._node.tokens.until_dead(self._caller))
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        except Closed:
            pass
        except Refused as error:
            return error.message
        finally:
            for task in (*tasks, *self._open):
                task.cancel()
        return ""

    async def _read(self) -> None:
        while True:
            for count, line in enumerate(frames.lines(await self._socket.receive()), start=1):
                ref = None
                try:
                    try:
                        message = frames.parse(line, unique=True)
                    except (
                        Refused
                    ):  # If a repeated key is all that is wrong, its sender is waiting for a reply.
                        ref = _ref_of(frames.parse(line))
                        raise
                    ref = _ref_of(message)
                    await self._begin(ref, frames.read(message, calls.FROM_CALLER, "op"), len(line))
                except CheetahError as error:
                    self._fail(ref, error)
                if self._uncommitted.full or self._outbox.budget.full:
                    await self._uncommitted.until_room()
                    await self._outbox.budget.until_room()
                    self._found.clear()
                # The first of a burst get on their way, and other connections get a turn.
                if count % _TURN == 0:
                    await asyncio.sleep(0)
                if count % _SHARING == 0:
                    self._found.clear()
            self._found.clear()

    async def _begin(self, ref: int, request: calls.Request | None, size: int) -> None:
        if len(self._open) >= MAX_OPEN_REQUESTS:
            raise Refused("too_many_requests", f"{MAX_OPEN_REQUESTS:,} requests are open on this connection")
        work: Coroutine[Any, Any, bytes]
        match request:
            case calls.Send():
                work = await self._store(request.request, size, wait=isinstance(request, calls.Call))
            case calls.Wait():
                work = self._wait(request.id)
            case calls.Follow():
                work = self._progress(request)
            case calls.Stop():
                work = self._cancel(request.id)
            case calls.Describe():
                work = self._agent(request.name)
            case _:
                raise Refused("invalid_request", f"'op' must be one of {', '.join(calls.FROM_CALLER)}")
        task = asyncio.create_task(work)
        self._open.add(task)
        task.add_done_callback(lambda done: self._answer(ref, done))

    def _answer(self, ref: int, task: asyncio.Task[Any]) -> None:
        self._open.discard(task)
        if task.cancelled():
            return
        if (error := task.exception()) is None:
            self._outbox.put(b'{"ref":%d,%s}' % (ref, task.result()))
        elif isinstance(error, CheetahError):
            self._fail(ref, error)
        else:
            log.error("a request failed", exc_info=error)
            self._fail(ref, Refused("internal_error", "the server failed; its log has the traceback"))

    def _fail(self, ref: int | None, error: CheetahError) -> None:
        fault = {"code": error.code, "message": error.message, "temporary": isinstance(error, Unreachable)}
        self._outbox.put(encode({"ref": ref, "error": fault}))

    async def _store(self, request: CommandRequest, size: int, *, wait: bool) -> Coroutine[Any, Any, bytes]:
        """Looked up and queued in turn, so that commands are stored in the order that they came."""
        try:
            arrival = await self._node.commands.prepare(self._caller, request, found=self._found)
        except NOT_STORED as refusal:
            return self._repeated(request, refusal, wait=wait)
        committing = self._last_commit = self._node.commands.commit(arrival)
        self._uncommitted.used += size + _REQUEST_COST
        committing.add_done_callback(lambda _: self._uncommitted.give_back(size + _REQUEST_COST))
        return self._sent(arrival.row["id"], request, committing, wait=wait)

    async def _sent(
        self, command_id: str, request: CommandRequest, committing: asyncio.Future[Row], *, wait: bool
    ) -> bytes:
        # Listening from before the commit, this cannot miss the end.
        with self._node.signals.listen("command", command_id) as ended:
            try:
                row = await committing
            except NOT_STORED as refusal:
                return await self._repeated(request, refusal, wait=wait)
            if not wait:
                return self._outcome(row)
            is_final = row["status"] in FINAL
            del request, committing, row  # The params may be large, and the wait long.
            if not is_final and (final := await ended):
                return await self._record(final)
        return await self._wait(command_id)

    async def _repeated(self, request: CommandRequest, refusal: Exception, *, wait: bool) -> bytes:
        row = await self._node.commands.repeated(self._caller, request, refusal)
        return await self._wait(row["id"]) if wait else self._outcome(row)

    async def _wait(self, command_id: str) -> bytes:
        return await self._record(await self._node.commands.wait(self._caller, command_id, None))

    async def _cancel(self, command_id: str) -> bytes:
        if self._last_commit:  # It may be the very command to cancel.
            await asyncio.wait([self._last_commit])
        return self._outcome(await self._node.commands.cancel(self._caller, command_id))

    async def _progress(self, about: calls.Follow) -> bytes:
        after = min(max(about.after, -1), 2**53)
        page = await self._node.progress.page(self._caller, about.id, after, _PROGRESS_WAIT_S)
        if self._outbox.budget.full:
            page = [], after, False  # The caller asks again, once it has read what is waiting.
        return progress_fields(*page)

    async def _agent(self, name: str) -> bytes:
        async with self._opening:  # One at a time, so that the budget bounds the memory.
            await self._outbox.budget.until_room()
            return b'"agent":' + await self._node.agents.described(self._caller, name)

    def _outcome(self, row: Row) -> bytes:
        return b'"outcome":' + encode(records.outcome(row, self._caller))

    async def _record(self, row: Row) -> bytes:
        """A record rides along. For a very large one the caller goes to history."""
        if not self._outbox.budget.full:
            has_blobs = row["has_blobs"] or row["payload_blob"]
            blobs = await self._node.blobs.list_held(("command", row["id"])) if has_blobs else []
            row = records.unsealed(row, self._caller, self._node.vault)
            is_apart = row["payload_blob"] and row["payload"] is None
            whole = await self._with_payload(row, blobs) if is_apart else row
            if whole and len(record := records.record(whole, self._caller, blobs)) <= _RIDE_ALONG_BYTES:
                return b'"record":' + record
        return self._outcome(row)

    async def _with_payload(self, row: Row, blobs: list[Row]) -> Row | None:
        blob = next((each for each in blobs if each["sha256"] == row["payload_blob"]), None)
        if blob and blob["size"] < _RIDE_ALONG_BYTES:
            async with self._opening:  # One at a time, so that the budget bounds the memory.
                with suppress(CheetahError):  # History says what is wrong with it.
                    if not self._outbox.budget.full:
                        return {
                            **row,
                            "payload": bytes(await self._node.blobs.read(blob)).replace(b"\n", b" "),
                        }
        return None
