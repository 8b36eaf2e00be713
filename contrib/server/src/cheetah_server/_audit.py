"""Who administered, approved or cancelled what. History says who ran what."""

from typing import Any

import sqlalchemy as sa

from ._node import Node
from ._store.tables import Row, audit


def note(
    connection: sa.Connection, /, now: int, actor: str, event: str, subject: str, **details: Any
) -> None:
    """Call inside the transaction that makes the change, so that neither happens without the other."""
    entry = {"at": now, "actor": actor, "event": event, "subject": subject, "details": details}
    connection.execute(audit.insert(), entry)


async def page(node: Node, *, limit: int, before: int | None) -> list[Row]:
    query = sa.select(audit).order_by(audit.c.seq.desc()).limit(limit)
    return await node.database.select(query if before is None else query.where(audit.c.seq < before))
