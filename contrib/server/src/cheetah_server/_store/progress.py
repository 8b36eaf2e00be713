"""Commands' progress events. An event's ``seq`` is a byte offset, so sizes are known without reading any."""

import sqlalchemy as sa

from .sql.tables import commands, progress

# What one transaction may delete. SQLite overwrites it in its log first, which takes as much room again.
BATCH_BYTES = 1024 * 1024

_PAGE_BYTES = 512 * 1024
_PAGE_EVENTS = 1000

p = progress.c
_NEXT = (p.command_id == sa.bindparam("id")) & (p.seq > sa.bindparam("after"))
_SEQS = sa.select(p.seq).where(_NEXT).order_by(p.seq).limit(_PAGE_EVENTS)
_EVENTS = sa.select(p.event).where(_NEXT, p.seq <= sa.bindparam("last")).order_by(p.seq)


def page(connection: sa.Connection, command_id: str, after: int) -> tuple[list[bytes], int, bool]:
    """The events after a cursor, the new cursor, and whether they are the newest."""
    key = {"id": command_id, "after": after}
    seqs = list(connection.scalars(_SEQS, key))
    if not seqs:
        return [], after, True
    fitting = [seq for seq in seqs if seq - seqs[0] < _PAGE_BYTES]
    events = list(connection.scalars(_EVENTS, {**key, "last": fitting[-1]}))
    return events, fitting[-1], len(fitting) == len(seqs) < _PAGE_EVENTS


def drop_some(connection: sa.Connection, command_id: str) -> bool:
    """Delete one batch of a command's progress. Returns whether more is left."""
    mine, c = p.command_id == command_id, commands.c
    first = sa.select(sa.func.min(p.seq)).where(mine)
    connection.execute(
        commands.update().where(c.id == command_id, ~c.progress_dropped).values(progress_dropped=True)
    )
    connection.execute(progress.delete().where(mine, p.seq < (connection.scalar(first) or 0) + BATCH_BYTES))
    return connection.scalar(first) is not None
