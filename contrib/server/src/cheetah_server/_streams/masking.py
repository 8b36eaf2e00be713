"""Output as others than its caller see it. A secret may be cut anywhere, so its stream is read across pieces."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from cheetah_core.protocol import blot_urls
from cheetah_core.protocol.streams import DATA, Piece

from .ends import Batch

_LONGEST_URL = 8192
LOOK_BEHIND_BYTES = 2 * _LONGEST_URL

_SUSPECT = re.compile(rb"://|=")


def _unfinished(text: bytes) -> int:
    """How many bytes at the end may yet turn out to hold a secret."""
    word = b"" if text[-1:].isspace() else b"".join(text[-_LONGEST_URL:].rsplit(None, 1)[-1:])
    return len(word) if _SUSPECT.search(word) else 0


async def masked(
    batches: AsyncGenerator[Batch, None], offset: int, *, with_data: bool
) -> AsyncGenerator[Batch, None]:
    """What comes from ``offset`` on. Every byte keeps its place."""
    held: list[Piece] = []
    before: dict[str, bytes] = {}  # The end of what each stream has had shown.
    async with aclosing(batches):
        async for batch in batches:
            held += batch.pieces
            texts, blotted, places, limits = {}, {}, {}, {}
            for name in {piece.stream for piece in held}:
                places[name] = len(before.get(name, b""))
                text = texts[name] = before.get(name, b"") + b"".join(
                    p.data for p in held if p.stream == name
                )
                blotted[name] = blot_urls(text) if name != DATA else text if with_data else b"*" * len(text)
                limits[name] = len(text) - (0 if batch.is_last or name == DATA else _unfinished(text))
            shown = []
            for number, piece in enumerate(held):
                start = places[piece.stream]
                stop = places[piece.stream] = max(min(start + len(piece.data), limits[piece.stream]), start)
                shown.append(piece._replace(data=blotted[piece.stream][start:stop]))
                if stop - start < len(piece.data):
                    held = [piece.since(shown[-1].end), *held[number + 1 :]]
                    break
            else:
                held = []
            before |= {name: texts[name][max(at - _LONGEST_URL, 0) : at] for name, at in places.items()}
            shown = [piece.since(offset) for piece in shown if piece.data and piece.end > offset]
            if shown or batch.is_last:
                yield Batch(shown, batch.is_last)
