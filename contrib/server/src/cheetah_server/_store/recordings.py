"""The index of commands' recorded output. Its bytes are blobs, which the command holds as its ``output``."""

from collections.abc import Collection, Mapping

import sqlalchemy as sa

from .blobs import let_go
from .sql.database import one, rows
from .sql.engine import insert_new
from .sql.tables import Row, agents, blob_holders, blobs, commands, nodes, segments

c, s, h = commands.c, segments.c, blob_holders.c

_STANDING = (
    sa.select(c.id, c.action, c.traits, c.status, c.started, c.caller, c.options, c.agent_id)
    .add_columns(c.progress_dropped, c.streams, c.output_tail, agents.c.node, nodes.c.url)
    .select_from(
        commands.outerjoin(agents, agents.c.id == c.agent_id).outerjoin(nodes, nodes.c.id == agents.c.node)
    )
    .where(c.id == sa.bindparam("id"))
)
_AT = (
    sa.select(s.sha256, blobs.c.location)
    .join(blobs, blobs.c.sha256 == s.sha256)
    .where(s.command_id == sa.bindparam("id"), s.stop > sa.bindparam("at"), s.start <= sa.bindparam("at"))
    .order_by(s.stop)
    .limit(1)
)


def standing(connection: sa.Connection, command_id: str, offset: int | None = None) -> Row | None:
    """What its streams need to know of a command, with its agent's ``node`` and ``url``, and a ``segment``."""
    row = one(connection.execute(_STANDING, {"id": command_id}))
    if row and offset is not None:
        row["segment"] = one(connection.execute(_AT, {"id": command_id, "at": offset}))
    return row


def index(connection: sa.Connection, command_id: str) -> list[Row]:
    query = sa.select(s.start, s.stop, s.totals).where(s.command_id == command_id)
    return rows(connection.execute(query.order_by(s.stop)))


def last(connection: sa.Connection, command_id: str) -> Row | None:
    query = sa.select(s.stop, s.totals).where(s.command_id == command_id)
    return one(connection.execute(query.order_by(s.stop.desc()).limit(1)))


def add(
    connection: sa.Connection, command_id: str, sha256: str, start: int, stop: int, totals: Mapping[str, int]
) -> None:
    """Unless the command has meanwhile been erased or deleted."""
    is_dropped = sa.select(c.progress_dropped).where(c.id == command_id).with_for_update(read=True)
    if connection.scalar(is_dropped) in (None, True):
        drop(connection, [command_id])
    else:
        row = {"command_id": command_id, "start": start, "stop": stop, "sha256": sha256, "totals": totals}
        insert_new(connection, segments, row)


def drop(connection: sa.Connection, command_ids: Collection[str], *, erasing: str | None = None) -> None:
    connection.execute(segments.delete().where(s.command_id.in_(command_ids)))
    let_go(connection, (h.kind == "output") & h.holder.in_(command_ids), erasing=erasing)
