"""Blobs by SHA-256, and who holds each. Knowing a digest gives no access: only holding does."""

import asyncio
import hashlib
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing, suppress
from typing import Literal

import sqlalchemy as sa

from cheetah_core import Blob, CheetahError, ConfigError, Refused

from .database import Database, one, rows
from .engine import insert_new
from .objects import CHUNK_BYTES, Objects
from .tables import Row, blob_holders, blobs, settings

STORE_SETTING = "blob_store"

Holder = tuple[Literal["command", "caller", "job", "parser"], str]


def held_by(holder: Holder) -> sa.Select[tuple[object, ...]]:
    held = (blob_holders.c.kind == holder[0]) & (blob_holders.c.holder == holder[1])
    return sa.select(blobs).join(blob_holders).where(held)


def hold(connection: sa.Connection, holder: Holder, digests: Iterable[str], now: int) -> None:
    mine = (blob_holders.c.kind == holder[0]) & (blob_holders.c.holder == holder[1])
    for digest in digests:
        insert_new(
            connection,
            blob_holders,
            {"kind": holder[0], "holder": holder[1], "sha256": digest, "created_at": now},
        )
        connection.execute(
            blob_holders.update().where(mine, blob_holders.c.sha256 == digest).values(created_at=now)
        )


def let_go(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[str]:
    """End the holds that match. Returns the locations to delete once the transaction has committed."""
    released = set(connection.scalars(blob_holders.delete().where(which).returning(blob_holders.c.sha256)))
    unheld = ~sa.exists().where(blob_holders.c.sha256 == blobs.c.sha256)
    return [
        location
        for digest in sorted(released)
        for location in connection.scalars(
            blobs.delete().where(blobs.c.sha256 == digest, unheld).returning(blobs.c.location)
        )
    ]


class BlobStore:
    def __init__(self, database: Database, objects: Objects) -> None:
        self._database = database
        self.objects = objects

    async def put(self, holder: Holder, body: AsyncIterator[bytes]) -> Blob:
        """Store a stream. It is durable, and held, on return."""
        digest, size = hashlib.sha256(), 0
        name = os.urandom(16).hex()
        location = f"{name[:2]}/{name}"

        async def chunks() -> AsyncGenerator[bytes, None]:
            nonlocal size
            pending: list[bytes] = []
            flushed = 0
            async for piece in body:
                pending.append(piece)
                size += len(piece)
                if size - flushed >= CHUNK_BYTES:
                    chunk, pending, flushed = b"".join(pending), [], size
                    hashing = asyncio.get_running_loop().run_in_executor(None, digest.update, chunk)
                    yield chunk
                    await hashing
            digest.update(chunk := b"".join(pending))
            yield chunk

        async with aclosing(chunks()) as stream:
            await self.objects.put(location, stream)
        blob = Blob(sha256=digest.hexdigest(), size=size)

        def register(connection: sa.Connection) -> str:
            insert_new(connection, blobs, {**blob.model_dump(), "location": location})
            hold(connection, holder, [blob.sha256], self._database.now())
            return str(connection.scalar(sa.select(blobs.c.location).where(blobs.c.sha256 == blob.sha256)))

        if await self._database.write(register) != location:
            await self.delete([location])
        return blob

    async def check_identity(self) -> None:
        """Refuse a store that is not the one this database has been using, since results would go astray."""

        async def nothing() -> AsyncIterator[bytes]:
            yield b""

        query = sa.select(settings).where(settings.c.name == STORE_SETTING)
        if not await self._database.select(query):
            marker = f"store-{os.urandom(8).hex()}"
            await self.objects.put(marker, nothing())
            await self._database.write(
                insert_new, settings, {"name": STORE_SETTING, "value": marker.encode()}
            )
        marker = (await self._database.select(query))[0]["value"].decode()
        try:
            await self.read({"location": marker})
        except Refused:
            raise ConfigError(
                "this is not the blob store that the database has been using; give every node the same --blobs, "
                f"or, if the old store is gone for good, put an empty file named {marker} in this one"
            ) from None

    async def find(self, holder: Holder, sha256: str) -> Row:
        query = held_by(holder).where(blobs.c.sha256 == sha256)
        found = await self._database.read(lambda connection: one(connection.execute(query)))
        if found is None:
            raise Refused("not_found", f"this {holder[0]} has no blob {sha256}")
        return found

    async def list_held(self, holder: Holder) -> list[Row]:
        return await self._database.read(lambda connection: rows(connection.execute(held_by(holder))))

    async def read(self, blob: Row) -> bytearray:
        data = bytearray()
        async with aclosing(self.objects.get(blob["location"])) as chunks:
            async for chunk in chunks:
                data += chunk
        return data

    async def delete(self, locations: Iterable[str]) -> None:
        for location in locations:
            with suppress(CheetahError):  # No row leads to it any more, so it only takes up space.
                await self.objects.delete(location)
