"""Carries one command's streams on a connection of their own, so that no control message waits behind them."""

import logging

import trio

from .._api.providers import Connection, Endpoint
from .._execution.streams import Streams
from ..protocol import Refused, Unreachable, frames, ungrouped
from ..protocol.streams import read_frame
from ..support import backoff, printable

log = logging.getLogger("cheetah.agent")


async def carry(
    endpoint: Endpoint, command_id: str, streams: Streams, *, quick_s: float, silence_s: float
) -> None:
    """Dial, and dial again, until nothing is left to carry. What ends within ``quick_s`` may need no connection."""

    async def keep_dialling() -> None:
        with trio.move_on_after(quick_s):
            while not streams.is_urgent:
                await streams.changed.wait()
        for pause_s in backoff(0.05, 2):
            try:
                with ungrouped():
                    async with endpoint.connect() as connection:
                        await _converse(connection, command_id, streams, silence_s)
            except (Unreachable, Refused) as error:
                log.debug("command %s: its streams are cut off: %s", command_id, printable(str(error)))
            await trio.sleep(pause_s)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(keep_dialling)
        while not streams.is_settled:
            await streams.changed.wait()
        nursery.cancel_scope.cancel()


async def _converse(connection: Connection, command_id: str, streams: Streams, silence_s: float) -> None:
    async def write() -> None:
        while True:
            while frame := streams.next_frame():
                await connection.send(frame)
            await streams.changed.wait()

    await connection.send(frames.Attach(id=command_id).line())
    streams.connect()
    try:
        with ungrouped():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(write)
                while True:
                    with trio.move_on_after(silence_s) as silence:
                        frame = await connection.receive()
                    if silence.cancelled_caught:
                        raise Unreachable(f"the server has been silent for {silence_s:g} s")
                    streams.handle(*read_frame(frame))
    finally:
        streams.disconnect()
