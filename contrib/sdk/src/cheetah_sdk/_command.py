"""Sending a command, and what can be done with it afterwards."""

from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any

import anyio

from cheetah_core.protocol import (
    FINAL,
    MAX_DEPTH,
    Outcome,
    Refused,
    Unreachable,
    check_size,
    encode,
    new_command_id,
)
from cheetah_core.protocol.streams import UNKNOWN_SIZE, Piece

from ._channel import Channel
from ._http import DISK_FULL, Server, path_segment
from ._streams import Spawn, Streams
from ._types import Record, SendOptions

_CANCEL_S = 3
_POLL_S = 30
_ANSWER_S = 2  # For the server to say that the time is up.


@dataclass(frozen=True)
class Gateway:
    """An open client's two ways to its server."""

    server: Server
    channel: Channel
    spawn: Spawn

    async def send(
        self,
        op: str,
        agent: str,
        action: str,
        params: Mapping[str, Any] | None,
        options: SendOptions | None,
        command_id: str | None = None,
    ) -> dict[str, Any]:
        command_id = command_id or new_command_id()
        request = {"id": command_id, "agent": agent, "action": action, "params": dict(params or {})}
        body = encode({**request, **options.to_json()} if options else request, max_depth=MAX_DEPTH + 1)
        try:
            check_size(body, "the command")
        except Refused as error:
            raise Refused(
                error.code, f"{error}; move large content with client.upload or `cheetah cp`"
            ) from None
        try:
            return await self.channel.ask(b'"op":"%s","request":%s' % (op.encode(), body))
        except Unreachable as error:
            if error.code == DISK_FULL or not self.server.connection.has_answered:
                raise
            raise Unreachable(f"{error}; command {command_id} may have been accepted", error.code) from error
        except anyio.get_cancelled_exc_class():
            # Nobody has this command's id, so nobody else could stop it.
            with anyio.move_on_after(_CANCEL_S, shield=True):
                await self.cancel_quietly(command_id)
            raise

    async def cancel_quietly(self, command_id: str) -> None:
        try:
            await self.about("cancel", command_id)
        except (Refused, Unreachable):
            return

    async def about(self, op: str, command_id: str, **more: Any) -> dict[str, Any]:
        return await self.channel.ask(encode({"op": op, "id": command_id, **more})[1:-1])

    async def whole(self, reply: dict[str, Any]) -> Record:
        """The record of a command that has ended, fetched from history if it was too large to ride along."""
        if "record" in reply:
            return await self.received(Record.from_json(reply["record"]))
        return await self.history(reply["outcome"]["id"])

    async def history(self, command_id: str) -> Record:
        found = await self.server.request(
            "GET", f"/v1/history/{path_segment(command_id)}", query={"keep": True}
        )
        return await self.received(Record.from_json(found))

    async def received(self, record: Record) -> Record:
        """Only now that the record is here may the server erase it, or its secrets."""
        if record.secrets == "included" or (record.sensitive and record.finished_at and not record.erased):
            try:
                await self.server.request("POST", f"/v1/commands/{record.id}/received", repeatable=True)
            except Refused as error:
                if error.code != "forbidden":  # It is someone else's.
                    raise
        return record


