"""The end of a command's output. It costs the same however much came before."""

from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from cheetah_core.protocol import Refused, decode

from .. import _protocol1
from .._store import Row, progress, recordings
from .._streams.following import output_size
from .text import brief
from .visit import Visit

_TAIL_BYTES = 64 * 1024
_TAIL_EVENTS = 900
_MOST_READ_BYTES = 8 * 1024 * 1024
STREAMS = ("stdout", "stderr")


@dataclass(frozen=True)
class Output:
    runs: list[tuple[str, str]]  # stdout, stderr or event, and the text.
    cut: bool


def _piece(event: Any) -> tuple[str, str]:
    stream, data = _protocol1.printed(event)
    return (stream, data.decode(errors="replace")) if data else ("event", brief(event, 1000) + "\n")


def _tail(pieces: list[tuple[str, str]], *, cut: bool) -> Output:
    runs: list[tuple[str, str]] = []
    room = _TAIL_BYTES
    for stream, group in groupby(reversed(pieces), key=lambda piece: piece[0]):
        text = "".join(reversed([text for _, text in group]))
        if room > 0:
            runs.append((stream, text[-room:].replace("\r\n", "\n").replace("\r", "\n")))
        room -= len(text)
    return Output(runs[::-1], cut or room < 0)


async def read_output(visit: Visit, row: Row, payload: dict[str, Any]) -> Output:
    """From the recording and the progress, which have the streams in order, or else from the payload."""
    pieces, is_cut = list[tuple[str, str]](), False
    for read in (_reported, _recorded):
        with suppress(Refused):  # It is no longer kept, or never was.
            found, has_more = await read(visit, row)
            pieces, is_cut = pieces + found, is_cut or has_more
    if pieces:
        return _tail(pieces, cut=is_cut)
    kept = [(name, f"{text}\n") for name in STREAMS if (text := payload.get(name)) and isinstance(text, str)]
    return _tail(kept, cut=False)


async def _recorded(visit: Visit, row: Row) -> tuple[list[tuple[str, str]], bool]:
    newest = await visit.node.database.read(progress.newest_seqs, row["id"], 1)
    if newest and _protocol1.prints_as_progress(row):
        return [], False
    last = await visit.node.database.read(recordings.last, row["id"])
    offset = max((output_size(row) or (last["stop"] if last else 0)) - _TAIL_BYTES, 0)
    runs: list[tuple[str, bytes]] = []
    async with aclosing(visit.node.following.shown(row, visit.caller, offset, wait=False)) as batches:
        async for pieces, _ in batches:
            runs += [(piece.stream, bytes(piece.data)) for piece in pieces if piece.stream in STREAMS]
            if pieces and pieces[-1].end > offset + _MOST_READ_BYTES:  # It prints faster than this reads.
                break
    joined = [(name, b"".join(data for _, data in run)) for name, run in groupby(runs, lambda each: each[0])]
    return [(name, data[-4 * _TAIL_BYTES :].decode(errors="replace")) for name, data in joined], offset > 0


async def _reported(visit: Visit, row: Row) -> tuple[list[tuple[str, str]], bool]:
    seqs = await visit.node.database.read(progress.newest_seqs, row["id"], _TAIL_EVENTS + 1)
    # A seq is a byte offset. The events that are wanted end within reach of the newest.
    older = [
        each
        for number, (later, each) in enumerate(pairwise(seqs), start=1)
        if seqs[0] - later >= _TAIL_BYTES or number == _TAIL_EVENTS
    ]
    after, pieces = older[0] if older else -1, list[tuple[str, str]]()
    while seqs and after < seqs[0]:
        events, after, _ = await visit.node.progress.page(visit.caller, row["id"], after, 0)
        pieces += [_piece(decode(event)) for event in events]
        if not events:
            break
    return pieces, bool(older)
