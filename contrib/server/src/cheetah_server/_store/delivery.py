"""A command's way to its agent and back: stored, claimed, reconciled, started and finished.

What an agent's connection writes is guarded by its `Epoch`, so a replaced connection changes nothing.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import compress

import sqlalchemy as sa

from cheetah_core.protocol import QUERIES, RENEW_LEASE, Refused

from .blobs import hold, let_go
from .sql.database import in_batches, rows
from .sql.engine import insert_new
from .sql.prepared import Prepared
from .sql.tables import Row, agents, blob_holders, commands, progress, tags
from .steps import with_content
from .transitions import QUEUED, WITH_AGENT, end, lost_its_token

c = commands.c

BLANK: Row = {column.name: None if column.nullable else False for column in c if column.name != "seq"}
UNKNOWN_CALLER = "(unknown)"  # No token can have this name.

_INSERT = Prepared(commands.insert().inline(), together=True)
_FINISH = Prepared(commands.update().where(c.id == sa.bindparam("command_id"), WITH_AGENT), together=True)
_SEND = Prepared(commands.update().where(c.id == sa.bindparam("command_id"), QUEUED))
_START = Prepared(commands.update().where(c.id == sa.bindparam("command_id"), c.status == sa.literal("sent")))
_EPOCHS = sa.select(agents.c.id, agents.c.epoch).order_by(agents.c.id).with_for_update(read=True)
_EPOCH_OF_ONE = Prepared(_EPOCHS.where(agents.c.id == sa.bindparam("id")))
_EPOCH_OF_MANY = _EPOCHS.where(agents.c.id.in_(sa.bindparam("ids", expanding=True)))

# Building a statement takes longer than running it, and these run for each command that comes from another node.
_MINE = c.agent_id == sa.bindparam("agent_of")
_NOW = sa.bindparam("now", type_=sa.BigInteger)
_SENDABLE = QUEUED & (c.deadline >= _NOW) & ~lost_its_token(_NOW)
_OLDEST = sa.select(c.seq).where(_MINE, _SENDABLE).order_by(c.seq).limit(sa.bindparam("room"))
_CLAIM = commands.update().where(_SENDABLE).returning(commands)
_CLAIM_OLDEST = _CLAIM.where(c.seq.in_(_OLDEST))
_URGENT = sa.select(c.id, c.status, c.cancel_requested).where(
    _MINE, c.unsettled, c.cancel_requested | (c.action == RENEW_LEASE)
)
_UNFINISHED = sa.select(sa.func.count()).where(_MINE, c.unsettled)


@dataclass(slots=True)
class Epoch:
    """One connection of one agent."""

    agent_id: str
    number: int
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
    """A new command. With an ``epoch``, it is stored as already sent if that is still the agent's latest."""

    row: Row
    blobs: Collection[str] = ()
    epoch: Epoch | None = None
    max_queued: int | None = None


@dataclass(slots=True)
class Ending:
    """A result: the columns that all have, any that only a few do, and a blob that is no longer to be held."""

    change: Row
    more: Row
    spent_blob: str | None = None


def _current(connection: sa.Connection, epochs: Iterable[Epoch | None]) -> set[tuple[str, int]]:
    """The live epochs. The lock keeps a new connection from reconciling until this transaction ends."""
    ids = list({epoch.agent_id for epoch in epochs if epoch})
    if len(ids) > 1:
        return {(agent_id, number) for agent_id, number in connection.execute(_EPOCH_OF_MANY, {"ids": ids})}
    return set(_EPOCH_OF_ONE.run(connection, [{"id": ids[0]}]).fetchall()) if ids else set()


def _is_current(connection: sa.Connection, epoch: Epoch) -> bool:
    return (epoch.agent_id, epoch.number) in _current(connection, [epoch])


def insert(connection: sa.Connection, arrivals: list[Arrival]) -> list[Row]:
    """Returns each row as stored."""
    current = _current(connection, (arrival.epoch for arrival in arrivals))
    queued: Counter[str] = Counter()
    stored = []
    for arrival in arrivals:
        row, epoch = arrival.row, arrival.epoch
        if epoch and (epoch.agent_id, epoch.number) in current:
            row = row | epoch.sent(row["created_at"])
        elif row["unsettled"] and arrival.max_queued:
            if row["agent_id"] not in queued:
                queued[row["agent_id"]] = connection.scalar(_UNFINISHED, {"agent_of": row["agent_id"]}) or 0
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
        if row["unsettled"] and isinstance(stored_input := row["options"].get("input"), str):
            hold(connection, ("input", row["id"]), [stored_input], row["created_at"])
        for tag in row["options"].get("tags", ()):
            source = sa.select(sa.literal(tag), c.created_at, c.seq).where(c.id == row["id"])
            connection.execute(tags.insert().from_select(["tag", "created_at", "seq"], source))
    return stored


