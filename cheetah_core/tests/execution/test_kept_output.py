"""Output that waited on the agent's disk through its restart."""

import os

import pytest

from cheetah_core._execution.signal import Signal
from cheetah_core._execution.streams import Streams
from cheetah_core.protocol.streams import WINDOW_BYTES, WITH_DATA, Kind, Piece, read_frame

SIZE = 3 * WINDOW_BYTES


@pytest.mark.parametrize("stored", [0, WINDOW_BYTES, 2 * WINDOW_BYTES + 7, SIZE])
async def test_it_goes_on_from_whatever_the_server_has_stored_since(tmp_path, stored):
    before, after = (
        Streams(tmp_path / "spool", Signal(), lambda: None, has_input=False, is_passed=False)
        for _ in range(2)
    )
    before.queue("stdout", data := os.urandom(SIZE))
    before.conclude()
    await before.keep()
    before.spool.close()

    after.reopen(SIZE)
    after.connect()
    for kind in (Kind.ACK, Kind.WANT):
        after.handle(kind, Piece("stdin", stored, b""))
    sent = bytearray()
    while frame := after.next_frame():
        kind, piece = read_frame(frame)
        if kind in WITH_DATA:
            sent += piece.data
            after.handle(Kind.ACK, Piece("stdin", piece.end, b""))
    after.spool.close()
    assert after.is_settled
    assert sent == data[stored:]
