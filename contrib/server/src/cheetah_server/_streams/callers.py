"""A caller's connection for one command's streams. It may follow what is recorded, drive the command, or both."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from cheetah_core.protocol import Refused, Unreachable
from cheetah_core.protocol.streams import FROM_READER, STDIN, UNKNOWN_SIZE, Kind, frame, read_frame, refusal

from .._access import visibility
from .._access.caller import Caller
from .._access.tokens import Tokens
from .._delivery.wire import Closed, Socket
from .._store import Row
from .ends import Source, first_of
from .following import Following, output_size
from .hubs import Hubs

_RETRY_S = 0.05


class _DriversFrames:
    """The caller's socket, without the frames that are about recorded output."""

    def __init__(self, socket: Socket) -> None:
        self.send = socket.send
        self.inbox: asyncio.Queue[bytes] = asyncio.Queue(2)
        self.receive = self.inbox.get


def _ending(standing: Row) -> list[bytes]:
    """What the agent may not have lived to say."""
    said = []
    if taken := (standing["streams"] or {}).get(STDIN):
        said.append(frame(Kind.ACK, taken["size"]))
    if standing["status"] == "unknown" and not standing["streams"]:
        return [*said, frame(Kind.OVER, UNKNOWN_SIZE)]
    return [*said, frame(Kind.OVER, output_size(standing) or 0)]


@dataclass(frozen=True)
class Callers:
    tokens: Tokens
    hubs: Hubs
    following: Following

    async def serve(self, caller: Caller, row: Row, socket: Socket, *, drives: bool) -> None:
        """Until the caller hangs up, or has been told why it is cut off."""
        source = Source(lambda offset: self.following.shown(row, caller, offset), socket.send)
        driver = _DriversFrames(socket)
        reads_the_agent = drives and row["options"].get("pass_output")

        async def read() -> None:
            while True:
                data = await socket.receive()
                if data and data[0] in FROM_READER and not reads_the_agent:
                    kind, piece = read_frame(data)
                    source.handle(kind, piece.offset)
                elif drives:
                    await driver.inbox.put(data)

        async def follow() -> None:
            await source.run()
            await asyncio.Future()

        async def drive() -> None:
            pause_s, since = 0.0, self.hubs.database.now()
            while (standing := await self.hubs.serve_driver(row["id"], driver, since)) is None:
                await socket.send(frame(Kind.LEFT))
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s + _RETRY_S, 1)
            for data in _ending(standing):
                await socket.send(data)
            while True:
                await driver.receive()

        with suppress(Closed, Unreachable):
            try:
                # Input to a namesake's shell would get round a limit on params.
                is_own = visibility.is_own(row, caller) and (
                    not caller.params or row["token_id"] == caller.token_id
                )
                if drives and not (is_own and caller.role != "viewer"):
                    raise Refused(
                        "forbidden", "only a command's caller writes its input, or takes its output"
                    )
                await first_of(
                    read(), follow(), self.tokens.until_dead(caller), *([drive()] if drives else [])
                )
            except Refused as error:
                await socket.send(refusal(error))
