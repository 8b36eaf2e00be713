"""Who administered, approved or cancelled what. History says who ran what."""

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


def page(connection: sa.Connection, *, limit: int, before: int | None) -> list[Row]:
    query = sa.select(audit).order_by(audit.c.seq.desc()).limit(limit)
    return rows(connection.execute(query if before is None else query.where(audit.c.seq < before)))