class AsyncCommand:
    """A command that the server has accepted. It goes on whether or not anyone waits for it."""

    def __init__(
        self,
        gateway: Gateway,
        command_id: str,
        *,
        check: bool,
        outcome: Outcome | None = None,
        options: SendOptions | None = None,
    ) -> None:
        self.id = command_id  # The command's.
        self.accepted = outcome  # Where it stood when it was sent.
        self._gateway = gateway
        self._check = check
        self._driven: Streams | None = None
        if options and (options.input is True or options.pass_output):
            self._drive(is_passed=options.pass_output, takes_over=False)

    def _drive(self, *, is_passed: bool, takes_over: bool) -> Streams:
        server, spawn = self._gateway.server, self._gateway.spawn
        self._driven = Streams(
            server, spawn, self.id, drives=True, is_passed=is_passed, takes_over=takes_over
        )
        self._driven.wake()
        return self._driven

    @property
    def _input(self) -> Streams:
        if self._driven is None:
            raise Refused(
                "invalid_request", "send the command with SendOptions(input=True), or take it over first"
            )
        return self._driven

    async def take_over(self) -> None:
        """Write the input of one's own running command from here on, in place of whoever did."""
        record = await self._gateway.server.request(
            "GET", f"/v1/history/{path_segment(self.id)}", query={"keep": True}
        )
        self._drive(is_passed=record["pass_output"], takes_over=True)

    async def write(self, data: bytes) -> None:
        """Give the command input. It waits while 8 MiB are unread, and raises ``command_ended`` after the end."""
        await self._input.write(data)

    async def close_input(self) -> None:
        """End the input. Keep the client open until the command has read it."""
        self._input.close_input()

    async def until_read(self, size: int) -> int:
        """Wait until the handler has read ``size`` bytes of input or has ended, and return how many it read."""
        return await self._input.until_taken(size)

    async def resize(self, rows: int, columns: int) -> None:
        """Tell the command the size of the caller's terminal."""
        self._input.resize(rows, columns)

    def output(self, offset: int = 0, *, skip_lost: bool = False) -> AsyncGenerator[Piece, None]:
        """Its outputs in order, until it ends: each chunk has a ``stream``, its ``data`` and an ``offset``.

        The offset counts all streams together. Output that is passed through can be read once, and raises
        ``output_lost`` if it is cut. After `take_over`, ``skip_lost`` goes on past what another reader took.
        """
        if not isinstance(offset, int) or not 0 <= offset < UNKNOWN_SIZE:
            raise Refused("invalid_request", f"an offset counts bytes from 0, so it cannot be {offset!r}")
        streams = self._driven
        if streams is None or streams.is_read:
            streams = Streams(self._gateway.server, self._gateway.spawn, self.id, drives=False)
        return streams.read(offset, skips_lost=skip_lost)

    async def wait(self, timeout_s: float | None = None) -> Outcome:
        """The final outcome, without the payload. Raises `TimeoutError` if ``timeout_s`` passes first."""
        if timeout_s is None:
            reply = await self._gateway.about("wait", self.id)
            return Outcome.from_json(reply.get("record") or reply["outcome"])
        # The server keeps the time, since each wait abandoned on the channel would stay open there.
        deadline, path = anyio.current_time() + timeout_s, f"/v1/commands/{path_segment(self.id)}"
        with anyio.move_on_after(timeout_s + _ANSWER_S):
            while True:
                query = {"wait_ms": round(1000 * min(max(deadline - anyio.current_time(), 0), _POLL_S))}
                outcome = Outcome.from_json(await self._gateway.server.request("GET", path, query=query))
                if outcome.status in FINAL:
                    return outcome
                if anyio.current_time() >= deadline:
                    break
        raise TimeoutError(f"command {self.id} has not ended after {timeout_s:g} s")

    async def result(self) -> Record:
        """Wait, and return the whole record."""
        record = await self._gateway.whole(await self._gateway.about("wait", self.id))
        return record.raise_for_status() if self._check else record

    async def progress(self) -> AsyncIterator[Any]:
        """Every progress event, from the first, each once and in order. It ends when the command does."""
        page: dict[str, Any] = {"after": -1, "done": False}
        while not page["done"]:
            page = await self._gateway.about("progress", self.id, after=page["after"])
            for event in page["events"]:
                yield event

    async def cancel(self) -> Outcome:
        """Ask for the command to stop. `wait` says whether it did."""
        if self._gateway.channel.may_be_congested:
            path = f"/v1/commands/{path_segment(self.id)}/cancel"
            return Outcome.from_json(await self._gateway.server.request("POST", path, repeatable=True))
        return Outcome.from_json((await self._gateway.about("cancel", self.id))["outcome"])

    async def approve(self) -> Outcome:
        """Let someone else's held command run."""
        return Outcome.from_json(
            await self._gateway.server.request("POST", f"/v1/commands/{path_segment(self.id)}/approve"),
        )

    async def reject(self) -> Outcome:
        """Turn a held command down."""
        return Outcome.from_json(
            await self._gateway.server.request("POST", f"/v1/commands/{path_segment(self.id)}/reject"),
        )

    async def reveal(self) -> dict[str, Any]:
        """The unmasked ``params`` of someone else's held command. The audit trail says who asked."""
        return dict(
            await self._gateway.server.request("POST", f"/v1/commands/{path_segment(self.id)}/reveal")
        )
