"""Reading history, and erasing what is sensitive from it."""

import hashlib
from typing import Annotated, Any

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from cheetah_core import FINAL, CommandId, Refused, Status, Tag, decode

from . import _records
from ._access import Caller
from ._node import Node
from ._store.blobs import held_by, let_go
from ._store.database import one, rows
from ._store.tables import Row, blob_holders, commands, progress, tags

_LISTED_PARAMS_BYTES = 4096
_BLOB_GRACE_MS = 300_000

c = commands.c
_Time = Annotated[int, Field(ge=0, lt=2**53, description="Milliseconds since 1970.")]


class HistoryQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: Tag | None = None
    action: Tag | None = None
    status: Status | None = None
    caller: Tag | None = None
    tag: Tag | None = None
    job: CommandId | None = None
    dom: bool = Field(default=False, description="Only commands that asked for the DOM.")
    since: _Time | None = None
    until: _Time | None = None
    limit: int = Field(default=50, ge=1, le=1000)
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,16}-[0-9]{1,16}$")] | None = None


async def page(node: Node, caller: Caller, query: HistoryQuery) -> dict[str, Any]:
    """Newest first. Each filter has an index in this order, so a page costs the same at any depth."""
    params = sa.case((sa.func.length(c.params) <= _LISTED_PARAMS_BYTES, c.params)).label("params")
    select = sa.select(*_records.SUMMARY_COLUMNS, params)
    order = commands
    if query.tag is not None:
        order = tags
        select = select.select_from(tags.join(commands, c.seq == tags.c.seq)).where(tags.c.tag == query.tag)
    equal = {
        "agent": query.agent,
        "action": query.action,
        "status": query.status,
        "caller": query.caller,
        "job_id": query.job,
    }
    select = select.where(*(c[name] == value for name, value in equal.items() if value is not None))
    if caller.scoped:
        select = select.where(c.caller == caller.name)
    if query.dom:
        select = select.where(c.wants_dom)
    if query.since is not None:
        select = select.where(order.c.created_at >= query.since)
    if query.until is not None:
        select = select.where(order.c.created_at < query.until)
    if query.cursor:
        last = [sa.literal(int(part), sa.BigInteger) for part in query.cursor.split("-")]
        select = select.where(sa.tuple_(order.c.created_at, order.c.seq) < sa.tuple_(*last))
    select = select.order_by(order.c.created_at.desc(), order.c.seq.desc()).limit(query.limit + 1)
    found = await node.database.select(select)
    shown = found[: query.limit]
    return {
        "commands": [
            {
                **_records.summary(row, caller),
                "params": None
                if row["params"] is None or _records.is_withheld(row, caller)
                else decode(row["params"]),
            }
            for row in shown
        ],
        "next_cursor": f"{shown[-1]['created_at']}-{shown[-1]['seq']}" if len(found) > len(shown) else None,
    }


async def note_received(
    node: Node, caller: Caller, row: Row, *, with_blobs: bool, certain: bool = True
) -> None:
    """The caller has a sensitive record. Erase it now, or soon if that is not certain or it has blobs."""
    if not row["options"].get("sensitive") or row["caller"] != caller.name:
        raise Refused("forbidden", "only a sensitive command can be erased, and only by its caller")
    if row["status"] not in FINAL:
        raise Refused("conflict", "the command has not ended")
    held = await node.blobs.list_held(("command", row["id"]))
    if row["unsettled"]:
        return  # Its real result is still to come.
    if with_blobs or (certain and all(blob["sha256"] == row["payload_blob"] for blob in held)):
        await tidy(node, row["id"])
    else:
        later = (
            commands.update().where(c.id == row["id"]).values(tidy_at=node.database.now() + _BLOB_GRACE_MS)
        )
        await node.database.write(lambda connection: connection.execute(later).rowcount)


async def tidy(node: Node, command_id: str) -> None:
    """Drop a command's progress and, if it is sensitive, all its content but the hashes."""

    def change(connection: sa.Connection) -> list[str] | None:
        row = one(connection.execute(sa.select(commands).where(c.id == command_id).with_for_update()))
        if row is None or row["erased"]:
            return None
        values: Row = {"tidy_at": None, "progress_dropped": True}
        connection.execute(progress.delete().where(progress.c.command_id == command_id))
        unheld = None
        if row["options"].get("sensitive"):
            digests = [blob["sha256"] for blob in rows(connection.execute(held_by(("command", command_id))))]
            hashes = {
                "params_sha256": hashlib.sha256(row["params"]).hexdigest(),
                "payload_sha256": hashlib.sha256(row["payload"]).hexdigest()
                if row["payload"]
                else row["payload_blob"],
                "blobs": [digest for digest in digests if digest != row["payload_blob"]],
            }
            error = row["error"] and {
                "code": row["error"]["code"],
                "message": "erased, as the command was sensitive",
            }
            values |= {
                "erased": hashes,
                "params": b"{}",
                "payload": None,
                "payload_blob": None,
                "error": error,
            }
            h = blob_holders.c
            uploads = (h.kind == "caller") & (h.holder == row["caller"]) & h.sha256.in_(digests)
            unheld = let_go(connection, ((h.kind == "command") & (h.holder == command_id)) | uploads)
        connection.execute(commands.update().where(c.id == command_id).values(values))
        return unheld

    if (unheld := await node.database.write(change)) is not None:
        await node.blobs.delete(unheld)
        await node.database.scrub()
