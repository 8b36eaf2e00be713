"""Callers' tokens, join strings and the dashboard's sign-ins, by the hashes of their secrets."""

import sqlalchemy as sa

from .sql.database import one, rows
from .sql.tables import Row, tokens

t = tokens.c
_BY_HASH = sa.select(tokens).where(t.hash == sa.bindparam("hash"))
_BY_ID = sa.select(tokens).where(t.id == sa.bindparam("id"))


def _live(now: int) -> sa.ColumnElement[bool]:
    return (
        t.revoked_at.is_(None)
        & (sa.func.coalesce(t.expires_at, now + 1) > now)
        & (sa.func.coalesce(t.uses_left, 1) > 0)
    )


def _named(name_or_id: str) -> sa.ColumnElement[bool]:
    return (t.id == name_or_id) | ((t.name == name_or_id) & (t.kind == "caller"))


def by_hash(connection: sa.Connection, hashed: str) -> Row | None:
    return one(connection.execute(_BY_HASH, {"hash": hashed}))


def by_id(connection: sa.Connection, token_id: str) -> Row | None:
    return one(connection.execute(_BY_ID, {"id": token_id}))


def live(connection: sa.Connection, now: int) -> list[Row]:
    """The tokens and join strings that still work, or would if they were resumed."""
    query = sa.select(tokens).where(t.kind != "session", _live(now))
    return rows(connection.execute(query.order_by(t.created_at)))


def any_for_callers(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(t.id).where(t.kind == "caller").limit(1)) is not None


def add(connection: sa.Connection, row: Row) -> None:
    connection.execute(tokens.insert(), row)


def spend(connection: sa.Connection, token_id: str) -> bool:
    """Take one use of a join string, if it has one left."""
    change = tokens.update().where(t.id == token_id, t.uses_left > 0).values(uses_left=t.uses_left - 1)
    return bool(connection.execute(change).rowcount)


def revoke(connection: sa.Connection, name_or_id: str, now: int) -> list[Row]:
    change = tokens.update().where(_named(name_or_id), _live(now)).values(revoked_at=now)
    return rows(connection.execute(change.returning(tokens)))


def revoke_join_strings(connection: sa.Connection, makers: list[Row], now: int) -> list[Row]:
    """Those that these tokens made. One of format 1 names only its maker, and goes with any token of that name."""
    admins = [row for row in makers if row["terms"].get("role") == "admin"]
    theirs = t.parent_id.in_([row["id"] for row in admins]) | (
        t.parent_id.is_(None) & t.created_by.in_([row["name"] for row in admins])
    )
    change = tokens.update().where(t.kind == "join", theirs, _live(now)).values(revoked_at=now)
    return rows(connection.execute(change.returning(tokens)))


def resume(connection: sa.Connection, name_or_id: str, now: int) -> list[Row]:
    change = tokens.update().where(_named(name_or_id), _live(now), t.suspended_at.is_not(None))
    return rows(connection.execute(change.values(suspended_at=None).returning(tokens)))


def delete(connection: sa.Connection, hashed: str) -> None:
    connection.execute(tokens.delete().where(t.hash == hashed))
