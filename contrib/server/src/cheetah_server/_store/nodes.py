"""The running servers, and how they hear from each other."""

from collections.abc import AsyncIterator, Sequence

import sqlalchemy as sa

from cheetah_core.protocol import Unreachable

from .sql.database import Database
from .sql.engine import is_sqlite
from .sql.tables import Row, agents, nodes

_CHANNEL = "cheetah"


def register(connection: sa.Connection, node: Row, now: int) -> None:
    if is_sqlite(connection):  # One process at a time serves a realm from a file, so any other is dead.
        _remove(connection, nodes.c.realm == node["realm"])
    connection.execute(nodes.insert(), {**node, "seen_at": now})


def show_alive(connection: sa.Connection, node: Row, now: int) -> bool:
    """Returns False if another node had given this one up for dead."""
    if connection.execute(nodes.update().where(nodes.c.id == node["id"]).values(seen_at=now)).rowcount:
        return True
    connection.execute(nodes.insert(), {**node, "seen_at": now})
    return False


def unregister(connection: sa.Connection, node_id: str, now: int) -> None:
    connection.execute(nodes.update().where(nodes.c.id == node_id).values(seen_at=now))
    _remove(connection, nodes.c.id == node_id)


def remove_silent(connection: sa.Connection, since: int) -> None:
    _remove(connection, nodes.c.seen_at < since)


def _remove(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    """Their agents go offline with them, and were last seen when their node was."""
    a = agents.c
    for node_id, alive_at in connection.execute(
        nodes.delete().where(which).returning(nodes.c.id, nodes.c.seen_at)
    ).all():
        seen_at = sa.case((a.seen_at > alive_at, a.seen_at), else_=sa.literal(alive_at, sa.BigInteger))
        connection.execute(
            agents.update().where(a.node == node_id).values(node=None, seen_at=seen_at, epoch=a.epoch + 1)
        )


def has_several(connection: sa.Connection) -> bool:
    """Whether there are others to notify. Those that share a SQLite file share no agents."""
    count = sa.select(sa.func.count()).select_from(nodes)
    return not is_sqlite(connection) and connection.scalars(count).one() > 1


def notify(connection: sa.Connection, notices: Sequence[str]) -> None:
    """Each must stay under 8,000 bytes."""
    for notice in notices:
        connection.execute(sa.select(sa.func.pg_notify(_CHANNEL, notice)))
    connection.commit()


async def notices(database: Database) -> AsyncIterator[str]:
    """All that any node sends from now on, until `Unreachable`."""
    import psycopg

    from .sql.postgres import connect

    try:
        async with await connect(database.engine) as listener:
            await listener.execute(f"LISTEN {_CHANNEL}")
            async for notice in listener.notifies():
                yield notice.payload
    except psycopg.Error as error:
        raise Unreachable(str(error).partition("\n")[0]) from error
