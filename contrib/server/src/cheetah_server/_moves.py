"""Every change of a command's status, as SQL.

Each is guarded by the status that it starts from, so nodes that race agree on one winner. What an
agent's connection writes is also guarded by its epoch, so a replaced connection changes nothing.
Once a command is ``sent``, only the agent's word or `reconcile` can say that it never ran.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from cheetah_core.protocol import QUERIES, Refused, sources

from ._store.blobs import hold
from ._store.database import rows
from ._store.engine import insert_new
from ._store.prepared import Prepared
from ._store.steps import with_content
from ._store.tables import Row, agents, commands, progress, tags, tokens

c = commands.c


def _status_in(*statuses: str) -> sa.ColumnElement[bool]:
    return c.unsettled & sa.or_(*(c.status == status for status in statuses))


UNSENT = _status_in("pending_approval", "queued")
QUEUED = _status_in("queued")
WITH_AGENT = _status_in("sent", "running", "unknown")

BLANK: Row = {column.name: None if column.nullable else False for column in c if column.name != "seq"}
RENEWAL = (
    "renew_lease"  # It goes ahead of the queue, since a lease runs out whatever else the agent has to do.
)
UNKNOWN_CALLER = "(unknown)"  # No token can have this name.

_IDS_PER_QUERY = 500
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


def _lost_its_token(now: int) -> sa.ColumnElement[bool]:
    dead = tokens.c.revoked_at.is_not(None) | (tokens.c.expires_at <= now)
    return sa.exists().where(tokens.c.id == c.token_id, dead)


def deny_unauthorized(connection: sa.Connection, now: int) -> list[Row]:
    """End the unsent commands whose token has been revoked or has expired. `claim` passes them over meanwhile."""
    message = "central policy: its token was revoked or expired before it was sent"
    which = UNSENT & _lost_its_token(now)
    return end(connection, which, "denied", "token_revoked", message, now, by="central_policy", rule="token")


def claim(
    connection: sa.Connection, session: Session, room: int, spare: int, now: int
) -> tuple[list[Row], list[str]] | None:
    """Mark the oldest queued commands as sent, and ``spare`` renewals more.

    Returns them, and the ids to cancel; None if the connection has been replaced.
    """
    if not _is_current(connection, session):
        return None
    mine = c.agent_id == session.agent_id
    sendable = QUEUED & (c.deadline >= now) & ~_lost_its_token(now)

    def send(which: sa.ColumnElement[bool]) -> list[Row]:
        change = commands.update().where(which, sendable).values(session.sent(now)).returning(commands)
        return sorted(rows(connection.execute(change)), key=lambda row: row["seq"])

    oldest = sa.select(c.seq).where(mine, sendable).order_by(c.seq).limit(room)
    claimed = send(c.seq.in_(oldest)) if room > 0 else []
    news = sa.select(c.id, c.status).where(mine, c.unsettled, c.cancel_requested | (c.action == RENEWAL))
    urgent = rows(connection.execute(news.add_columns(c.cancel_requested)))
    if renewals := [row["id"] for row in urgent if row["status"] == "queued"][:spare]:
        claimed += send(c.id.in_(renewals))
    return with_content(connection, claimed), [row["id"] for row in urgent if row["cancel_requested"]]


def reconcile(
    connection: sa.Connection, session: Session, inventory: Mapping[str, str], now: int
) -> tuple[list[Row], list[Row], bool] | None:
    """Settle what the agent does not have, and record what only it has. ``inventory`` has actions by id.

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
    if strangers := inventory.keys() - {row["id"] for row in held}:
        held += _recover(connection, session, {each: inventory[each] for each in strangers}, now)
    news = sa.select(c.id).where(
        c.agent_id == session.agent_id, c.unsettled, (c.status == "queued") | c.cancel_requested
    )
    return held, ended, connection.scalar(news.limit(1)) is not None


def _recover(connection: sa.Connection, session: Session, actions: dict[str, str], now: int) -> list[Row]:
    """Record commands that the database has never heard of, as after a restore. Who sent them is not known."""
    ids = sorted(each for each in actions if actions[each] not in QUERIES)
    known = {
        command_id
        for at in range(0, len(ids), _IDS_PER_QUERY)
        for command_id in connection.scalars(sa.select(c.id).where(c.id.in_(ids[at : at + _IDS_PER_QUERY])))
    }
    row = {
        **BLANK,
        **session.sent(now),
        "agent_id": session.agent_id,
        "agent": connection.scalar(sa.select(agents.c.name).where(agents.c.id == session.agent_id)),
        "caller": UNKNOWN_CALLER,
        "unsettled": True,
        "params": b"{}",
        "options": {"recovered": True, "tags": ["recovered"]},
        # With no params it must never be sent again, and no journal can prove that it did not run.
        "journal_id": None,
        "deadline": 0,
        "created_at": now,
    }
    found = [Arrival({**row, "id": each, "action": actions[each]}) for each in ids if each not in known]
    return insert(connection, found) if found else []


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


def finish(connection: sa.Connection, results: list[tuple[Session, Row, Row]]) -> list[bool]:
    """Store agents' results: the columns that all have, and any that only a few do.

    False means that the connection was replaced, and must not acknowledge.
    """
    current = _current(connection, (session for session, _, _ in results))
    accepted = [(each.agent_id, each.epoch) in current and not each.failed for each, _, _ in results]
    live = [result for result, is_live in zip(results, accepted, strict=True) if is_live]
    for _, change, more in live:
        if more:
            connection.execute(commands.update().where(c.id == change["command_id"], WITH_AGENT).values(more))
    if live:
        _FINISH.run(connection, [change for _, change, _ in live])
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
