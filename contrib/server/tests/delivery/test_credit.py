"""A sender that has run out of credit is always given more."""

import asyncio

import pytest

from cheetah_core.protocol import streams
from cheetah_core.protocol.streams import Piece, Receiver, Sender, read_frame
from cheetah_server._streams import ends

# They fill the window by their number, long before their bytes are worth an acknowledgement.
TINY = [Piece(("stdout", "stderr")[offset % 2], offset, b"x") for offset in range(500)]


@pytest.fixture(autouse=True)
def small_window(monkeypatch):
    monkeypatch.setattr(streams, "WINDOW_BYTES", 2000)


def answer(receiver, sent, sender):
    receiver.handle(*read_frame(sent))
    while receiver.take():
        receiver.confirm()
    if reply := receiver.next_frame():
        kind, piece = read_frame(reply)
        sender.handle(kind, piece.offset)


def test_a_sender_of_tiny_pieces_reaches_the_end():
    sender, receiver = Sender(), Receiver()
    for piece in TINY:
        sender.write(piece.stream, piece.data)
    sender.handle(streams.Kind.WANT, 0)
    while sent := sender.next_frame():
        answer(receiver, sent, sender)
    assert receiver.taken == len(TINY)


def test_so_does_a_recording_of_them():
    receiver = Receiver()

    async def read(offset):
        yield ends.Batch(TINY)

    async def main():
        async def send(sent):
            answer(receiver, sent, source)

        source = ends.Source(read, send)
        source.handle(streams.Kind.WANT, 0)
        await asyncio.wait_for(source.run(), 10)

    asyncio.run(main())
    assert (receiver.taken, receiver.has_ended) == (len(TINY), True)