def claim(
    connection: sa.Connection, epoch: Epoch, room: int, spare: int, now: int
) -> tuple[list[Row], list[str]] | None:
    """Mark the oldest queued commands as sent, and ``spare`` renewals more.

    Those go ahead of the queue, since a lease runs out whatever else the agent has to do.
    Returns them, and the ids to cancel; None if the connection has been replaced.
    """
    if not _is_current(connection, epoch):
        return None

    def send(change: sa.Executable, **more: object) -> list[Row]:
        sent = connection.execute(change, {**epoch.sent(now), "now": now, **more})
        return sorted(rows(sent), key=lambda row: row["seq"])

    claimed = send(_CLAIM_OLDEST, agent_of=epoch.agent_id, room=room) if room > 0 else []
    urgent = rows(connection.execute(_URGENT, {"agent_of": epoch.agent_id}))
    if renewals := [row["id"] for row in urgent if row["status"] == "queued"][:spare]:
        claimed += send(_CLAIM.where(c.id.in_(renewals)))
    return with_content(connection, claimed), [row["id"] for row in urgent if row["cancel_requested"]]


def send_chosen(connection: sa.Connection, chosen: list[tuple[Epoch, Row]], now: int) -> dict[str, Row]:
    """Mark commands as sent, those that are still queued. Returns them by id, with their content."""
    current, sent = _current(connection, (epoch for epoch, _ in chosen)), []
    for epoch, row in chosen:
        change = epoch.sent(now)
        is_current = (epoch.agent_id, epoch.number) in current
        if is_current and _SEND.run(connection, [{"command_id": row["id"], **change}]).rowcount:
            sent.append(row | change)
    return {row["id"]: row for row in with_content(connection, sent)}


def reconcile(
    connection: sa.Connection,
    epoch: Epoch,
    inventory: Mapping[str, str],
    sensitive: Collection[str],
    now: int,
) -> tuple[list[Row], list[Row], bool] | None:
    """Settle what the agent does not have, and record what only it has. ``inventory`` has actions by id.

    Returns the commands that it has, those just ended, and whether there is anything to `claim`.
    """
    if not _is_current(connection, epoch):
        return None
    query = sa.select(commands).where(c.agent_id == epoch.agent_id, WITH_AGENT).with_for_update()
    held, ended = [], []
    for row in rows(connection.execute(query)):
        this = c.id == row["id"]
        # The agent journals a start before the handler runs, unless the action is read-only.
        would_remember = row["journal_id"] == epoch.journal_id and (
            row["boot_id"] == epoch.boot_id or not row["read_only"]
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
        held += _recover(
            connection, epoch, {each: inventory[each] for each in strangers}, set(sensitive), now
        )
    news = sa.select(c.id).where(
        c.agent_id == epoch.agent_id, c.unsettled, (c.status == "queued") | c.cancel_requested
    )
    return held, ended, connection.scalar(news.limit(1)) is not None


def _recover(
    connection: sa.Connection, epoch: Epoch, actions: dict[str, str], sensitive: set[str], now: int
) -> list[Row]:
    """Record commands that the database has never heard of, as after a restore. Who sent them is not known."""
    ids = sorted(each for each in actions if actions[each] not in QUERIES)
    known = {
        each
        for batch in in_batches(ids)
        for each in connection.scalars(sa.select(c.id).where(c.id.in_(batch)))
    }
    row = {
        **BLANK,
        **epoch.sent(now),
        "agent_id": epoch.agent_id,
        "agent": connection.scalar(sa.select(agents.c.name).where(agents.c.id == epoch.agent_id)),
        "caller": UNKNOWN_CALLER,
        "unsettled": True,
        "params": b"{}",
        # With no params it must never be sent again, and no journal can prove that it did not run.
        "journal_id": None,
        "deadline": 0,
        "created_at": now,
    }
    options = {"recovered": True, "tags": ["recovered"]}
    found = [
        Arrival(
            {
                **row,
                "id": each,
                "action": actions[each],
                "options": {**options, "sensitive": each in sensitive},
            }
        )
        for each in ids
        if each not in known
    ]
    return insert(connection, found) if found else []


def start(connection: sa.Connection, starts: list[tuple[Epoch, str, int]]) -> list[None]:
    current = _current(connection, (epoch for epoch, _, _ in starts))
    changes = [
        {"command_id": command_id, "status": "running", "started": True, "started_at": now}
        for epoch, command_id, now in starts
        if (epoch.agent_id, epoch.number) in current
    ]
    if changes:
        _START.run(connection, changes)
    return [None] * len(starts)


def add_progress(connection: sa.Connection, frames: list[tuple[Epoch, list[Row]]]) -> list[None]:
    if events := [event for epoch, frame in frames if not epoch.failed for event in frame]:
        insert_new(connection, progress, events)
    return [None] * len(frames)


def finish(connection: sa.Connection, results: list[tuple[Epoch, Ending]]) -> list[bool]:
    """Store agents' results. False means that the connection was replaced, and must not acknowledge."""
    current = _current(connection, (epoch for epoch, _ in results))
    accepted = [(each.agent_id, each.number) in current and not each.failed for each, _ in results]
    live: dict[str, Ending] = {}
    for _, ending in compress(results, accepted):
        live.setdefault(ending.change["command_id"], ending)  # A command's first result is its only one.
    for command_id, ending in live.items():
        if ending.more:
            connection.execute(commands.update().where(c.id == command_id, WITH_AGENT).values(ending.more))
        if ending.spent_blob:
            h = blob_holders.c
            spent = (h.kind == "command") & (h.holder == command_id) & (h.sha256 == ending.spent_blob)
            let_go(connection, spent, erasing=command_id)
    if live:
        _FINISH.run(connection, [ending.change for ending in live.values()])
    return accepted
