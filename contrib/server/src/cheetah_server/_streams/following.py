"""Reads a command's recorded output from any offset: from the blob store, from memory, or from another node."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from cheetah_core.protocol import FINAL, Refused, decode
from cheetah_core.protocol.streams import STDIN, Piece, cut, unpack

from .. import _protocol1
from .._access import visibility
from .._access.caller import Caller
from .._cluster.signals import Signals
from .._delivery.wire import Closed
from .._store import Database, Row, progress, recordings
from .._store.blobs import BlobStore
from .ends import Batch
from .hubs import Hubs
from .masking import LOOK_BEHIND_BYTES, masked
from .peers import Peers

_POLL_S = 2
_CACHED_SEGMENTS = 2  # For readers that come back for each page.


def output_size(row: Row) -> int | None:
    """Of all its outputs together, once its result has said."""
    if not row["streams"]:
        return None
    return sum(each["size"] for name, each in row["streams"].items() if name != STDIN)


@dataclass(frozen=True)
class Following:
    database: Database
    blobs: BlobStore
    signals: Signals
    hubs: Hubs
    peers: Peers
    _segments: dict[str, list[Piece]] = field(default_factory=dict)

    def shown(
        self, row: Row, caller: Caller, offset: int, *, wait: bool = True
    ) -> AsyncGenerator[Batch, None]:
        """`read`, as ``caller`` may see it."""
        visibility.require_content(row, caller, "its output")
        if row["options"].get("pass_output"):
            raise Refused(
                "conflict", "the command's output is passed through to its caller, and not recorded"
            )
        if visibility.is_own(row, caller):
            return self.read(row["id"], offset, wait=wait)
        batches = self.read(row["id"], max(offset - LOOK_BEHIND_BYTES, 0), wait=wait)
        return masked(batches, offset, with_data=visibility.may_open_files(row, caller))

    async def read(
        self, command_id: str, offset: int, *, wait: bool = True, relayed: bool = False
    ) -> AsyncGenerator[Batch, None]:
        """Until the command has ended, or without ``wait`` until there is no more for now."""
        listen, after, printed = self.signals.listen, -1, 0
        while True:
            with (
                listen("output", command_id) as more,
                listen("progress", command_id) as reported,
                listen("command", command_id) as ended,
            ):
                recorder = self.hubs.recorders.get(command_id)
                pieces = recorder.since(offset) if recorder and offset >= recorder.start else []
                row = None if pieces else await self.database.read(recordings.standing, command_id, offset)
                is_last = False
                if row and row["segment"] and not row["progress_dropped"]:
                    pieces = await self._segment(row["segment"])
                elif not pieces:
                    if row is None or row["progress_dropped"]:
                        raise Refused(
                            "progress_dropped", "the command's output is no longer kept; see its record"
                        )
                    pieces, is_last = list(unpack(row["output_tail"] or b"")), row["status"] in FINAL
                    if _protocol1.prints_as_progress(row):
                        events, after, are_newest = await self.database.read(progress.page, command_id, after)
                        for event in events:
                            pieces += (added := cut(*_placed(event, printed)))
                            printed = added[-1].end if added else printed
                        is_last &= are_newest
                        if not are_newest:
                            more.cancel()
                pieces = [piece.since(offset) for piece in pieces if piece.end > offset]
                stop = pieces[-1].end if pieces else offset
                if (pieces and pieces[0].offset > offset) or (
                    row and is_last and stop < (output_size(row) or 0)
                ):
                    raise Refused(
                        "output_lost", f"the server does not have the output from byte {offset:,} on"
                    )
                if pieces or is_last:
                    yield Batch(pieces, is_last)
                    offset = stop
                if is_last:
                    return
                # Live output needs no look at the database between one piece and the next.
                if pieces and not (recorder and offset == recorder.stop and wait):
                    continue
                if row and self.peers.is_elsewhere(row) and not _protocol1.prints_as_progress(row):
                    if relayed:
                        return
                    async with aclosing(self._from_peer(row, offset, wait=wait)) as batches:
                        async for batch in batches:
                            yield batch
                            offset = batch.pieces[-1].end
                if not (wait or more.cancelled()):
                    return
                await asyncio.wait(
                    [more, reported, ended], timeout=_POLL_S, return_when=asyncio.FIRST_COMPLETED
                )

    async def _segment(self, segment: Row) -> list[Piece]:
        pieces = self._segments.pop(segment["sha256"], None) or list(unpack(await self.blobs.read(segment)))
        self._segments[segment["sha256"]] = pieces
        while len(self._segments) > _CACHED_SEGMENTS:
            del self._segments[next(iter(self._segments))]
        return pieces

    async def _from_peer(self, row: Row, offset: int, *, wait: bool) -> AsyncGenerator[Batch, None]:
        with suppress(Closed):
            async with self.peers.dial(row, "follower", offset=offset, wait=wait) as peer:
                while True:
                    yield Batch(list(unpack(await peer.receive())))


def _placed(event: bytes, offset: int) -> tuple[str, int, bytes]:
    stream, data = _protocol1.printed(decode(event))
    return stream, offset, data
