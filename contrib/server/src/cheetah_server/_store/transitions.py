"""The changes of status that the server makes on its own. `delivery` has those that an agent's connection makes.

Each is guarded by the status that it starts from, so nodes that race agree on one winner. Once a command is
``sent``, only the agent's word or reconciling can say that it never ran.
"""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from cheetah_core.protocol import sources

from .sql.database import rows
from .sql.tables import Row, agents, commands, tokens

c = commands.c


def _status_in(*statuses: str) -> sa.ColumnElement[bool]:
    return c.unsettled & sa.or_(*(c.status == status for status in statuses))


UNSENT = _status_in("pending_approval", "queued")
QUEUED = _status_in("queued")
WITH_AGENT = _status_in("sent", "running", "unknown")

_OFFLINE = (agents.c.id == c.agent_id) & agents.c.node.is_(None)
_ENDED = (c.id, c.status, c.job_id, c.created_at, c.finished_at)

# The commands that ended, and the ids of the agents that have yet to be told of a cancel.
Cancelled = tuple[list[Row], set[str]]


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


def lost_its_token(now: int | sa.BindParameter[int]) -> sa.ColumnElement[bool]:
    dead = tokens.c.revoked_at.is_not(None) | (tokens.c.expires_at <= now)
    return sa.exists().where(tokens.c.id == c.token_id, dead)


def deny_unauthorized(connection: sa.Connection, now: int) -> list[Row]:
    """End the unsent commands whose token has been revoked or has expired. Delivery passes them over meanwhile."""
    message = "central policy: its token was revoked or expired before it was sent"
    which = UNSENT & lost_its_token(now)
    return end(connection, which, "denied", "token_revoked", message, now, by="central_policy", rule="token")


def deny_out_of_scope(
    connection: sa.Connection, agent_id: str, token_ids: Collection[str], now: int
) -> list[Row]:
    message = "central policy: the agent's name or labels have taken it out of the token's scope"
    which = UNSENT & (c.agent_id == agent_id) & c.token_id.in_(token_ids)
    return end(
        connection, which, "denied", "policy_denied", message, now, by="central_policy", rule="token.on"
    )


def decide(connection: sa.Connection, command_id: str, values: Row) -> None:
    """Release or end a held command, whose row the transaction has locked."""
    connection.execute(
        commands.update().where(c.id == command_id, _status_in("pending_approval")).values(values)
    )


def expire_overdue(connection: sa.Connection, now: int) -> list[Row]:
    held, queued = (which & (c.deadline < now) for which in (c.status == "pending_approval", QUEUED))
    away = queued & sa.exists().where(_OFFLINE)
    return [
        *end(connection, held, "expired", "approval_expired", "nobody approved it in time", now),
        *end(connection, away, "expired", "agent_offline", "the agent stayed offline", now),
        *end(connection, queued, "expired", "agent_busy", "the agent had no room for it in time", now),
    ]


def give_up_on_absent(connection: sa.Connection, since: int, now: int) -> list[Row]:
    """End, for now, what is with agents that have been offline ``since`` or longer."""
    which = c.status.in_(["sent", "running"]) & sa.exists().where(_OFFLINE, agents.c.seen_at < since)
    message = "the agent is out of touch; the real outcome replaces this one when it returns"
    return end(connection, which, "unknown", "agent_lost", message, now, for_now=True)


def end_for_revoked(connection: sa.Connection, agent: Row, now: int) -> list[Row]:
    mine, message = c.agent_id == agent["id"], f"{agent['name']} was revoked"
    return [
        *end(connection, mine & UNSENT, "cancelled", "agent_revoked", message, now),
        *end(connection, mine & WITH_AGENT, "unknown", "agent_revoked", message, now),
    ]


def cancel_command(connection: sa.Connection, command_id: str, by: str, now: int) -> Cancelled:
    return _cancel(connection, c.id == command_id, by, now)


def cancel_job(
    connection: sa.Connection, job_id: str, by: str, now: int, *, running_too: bool = True
) -> Cancelled:
    which = c.job_id == job_id
    return _cancel(connection, which if running_too else which & (c.status != "running"), by, now)


def cancel_unstarted(
    connection: sa.Connection, token_ids: Collection[str] | None, now: int, *, agent_id: str | None = None
) -> set[str]:
    """Cancel what an agent has and has not begun, of these tokens or else of all that are dead.

    Returns the ids of the agents that have yet to be told.
    """
    which = lost_its_token(now) if token_ids is None else c.token_id.in_(token_ids)
    which &= (c.status == "sent") & ~c.cancel_requested
    return _cancel(connection, which if agent_id is None else which & (c.agent_id == agent_id), "", now)[1]


def _cancel(connection: sa.Connection, which: sa.ColumnElement[bool], by: str, now: int) -> Cancelled:
    # The flag first: it locks the rows, so none can be sent or queued again in between.
    flag = commands.update().where(which, c.unsettled).values(cancel_requested=True)
    agent_ids = set(connection.scalars(flag.returning(c.agent_id)))
    message = f"{by} cancelled it before it was sent"
    return end(connection, which & UNSENT, "cancelled", "cancelled", message, now), agent_ids
