"""The parser registry. A definition is opaque JSON, and a version never changes once added."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from cheetah_core.protocol import MAX_DEFINITION_BYTES, MAX_DEPTH, Model, ParserName, Refused, encode

from .._access.caller import Caller
from .._store import Connection, Database, Row, audit, parsers
from .._store.blobs import BlobStore, hold


class NewParser(Model):
    engine: ParserName = Field(description="Such as `imprint`.")
    parser_id: ParserName = Field(description="The definition's name.")
    version: ParserName = Field(description="The definition's version.")
    definition: dict[str, Any] = Field(description="In the engine's own format.")


@dataclass(frozen=True)
class Parsers:
    database: Database
    blobs: BlobStore

    async def add(self, caller: Caller, parser: NewParser) -> Row:
        """Adding the same definition again changes nothing."""
        caller.require("operator", "adding a parser", unscoped=True)
        body = encode(parser.definition, max_depth=MAX_DEPTH)
        if len(body) > MAX_DEFINITION_BYTES:
            raise Refused(
                "too_large", f"the definition is {len(body):,} bytes; the limit is {MAX_DEFINITION_BYTES:,}"
            )

        async def chunks() -> AsyncIterator[bytes]:
            yield body

        blob = await self.blobs.put(("caller", caller.name), chunks())
        name, now = f"{parser.engine} {parser.parser_id} {parser.version}", self.database.now()
        row = {
            **parser.model_dump(exclude={"definition"}),
            "sha256": blob.sha256,
            "added_by": caller.name,
            "added_at": now,
        }

        def store(connection: Connection) -> Row:
            stored = parsers.add(connection, row)
            if stored["sha256"] != blob.sha256:
                raise Refused(
                    "conflict", f"{name} exists with another definition; give this one a new version"
                )
            if stored == row:
                hold(connection, ("parser", name), [blob.sha256], now)
                audit.note(connection, now, caller.name, "parser.add", name, sha256=blob.sha256)
            return stored

        return await self.database.write(store)

    async def listing(self) -> list[Row]:
        return await self.database.read(parsers.listing)

    async def definition(self, engine: str, parser_id: str, version: str) -> bytes:
        name = f"{engine} {parser_id} {version}"
        if found := await self.database.read(parsers.find, engine, parser_id, version):
            return bytes(await self.blobs.read(await self.blobs.find(("parser", name), found["sha256"])))
        raise Refused("not_found", f"the registry has no parser {name}")
