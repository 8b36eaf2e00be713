"""The parser registry. A definition is opaque JSON, and a version never changes once added."""

from collections.abc import AsyncIterator
from typing import Any

import sqlalchemy as sa

from cheetah_core.protocol import MAX_DEFINITION_BYTES, MAX_DEPTH, Capture, Model, ParserName, Refused, encode

from . import _audit
from ._access import Caller
from ._node import Node
from ._store.blobs import hold
from ._store.database import one
from ._store.engine import insert_new
from ._store.tables import Row, parsers


class NewParser(Model):
    engine: ParserName
    parser_id: ParserName
    version: ParserName
    definition: dict[str, Any]


def _named(engine: str, parser_id: str, version: str) -> sa.Select[Any]:
    p = parsers.c
    return sa.select(parsers).where(p.engine == engine, p.parser_id == parser_id, p.version == version)


async def add(node: Node, caller: Caller, parser: NewParser) -> Row:
    """Adding the same definition again changes nothing."""
    caller.require("operator", "adding a parser", unscoped=True)
    body = encode(parser.definition, max_depth=MAX_DEPTH)
    if len(body) > MAX_DEFINITION_BYTES:
        raise Refused(
            "too_large", f"the definition is {len(body):,} bytes; the limit is {MAX_DEFINITION_BYTES:,}"
        )

    async def chunks() -> AsyncIterator[bytes]:
        yield body

    blob = await node.blobs.put(("caller", caller.name), chunks())
    name, now = f"{parser.engine} {parser.parser_id} {parser.version}", node.database.now()
    row = {
        **parser.model_dump(exclude={"definition"}),
        "sha256": blob.sha256,
        "added_by": caller.name,
        "added_at": now,
    }

    def store(connection: sa.Connection) -> Row:
        insert_new(connection, parsers, row)
        stored = one(connection.execute(_named(parser.engine, parser.parser_id, parser.version))) or {}
        if stored["sha256"] != blob.sha256:
            raise Refused("conflict", f"{name} exists with another definition; give this one a new version")
        if stored == row:
            hold(connection, ("parser", name), [blob.sha256], now)
            _audit.note(connection, now, caller.name, "parser.add", name, sha256=blob.sha256)
        return stored

    return await node.database.write(store)


async def listing(node: Node) -> list[Row]:
    return await node.database.select(
        sa.select(parsers).order_by(parsers.c.engine, parsers.c.parser_id, parsers.c.added_at)
    )


async def definition(node: Node, engine: str, parser_id: str, version: str) -> bytes:
    name = f"{engine} {parser_id} {version}"
    for found in await node.database.select(_named(engine, parser_id, version)):
        return bytes(await node.blobs.read(await node.blobs.find(("parser", name), found["sha256"])))
    raise Refused("not_found", f"the registry has no parser {name}")


def digests(connection: sa.Connection, capture: Capture | None) -> dict[str, str]:
    """The registry's definitions for a command, by output key. The agent reports any that is missing."""
    return {
        request.output_key: found["sha256"]
        for request in (capture.parsers if capture else ())
        if request.definition is None
        and (found := one(connection.execute(_named(request.engine, request.parser_id, request.version))))
    }
