"""Who administered, approved or cancelled what. History says who ran what."""

import re
from functools import partial
from typing import Any

import sqlalchemy as sa

from .sql.database import rows
from .sql.tables import Row, audit


def note(
    connection: sa.Connection, /, now: int, actor: str, event: str, subject: str, **details: Any
) -> None:
    """Call inside the transaction that makes the change, so that neither happens without the other."""
    entry = {"at": now, "actor": actor, "event": event, "subject": subject, "details": details}
    connection.execute(audit.insert(), entry)


def page(
    connection: sa.Connection,
    *,
    limit: int,
    before: int | None,
    actor: str | None = None,
    event: str | None = None,
    subject: str | None = None,
    since: int | None = None,
    until: int | None = None,
) -> list[Row]:
    """Newest first. In ``event``, a ``*`` stands for any text."""
    a = audit.c
    like = event and re.sub(r"[%_/]", r"/\g<0>", event).replace("*", "%")
    tests = (
        (before, a.seq.__lt__),
        (actor, a.actor.__eq__),
        (like, partial(a.event.like, escape="/")),
        (subject, a.subject.__eq__),
        (since, a.at.__ge__),
        (until, a.at.__lt__),
    )
    query = sa.select(audit).where(*(test(value) for value, test in tests if value is not None))
    return rows(connection.execute(query.order_by(a.seq.desc()).limit(limit)))
