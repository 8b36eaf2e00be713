"""One program between this process's input and outputs, for ``exec``, ``shell`` and ``attach``."""

import asyncio
import codecs
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from typing import Any

from cheetah_core.cli import echo_json
from cheetah_core.protocol import CheetahError, ConfigError, Refused, ungrouped
from cheetah_core.protocol.streams import AWAY_S
from cheetah_sdk import AsyncClient, AsyncCommand, Record

from . import _show, _stdout, _terminal
from ._follow import verdict

NOT_APPLIED = 255
_BROKEN_PIPE = 141
_WAITING = ("pending_approval", "queued")
_LOOK_AGAIN_S = 0.2

Feed = Callable[[AsyncCommand], Coroutine[Any, Any, None]]


class Session:
    """``feed`` gives the input. With ``types``, this process's terminal does, and is raw meanwhile.

    One that ``resumes`` shows the rest of output that was not kept, and so does not expect all of it.
    """

    def __init__(
        self,
        client: AsyncClient,
        *,
        feed: Feed | None = None,
        resizes: bool = False,
        types: bool = False,
        as_json: bool = False,
        as_text: bool = False,
        cancels: bool = True,
        resumes: bool = False,
    ) -> None:
        self._client = client
        self._feeds: Sequence[Feed] = [
            *([_terminal.type_in] if types else [feed] if feed else []),
            *([_terminal.follow_size] if resizes else []),
        ]
        self._types, self._as_json, self._as_text, self._cancels = types, as_json, as_text, cancels
        self._resumes = resumes
        self._written = Counter[str]()
        self.record: Record | None = None

    async def run(self, command: AsyncCommand) -> int:
        """Returns the exit status."""
        cut = None
        try:
            await self._converse(command)
        except _terminal.Left:
            _terminal.undo_program()
            _show.say(f"left; it is stopped in {AWAY_S} s unless you run `cheetah attach {command.id}`")
            return NOT_APPLIED
        except (OSError, CheetahError, _InputFault, asyncio.CancelledError) as error:
            if self._types:
                _terminal.undo_program()
            if isinstance(error, Refused) and error.code == "output_lost":
                cut = error.message
            elif isinstance(error, OSError | _InputFault):
                return await self._give_up(command, error)
            else:
                raise
        record = self.record = await command.result()
        payload = record.payload or {}
        if self._types and not cut and (record.status != "applied" or payload.get("signal")):
            _terminal.undo_program()
        is_short = any(self._written[name] < payload.get(f"{name}_bytes", 0) for name in ("stdout", "stderr"))
        if self._as_json:
            echo_json(record.to_json())
        elif cut or (is_short and not self._resumes):
            _show.say(f"{cut or 'not all of the output arrived'}; {verdict(record)}")
            return NOT_APPLIED
        elif payload.get("output_open"):
            _show.say("the program left children that hold its output open; what they print is not shown")
        if record.sensitive and not self._as_json:
            await self._erase_if_all_shown(record)
        if record.status == "applied" and (record.exit_code is not None or not record.runs_program):
            return record.exit_code or 0
        _show.say(verdict(record))
        return NOT_APPLIED

    async def _erase_if_all_shown(self, record: Record) -> None:
        """The server would wait for its blobs to be fetched, though they are only the output again."""
        shown = {each.sha256 for name, each in record.streams.items() if self._written[name] == each.size}
        if record.blobs and all(blob.sha256 in shown for blob in record.blobs):
            path = f"/v1/commands/{record.id}/received"
            await self._client.request("POST", path, query={"with_blobs": True})

    async def _give_up(self, command: AsyncCommand, error: Exception) -> int:
        if self._cancels:
            await command.cancel()
            await command.wait()
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        cause = f"its output cannot be written: {error.strerror}" if isinstance(error, OSError) else error
        _show.say(f"{'cancelled' if self._cancels else 'left'}, since {cause}")
        return NOT_APPLIED

    async def _converse(self, command: AsyncCommand) -> None:
        async def give(feed: Feed) -> None:
            try:
                await feed(command)
            except CheetahError as error:
                if error.code in ("taken_over", "unauthorized") or not isinstance(
                    error, Refused | ConfigError
                ):
                    raise
                raise _InputFault(error.message) from None

        with ExitStack() as stack, ungrouped():
            if self._types:  # Until the program starts, Ctrl-C has to work here.
                status = command.accepted and command.accepted.status
                while status in _WAITING:
                    await asyncio.sleep(_LOOK_AGAIN_S)
                    status = (await self._client.request("GET", f"/v1/commands/{command.id}"))["status"]
                stack.enter_context(_terminal.raw())
            async with asyncio.TaskGroup() as tasks:
                feeding = [tasks.create_task(give(feed)) for feed in self._feeds]
                await (command.wait() if self._as_json else self._show_output(command))
                for task in feeding:
                    task.cancel()

    async def _show_output(self, command: AsyncCommand) -> None:
        decoders = defaultdict[str, Any](lambda: codecs.getincrementaldecoder("utf-8")("backslashreplace"))
        async for name, _, data in command.output(skip_lost=self._resumes):
            if name in ("stdout", "stderr"):
                shown = _show.block(decoders[name].decode(data)).encode() if self._as_text else data
                await _stdout.write(getattr(sys, name), shown)
                self._written[name] += len(data)


class _InputFault(Exception):
    """The program cannot be given the rest of its input, and must not take a part for the whole."""
