"""The end of a command's output. It costs the same however much came before."""

import base64
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any

from cheetah_core.protocol import Refused, decode

from .._store import Row, progress
from .preview import as_dict
from .text import brief
from .visit import Visit

_TAIL_BYTES = 64 * 1024
_TAIL_EVENTS = 900
STREAMS = ("stdout", "stderr")


@dataclass(frozen=True)
class Output:
    runs: list[tuple[str, str]]  # stdout, stderr or event, and the text.
    cut: bool


def _piece(event: Any) -> tuple[str, str]:
    fields = as_dict(event)
    if (stream := fields.get("stream")) in STREAMS:
        if isinstance(text := fields.get("text"), str):
            return stream, text
        with suppress(KeyError, TypeError, ValueError):
            return stream, base64.b64decode(fields["base64"]).decode(errors="replace")
    return "event", brief(event, 1000) + "\n"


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
    """From the progress, which has the streams in order, or from the payload once that is dropped."""
    seqs = await visit.node.database.read(progress.newest_seqs, row["id"], _TAIL_EVENTS + 1)
    # A seq is a byte offset. The events that are wanted end within reach of the newest.
    older = [
        each
        for number, (later, each) in enumerate(pairwise(seqs), start=1)
        if seqs[0] - later >= _TAIL_BYTES or number == _TAIL_EVENTS
    ]
    after, pieces = older[0] if older else -1, list[tuple[str, str]]()
    try:
        while seqs and after < seqs[0]:
            events, after, _ = await visit.node.commands.next_progress(visit.caller, row["id"], after, 0)
            pieces += [_piece(decode(event)) for event in events]
            if not events:
                break
    except Refused as refusal:
        if refusal.code != "progress_dropped":
            raise
    if pieces:
        return _tail(pieces, cut=bool(older))
    kept = [(name, f"{text}\n") for name in STREAMS if (text := payload.get(name)) and isinstance(text, str)]
    return _tail(kept, cut=False)
