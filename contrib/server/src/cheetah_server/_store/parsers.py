"""The parser registry's entries. Their definitions are blobs."""

import sqlalchemy as sa

from cheetah_core.protocol import Capture

from .sql.database import one, rows
from .sql.engine import insert_new
from .sql.tables import Row, parsers

p = parsers.c


def find(connection: sa.Connection, engine: str, parser_id: str, version: str) -> Row | None:
    query = sa.select(parsers).where(p.engine == engine, p.parser_id == parser_id, p.version == version)
    return one(connection.execute(query))


def add(connection: sa.Connection, row: Row) -> Row:
    """Returns the entry of that version, which may be an earlier one."""
    insert_new(connection, parsers, row)
    return find(connection, row["engine"], row["parser_id"], row["version"]) or row


def listing(connection: sa.Connection) -> list[Row]:
    return rows(connection.execute(sa.select(parsers).order_by(p.engine, p.parser_id, p.added_at)))


def digests(connection: sa.Connection, capture: Capture | None) -> dict[str, str]:
    """The registry's definitions for a command, by output key. The agent reports any that is missing."""
    return {
        request.output_key: found["sha256"]
        for request in (capture.parsers if capture else ())
        if request.definition is None
        and (found := find(connection, request.engine, request.parser_id, request.version))
    }
