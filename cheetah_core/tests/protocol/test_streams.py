"""Offsets and credit, between two ends whose relay loses whatever it holds."""

import random
from collections import deque

import pytest

from cheetah_core.protocol import Refused, streams
from cheetah_core.protocol.streams import Kind, Piece, Receiver, Sender, as_events, pack, read_frame, unpack

WINDOW, PIECE = 2000, 100


@pytest.fixture
def small_window(monkeypatch):
    for name, value in {"WINDOW_BYTES": WINDOW, "PIECE_BYTES": PIECE, "_SMALL_BYTES": 20}.items():
        monkeypatch.setattr(streams, name, value)


@pytest.mark.parametrize("seed", range(40))
def test_every_byte_arrives_once_and_in_order_within_the_window(small_window, seed):
    rng = random.Random(seed)
    sender, receiver = Sender(), Receiver()
    writes = deque((rng.choice(["stdout", "stderr"]), rng.randbytes(rng.randint(1, 300))) for _ in range(80))
    expected = [(name, byte) for name, data in writes for byte in data]
    forth, back, got, cuts = deque(), deque(), [], 0
    odds = {"write": 9, "send": 20, "deliver": 20, "take": rng.randint(2, 30), "ack": 9, "hear": 9, "cut": 1}
    receiver.ask()
    for _ in range(200_000):
        (step,) = rng.choices(list(odds), list(odds.values()))
        if step == "write" and not sender.is_full:
            sender.write(*writes.popleft()) if writes else sender.end()
        elif step == "send" and (frame := sender.next_frame()):
            forth.append(frame)
        elif step == "deliver" and forth:
            receiver.handle(*read_frame(forth.popleft()))
        elif step == "take" and (piece := receiver.take(rng.choice([None, 7, 64]))):
            got += [(piece.stream, byte) for byte in piece.data]
            receiver.confirm()
        elif step == "ack" and (frame := receiver.next_frame()):
            back.append(frame)
        elif step == "hear" and back:
            kind, piece = read_frame(back.popleft())
            sender.handle(kind, piece.offset)
        elif step == "cut":
            cuts += 1
            for held in (forth, back):  # The relay may have passed on some of what it held.
                for _ in range(rng.randint(0, len(held))):
                    held.pop()
            sender.pause()
            receiver.ask()
        assert sender.acknowledged <= len(got) <= receiver.received <= sender.written
        assert receiver.received - len(got) <= WINDOW + PIECE
        assert sum(len(piece.data) for piece in sender.pieces) == sender.written - sender.acknowledged
        assert not receiver.gone_until
        if receiver.has_ended and not receiver.pieces:
            break
    assert (got == expected, receiver.has_ended, cuts > 0) == (True, True, True)


def test_an_end_after_a_gap_is_no_end():
    receiver = Receiver()
    receiver.handle(Kind.DATA, Piece("stdin", 5, b"later"))
    receiver.handle(Kind.END, Piece("stdin", 10, b""))
    assert (receiver.take(), receiver.has_ended) == (None, False)


def test_a_sender_that_ignores_its_credit_is_refused(small_window):
    receiver = Receiver()
    with pytest.raises(Refused, match="credit"):
        for number in range(2 * WINDOW // PIECE + 1):
            receiver.handle(Kind.DATA, Piece("stdin", number * PIECE, bytes(PIECE)))


def test_a_reader_that_wants_what_was_acknowledged_hears_that_it_is_gone():
    sender, second = Sender(), Receiver()
    sender.write("stdout", b"abcdef")
    sender.handle(Kind.ACK, 4)
    sender.handle(Kind.WANT, 0)
    second.handle(*read_frame(sender.next_frame()))
    assert second.gone_until == 4


@pytest.mark.parametrize("frame", [b"", b"\1\0", b"\1\x09" + bytes(8), b"\1\0" + b"\xff" * 8])
def test_a_malformed_frame_is_refused(frame):
    with pytest.raises(Refused, match="malformed"):
        read_frame(frame)


def test_stored_pieces_come_back_and_a_cut_one_is_named():
    pieces = [Piece("stdout", 0, b"ab"), Piece("stderr", 2, b"c")]
    assert list(unpack(pack(pieces))) == pieces
    with pytest.raises(Refused, match="damaged"):
        list(unpack(pack(pieces)[:-1]))


def test_events_never_split_a_character():
    pieces = [Piece("stdout", 0, "aé".encode()[:2])]
    assert as_events(pieces, are_last=False) == ([{"stream": "stdout", "text": "a"}], 1)
    assert as_events(pieces, are_last=True) == ([{"stream": "stdout", "base64": "YcM="}], 0)
