"""Enrolled agents, where each is connected, and what they say of themselves."""

from typing import Any

import sqlalchemy as sa

from .sql.database import one, rows
from .sql.engine import insert_new
from .sql.tables import Row, agents, commands, descriptions, former_names

a = agents.c

SUMMARY = [column for column in a if column.name not in ("hash", "targets")]
_LISTED = (
    *(a.id, a.name, a.labels, a.facts, a.node, a.description),
    *(a.enrolled_at, a.seen_at, a.restored_at, a.rotation_due, a.rotated_at),
)

# Each connection runs these, and building a statement takes longer than running it.
_BY_HASH = sa.select(*SUMMARY).where(a.hash == sa.bindparam("hash"))
_BY_ID = sa.select(*SUMMARY).where(a.id == sa.bindparam("agent_id"))
_BY_ID_LOCKED = _BY_ID.with_for_update()
_UPDATE = agents.update().where(a.id == sa.bindparam("agent_id"))
_UPDATE_IN_EPOCH = _UPDATE.where(a.epoch == sa.bindparam("last_epoch"))


def _enrolled(realm: str) -> sa.ColumnElement[bool]:
    return (a.realm == realm) & a.revoked_at.is_(None)


def _select(*, with_targets: bool = False) -> sa.Select[Any]:
    return sa.select(*SUMMARY, *([a.targets] if with_targets else []))


def by_hash(connection: sa.Connection, hashed: str) -> Row | None:
    return one(connection.execute(_BY_HASH, {"hash": hashed}))


def by_name(
    connection: sa.Connection, realm: str, name: str, *, with_targets: bool = False, lock: bool = False
) -> Row | None:
    query = _select(with_targets=with_targets).where(_enrolled(realm), a.name == name)
    return one(connection.execute(query.with_for_update() if lock else query))


def by_id(connection: sa.Connection, agent_id: str, *, lock: bool = False) -> Row | None:
    return one(connection.execute(_BY_ID_LOCKED if lock else _BY_ID, {"agent_id": agent_id}))


def last_named(connection: sa.Connection, realm: str, name: str) -> Row | None:
    """The agent that has a name, or else the one that was last revoked with it."""
    query = _select().where(a.realm == realm, a.name == name)
    return one(connection.execute(query.order_by(a.revoked_at.desc().nulls_first()).limit(1)))


def enrolled(connection: sa.Connection, realm: str, *, with_targets: bool) -> list[Row]:
    """Only what selectors, policy and listings use, since a fleet may be large."""
    query = sa.select(*_LISTED, *([a.targets] if with_targets else []))
    return rows(connection.execute(query.where(_enrolled(realm))))


def on_node(connection: sa.Connection, node_id: str) -> list[Row]:
    """What an operator can change of each."""
    query = sa.select(a.id, a.name, a.labels, a.restored_at, a.rotation_due, a.rotated_at)
    return rows(connection.execute(query.where(a.node == node_id)))


def add(connection: sa.Connection, row: Row) -> None:
    connection.execute(agents.insert(), row)


def update(connection: sa.Connection, agent_id: str, values: Row) -> None:
    connection.execute(_UPDATE, {"agent_id": agent_id, **values})


def rename(connection: sa.Connection, agent: Row, name: str) -> None:
    update(connection, agent["id"], {"name": name})
    insert_new(connection, former_names, {"name": agent["name"], "agent_id": agent["id"]})
    unsettled = (commands.c.agent_id == agent["id"]) & commands.c.unsettled
    connection.execute(commands.update().where(unsettled).values(agent=name))


def end_rotation(connection: sa.Connection, agent_id: str, epoch: int, values: Row) -> bool:
    """False unless a rotation is due, and ``epoch`` is the agent's latest connection."""
    change = agents.update().where(a.id == agent_id, a.epoch == epoch, a.rotation_due)
    return bool(connection.execute(change.values(rotation_due=None, **values)).rowcount)


def set_targets(connection: sa.Connection, agent_id: str, epoch: int, targets: Row) -> None:
    connection.execute(_UPDATE_IN_EPOCH, {"agent_id": agent_id, "last_epoch": epoch, "targets": targets})


def mark_offline(connection: sa.Connection, leavers: list[tuple[str, int, int]]) -> list[None]:
    """Each is an agent's id, the epoch that has ended, and when."""
    changes = [
        {"agent_id": agent_id, "last_epoch": epoch, "node": None, "seen_at": now}
        for agent_id, epoch, now in leavers
    ]
    connection.execute(_UPDATE_IN_EPOCH, changes)
    return [None] * len(leavers)


def delete(connection: sa.Connection, hashed: str) -> None:
    connection.execute(agents.delete().where(a.hash == hashed))


def description(connection: sa.Connection, digest: str | None) -> Row | None:
    body: Row | None = connection.scalar(
        sa.select(descriptions.c.body).where(descriptions.c.digest == digest)
    )
    return body


def descriptions_in_use(connection: sa.Connection, realm: str) -> list[str]:
    return list(
        connection.scalars(
            sa.select(a.description).distinct().where(_enrolled(realm), a.description.is_not(None))
        )
    )


def add_description(connection: sa.Connection, digest: str, body: Row) -> None:
    insert_new(connection, descriptions, {"digest": digest, "body": body})
