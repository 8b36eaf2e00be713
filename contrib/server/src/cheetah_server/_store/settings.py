"""Single values that all nodes share, such as keys."""

import os
from collections.abc import Callable

import sqlalchemy as sa

from .sql.engine import insert_new
from .sql.tables import settings

ACCESS_VERSION = "access_version"


def get(connection: sa.Connection, name: str) -> bytes | None:
    value = connection.scalar(sa.select(settings.c.value).where(settings.c.name == name))
    return None if value is None else bytes(value)


def get_or_create(connection: sa.Connection, name: str, create: Callable[[], bytes]) -> bytes:
    """If there is no such value, the first node to ask makes it."""
    if get(connection, name) is None:
        insert_new(connection, settings, {"name": name, "value": create()})
    return get(connection, name) or b""


def note_access_change(connection: sa.Connection) -> None:
    """Have every node look again at the connections that it holds open."""
    connection.execute(settings.update().where(settings.c.name == ACCESS_VERSION).values(value=os.urandom(8)))
