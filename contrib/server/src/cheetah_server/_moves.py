"""Every change of a command's status, as SQL.

Each is guarded by the status that it starts from, so nodes that race agree on one winner. What an
agent's connection writes is also guarded by its epoch, so a replaced connection changes nothing.
Once a command is ``sent``, only the agent's word or `reconcile` can say that it never ran.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from cheetah_core import Refused, sources

from ._store.blobs import hold
from ._store.database import rows
from ._store.engine import insert_new
from ._store.prepared import Prepared
from ._store.tables import Row, agents, commands, progress, tags

c = commands.c


def _status_in(*statuses: str) -> sa.ColumnElement[bool]:
    return c.unsettled & sa.or_(*(c.status == status for status in statuses))


UNSENT = _status_in("pending_approval", "queued")
QUEUED = _status_in("queued")
WITH_AGENT = _status_in("sent", "running", "unknown")

_ENDED = (c.id, c.status, c.job_id, c.created_at, c.finished_at)
_INSERT = Prepared(commands.insert().inline())
_FINISH = Prepared(commands.update().where(c.id == sa.bindparam("command_id"), WITH_AGENT))
_START = commands.update().where(c.id == sa.bindparam("command_id"), c.status == "sent")
_EPOCHS = sa.select(agents.c.id, agents.c.epoch).order_by(agents.c.id).with_for_update(read=True)
_EPOCH_OF_ONE = Prepared(_EPOCHS.where(agents.c.id == sa.bindparam("id")))
_EPOCH_OF_MANY = _EPOCHS.where(agents.c.id.in_(sa.bindparam("ids", expanding=True)))


@dataclass(slots=True)
class Session:
    """One connection of one agent."""

    agent_id: str
    epoch: int
    journal_id: str
    boot_id: str
    failed: bool = False  # One of its writes was lost, so those behind it must not be stored either.

    def sent(self, now: int) -> Row:
        return {
            "status": "sent",
            "started": None,
            "journal_id": self.journal_id,
            "boot_id": self.boot_id,
            "sent_at": now,
        }


@dataclass(slots=True)
class Arrival:
    """A new command. With a ``session``, it is stored as already sent if that is still the agent's latest."""

    row: Row
    blobs: Collection[str] = ()
    session: Session | None = None
    max_queued: int | None = None


def _current(connection: sa.Connection, sessions: Iterable[Session | None]) -> set[tuple[str, int]]:
    """The live epochs. The lock keeps a new connection from reconciling until this transaction ends."""
    ids = list({session.agent_id for session in sessions if session})
    if len(ids) > 1:
        return {(agent_id, epoch) for agent_id, epoch in connection.execute(_EPOCH_OF_MANY, {"ids": ids})}
    return set(_EPOCH_OF_ONE.run(connection, [{"id": ids[0]}]).fetchall()) if ids else set()


def _is_current(connection: sa.Connection, session: Session) -> bool:
    return (session.agent_id, session.epoch) in _current(connection, [session])


def insert(connection: sa.Connection, arrivals: list[Arrival]) -> list[Row]:
    """Returns each row as stored."""
    current = _current(connection, (arrival.session for arrival in arrivals))
    queued: Counter[str] = Counter()
    stored = []
    for arrival in arrivals:
        row, session = arrival.row, arrival.session
        if session and (session.agent_id, session.epoch) in current:
            row = {**row, **session.sent(row["created_at"])}
        elif row["unsettled"] and arrival.max_queued:
            if row["agent_id"] not in queued:
                waiting = sa.select(sa.func.count()).where(c.agent_id == row["agent_id"], c.unsettled)
                queued[row["agent_id"]] = connection.scalar(waiting) or 0
            queued[row["agent_id"]] += 1
            if queued[row["agent_id"]] > arrival.max_queued:
                raise Refused(
                    "queue_full", f"{row['agent']} already has {arrival.max_queued:,} unfinished commands"
                )
        stored.append(row)
    _INSERT.run(connection, stored)
    for arrival, row in zip(arrivals, stored, strict=True):
        if arrival.blobs:
            hold(connection, ("command", row["id"]), arrival.blobs, row["created_at"])
        for tag in row["options"].get("tags", ()):
            source = sa.select(sa.literal(tag), c.created_at, c.seq).where(c.id == row["id"])
            connection.execute(tags.insert().from_select(["tag", "created_at", "seq"], source))
    return stored


def ending(status: str, code: str, message: str, now: int, **details: Any) -> Row:
    """The columns of a command that the server itself ends."""
    error = {"code": code, "message": message, **({"details": details} if details else {})}
    never_ran = {} if status == "unknown" else {"started": False}
    return {
        "status": status,
        "error": error,
        "unsettled": False,
        "sealed": None,
        "finished_at": now,
        **never_ran,
    }


