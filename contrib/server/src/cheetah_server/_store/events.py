"""The log of events. Triggers write the server's own, so no change of a command, job or agent can leave one out.

The log is only ever cut from its old end. The last event to be cut stays as an empty row, the stump: a reader who
comes upon it has missed something, and SQLite cannot give a number out twice.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from . import settings
from .sql.database import rows
from .sql.engine import is_sqlite
from .sql.tables import Row, agents, events

LOG_SETTING = "events_log"
STUMP = ""

_CUT_BATCH = 500

e = events.c
_MARKS = sa.select(e.seq, e.at)
_NEWEST = _MARKS.order_by(e.seq.desc()).limit(1)
_TIME = sa.select(e.at).where(e.seq == sa.bindparam("seq"))
# An insert takes this lock before it draws a number, and keeps it until all can see how its transaction ended.
_WRITERS = sa.text(
    "SELECT virtualtransaction FROM pg_locks WHERE relation = 'events'::regclass AND mode = 'RowExclusiveLock' "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
_BETWEEN = (
    sa.select(events, agents.c.realm, agents.c.name, agents.c.labels)
    .outerjoin(agents, agents.c.id == e.agent_id)
    .where(e.seq > sa.bindparam("after"), e.seq <= sa.bindparam("last"))
)


class Mark(NamedTuple):
    """A place in the log: just after the event with this number and time."""

    seq: int
    at: int


START = Mark(0, 0)


def log_id(connection: sa.Connection) -> str:
    """It changes with each restore."""
    return settings.get_or_create(connection, LOG_SETTING, lambda: os.urandom(4)).hex()


def writers(connection: sa.Connection) -> set[str]:
    """The open transactions that may have drawn a number. On SQLite theirs are above all that can be seen."""
    return set() if is_sqlite(connection) else set(connection.scalars(_WRITERS))


def newest(connection: sa.Connection) -> tuple[Mark, set[str]]:
    """The highest event that is committed, and the transactions that may yet commit one below it."""
    found = connection.execute(_NEWEST).first()
    return Mark(*found) if found else START, writers(connection)


def unbroken_from(connection: sa.Connection, mark: Mark) -> Mark:
    """How far the log goes on from ``mark`` with no number left out."""
    if mark == START and not has(connection, 1):
        return mark
    following = events.alias()
    is_last = ~sa.exists().where(following.c.seq == e.seq + 1)
    found = connection.execute(_MARKS.where(e.seq >= mark.seq, is_last).order_by(e.seq).limit(1)).first()
    return Mark(*found) if found else mark


def has(connection: sa.Connection, seq: int, at: int | None = None) -> bool:
    stored = connection.scalar(_TIME, {"seq": seq})
    return stored is not None and at in (None, stored)


def oldest(connection: sa.Connection) -> Mark:
    """The place before the oldest event that is kept."""
    first = connection.execute(_MARKS.add_columns(e.type).order_by(e.seq).limit(1)).first()
    return Mark(first.seq, first.at) if first and first.type == STUMP else START


def between(
    connection: sa.Connection,
    after: int,
    last: int,
    *,
    caller: str | None,
    prefixes: Sequence[str],
    limit: int,
    agent: str | None = None,
    newest_first: bool = False,
) -> list[Row]:
    """Events with their agents' ``realm``, ``name`` and ``labels``, and the stump if it is among them.

    ``caller`` leaves out those about others' commands and jobs, and ``prefixes`` those of other types.
    """
    query: sa.Select[Any] = _BETWEEN
    if caller is not None:
        query = query.where(e.caller.is_(None) | (e.caller == caller))
    if agent is not None:
        query = query.where(e.agent == agent)
    if prefixes:
        wanted = (e.type.startswith(prefix, autoescape=True) for prefix in prefixes)
        query = query.where(sa.or_(e.type == STUMP, *wanted))
    query = query.order_by(e.seq.desc() if newest_first else e.seq).limit(limit)
    return rows(connection.execute(query, {"after": after, "last": last}))


def add_emitted(
    connection: sa.Connection,
    agent_id: str,
    epoch: int,
    name: str,
    origin: str,
    emitted: Mapping[int, Row],
    now: int,
) -> bool:
    """Store an agent's events, by their numbers, but for those that it has sent before.

    Returns False if ``epoch`` is not its latest connection.
    """
    a = agents.c
    mine = (a.id == agent_id) & (a.epoch == epoch)
    last = connection.execute(sa.select(a.event_origin, a.event_seq).where(mine).with_for_update()).first()
    if last is None:
        return False
    if new := sorted(seq for seq in emitted if origin != last.event_origin or seq > last.event_seq):
        connection.execute(agents.update().where(mine).values(event_origin=origin, event_seq=new[-1]))
        common = {"agent_id": agent_id, "agent": name, "at": now}
        connection.execute(events.insert(), [common | emitted[seq] for seq in new])
    return True


def cut(connection: sa.Connection, before: int) -> bool:
    """Delete one batch of the oldest events, up to the first that is not older than ``before``."""
    last = None
    for seq, at, kind in connection.execute(
        _MARKS.add_columns(e.type).order_by(e.seq).limit(_CUT_BATCH)
    ).all():
        if kind != STUMP:
            if at >= before:
                break
            last = seq
    if last is not None:
        emptied = {column.name: None for column in e if column.nullable}
        connection.execute(events.delete().where(e.seq < last))
        connection.execute(events.update().where(e.seq == last).values(type=STUMP, **emptied))
    return last is not None
