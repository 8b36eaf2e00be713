"""Stretches of a command's progress, from either end. An event's ``seq`` is its byte offset."""

import sqlalchemy as sa

from .sql.tables import progress

_MOST_EVENTS = 900

p = progress.c


def stretch(
    connection: sa.Connection, command_id: str, start: int, stop: int, most_bytes: int, *, from_end: bool
) -> tuple[list[tuple[int, bytes]], bool]:
    """Events from ``start`` to before ``stop``, in order, and whether others between those were left out."""
    mine = p.command_id == command_id
    query = sa.select(p.seq).where(mine, p.seq >= start, p.seq < stop).limit(_MOST_EVENTS + 1)
    seqs = list(connection.scalars(query.order_by(p.seq.desc() if from_end else p.seq)))
    if not (kept := [seq for seq in seqs[:_MOST_EVENTS] if abs(seq - seqs[0]) < most_bytes]):
        return [], False
    events = sa.select(p.seq, p.event).where(mine, p.seq.between(min(kept), max(kept))).order_by(p.seq)
    return [(seq, event) for seq, event in connection.execute(events)], len(kept) < len(seqs)