def end(
    connection: sa.Connection,
    which: sa.ColumnElement[bool],
    status: str,
    code: str,
    message: str,
    now: int,
    *,
    for_now: bool = False,
    **details: Any,
) -> list[Row]:
    """End the commands that match. One ended ``for_now`` still takes its agent's result."""
    values = {**ending(status, code, message, now, **details), "unsettled": for_now}
    change = commands.update().where(which, _status_in(*sources(status))).values(values)
    return rows(connection.execute(change.returning(*_ENDED)))


def claim(
    connection: sa.Connection, session: Session, room: int, now: int
) -> tuple[list[Row], list[str]] | None:
    """Mark the oldest queued commands as sent. Returns them, and the ids to cancel; None if replaced."""
    if not _is_current(connection, session):
        return None
    mine = c.agent_id == session.agent_id
    oldest = sa.select(c.seq).where(mine, QUEUED, c.deadline >= now).order_by(c.seq).limit(room)
    change = commands.update().where(c.seq.in_(oldest), QUEUED).values(session.sent(now)).returning(commands)
    claimed = sorted(rows(connection.execute(change)), key=lambda row: row["seq"]) if room > 0 else []
    return claimed, list(connection.scalars(sa.select(c.id).where(mine, WITH_AGENT, c.cancel_requested)))


def reconcile(
    connection: sa.Connection, session: Session, inventory: Collection[str], now: int
) -> tuple[list[Row], list[Row], bool] | None:
    """Settle what the agent does not have.

    Returns the commands that it has, those just ended, and whether there is anything to `claim`.
    """
    if not _is_current(connection, session):
        return None
    query = sa.select(commands).where(c.agent_id == session.agent_id, WITH_AGENT).with_for_update()
    held, ended = [], []
    for row in rows(connection.execute(query)):
        this = c.id == row["id"]
        # The agent journals a start before the handler runs, unless the action is read-only.
        would_remember = row["journal_id"] == session.journal_id and (
            row["boot_id"] == session.boot_id or not row["read_only"]
        )
        if row["id"] in inventory:
            held.append(row)
        elif row["started"] or not would_remember:
            message = "the agent came back with no memory of the command, so it may have run"
            ended += end(connection, this, "unknown", "interrupted", message, now)
        elif row["cancel_requested"]:
            ended += end(
                connection,
                this,
                "cancelled",
                "cancelled",
                "it was cancelled before it reached the agent",
                now,
            )
        elif row["status"] == "unknown" or row["deadline"] < now:  # Once ended, its secrets are gone.
            ended += end(connection, this, "expired", "not_delivered", "it never reached the agent", now)
        else:
            connection.execute(
                commands.update().where(this).values(status="queued", started=False, sent_at=None)
            )
    news = sa.select(c.id).where(
        c.agent_id == session.agent_id, c.unsettled, (c.status == "queued") | c.cancel_requested
    )
    return held, ended, connection.scalar(news.limit(1)) is not None


def start(connection: sa.Connection, starts: list[tuple[Session, str, int]]) -> list[None]:
    current = _current(connection, (session for session, _, _ in starts))
    changes = [
        {"command_id": command_id, "status": "running", "started": True, "started_at": now}
        for session, command_id, now in starts
        if (session.agent_id, session.epoch) in current
    ]
    if changes:
        connection.execute(_START, changes)
    return [None] * len(starts)


def add_progress(connection: sa.Connection, frames: list[tuple[Session, list[Row]]]) -> list[None]:
    if events := [event for session, frame in frames if not session.failed for event in frame]:
        insert_new(connection, progress, events)
    return [None] * len(frames)


def finish(connection: sa.Connection, results: list[tuple[Session, Row]]) -> list[bool]:
    """Store agents' results. False means that the connection was replaced, and must not acknowledge."""
    current = _current(connection, (session for session, _ in results))
    accepted = [(session.agent_id, session.epoch) in current and not session.failed for session, _ in results]
    if changes := [change for (_, change), live in zip(results, accepted, strict=True) if live]:
        _FINISH.run(connection, changes)
    return accepted


def cancel(
    connection: sa.Connection, which: sa.ColumnElement[bool], by: str, now: int
) -> tuple[list[Row], set[str]]:
    """Returns the commands that ended here, and the ids of the agents that have yet to be told."""
    # The flag first: it locks the rows, so none can be sent or queued again in between.
    flag = commands.update().where(which, c.unsettled).values(cancel_requested=True)
    agent_ids = set(connection.scalars(flag.returning(c.agent_id)))
    return end(
        connection, which & UNSENT, "cancelled", "cancelled", f"{by} cancelled it before it was sent", now
    ), agent_ids
