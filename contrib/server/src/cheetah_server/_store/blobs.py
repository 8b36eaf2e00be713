"""Blobs by SHA-256, and who holds each. Knowing a digest gives no access: only holding does."""

import asyncio
import hashlib
import logging
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterable
from contextlib import aclosing, suppress
from typing import Literal

import sqlalchemy as sa

from cheetah_core.protocol import Blob, ConfigError, Refused, Unreachable

from . import settings
from .objects import CHUNK_BYTES, Objects
from .space import Space
from .sql.database import Database, one, rows
from .sql.engine import insert_new
from .sql.tables import Row, blob_holders, blobs, condemned

STORE_SETTING = "blob_store"
MARKER_PREFIX = "store-"

_BATCH = 200

log = logging.getLogger("cheetah.server")

# "output" is a command's recording. "upload" is a caller's stored input, and "input" a command's or a job's.
Holder = tuple[Literal["command", "caller", "job", "parser", "output", "upload", "input"], str]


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


def let_go(connection: sa.Connection, which: sa.ColumnElement[bool], *, erasing: str | None = None) -> None:
    """End the holds that match, and condemn the files that nobody holds now. `BlobStore.purge` deletes them."""
    released = set(connection.scalars(blob_holders.delete().where(which).returning(blob_holders.c.sha256)))
    unheld = ~sa.exists().where(blob_holders.c.sha256 == blobs.c.sha256)
    for digest in sorted(released):
        drop = blobs.delete().where(blobs.c.sha256 == digest, unheld).returning(blobs.c.location)
        if location := connection.scalar(drop):
            insert_new(connection, condemned, {"location": location, "command_id": erasing})


class BlobStore:
    def __init__(self, database: Database, objects: Objects, space: Space) -> None:
        self._database = database
        self._space = space
        self.objects = objects
        self.opening = asyncio.Lock()  # Large payloads are held in memory one at a time.

    async def put(self, holder: Holder, body: AsyncIterator[bytes]) -> Blob:
        """Store a stream. It is durable, and held, on return."""
        return await self.keep(holder, *await self.write(holder, body))

    async def write(self, holder: Holder, body: AsyncIterator[bytes]) -> tuple[Blob, str]:
        """The first half of `put`, which gives a location. Unless that is kept, the sweep for orphans takes it."""
        digest, size = hashlib.sha256(), 0
        name = os.urandom(16).hex()
        location = f"{name[:2]}/{name}"

        def take_in(chunk: bytes) -> None:
            self._space.require_for_blob(for_new_work=holder[0] not in ("command", "output"))
            digest.update(chunk)

        async def chunks() -> AsyncGenerator[bytes, None]:
            nonlocal size
            pending: list[bytes] = []
            flushed = 0
            async for piece in body:
                pending.append(piece)
                size += len(piece)
                if size - flushed >= CHUNK_BYTES:
                    chunk, pending, flushed = b"".join(pending), [], size
                    hashing = asyncio.get_running_loop().run_in_executor(None, take_in, chunk)
                    try:
                        yield chunk
                        await hashing
                    finally:
                        hashing.cancel()
            if pending or not size:
                await asyncio.to_thread(take_in, chunk := b"".join(pending))
                yield chunk

        async with aclosing(chunks()) as stream:
            await self.objects.put(location, stream)
        return Blob(sha256=digest.hexdigest(), size=size), location

    async def keep(
        self,
        holder: Holder,
        blob: Blob,
        location: str,
        then: Callable[[sa.Connection, Blob], object] | None = None,
    ) -> Blob:
        """The second half of `put`. ``then`` shares the transaction that holds it."""

        def register(connection: sa.Connection) -> str:
            insert_new(connection, blobs, {**blob.to_json(), "location": location})
            hold(connection, holder, [blob.sha256], self._database.now())
            known = str(connection.scalar(sa.select(blobs.c.location).where(blobs.c.sha256 == blob.sha256)))
            if then:
                then(connection, blob)
            return known

        def repair(connection: sa.Connection, damaged: str) -> bool:
            move = blobs.update().where(blobs.c.sha256 == blob.sha256, blobs.c.location == damaged)
            if moved := bool(connection.execute(move.values(location=location)).rowcount):
                insert_new(connection, condemned, {"location": damaged})
            return moved

        if (known := await self._database.write(register)) != location:
            is_sound = await self.objects.size(known) == blob.size
            if is_sound or not await self._database.write(repair, known):
                with suppress(Unreachable):  # The sweep for orphans finds it.
                    await self.objects.delete(location)
        return blob

    async def check_identity(self) -> None:
        """Refuse a store that is not the one this database has been using, since results would go astray."""

        async def nothing() -> AsyncIterator[bytes]:
            yield b""

        if (stored := await self._database.read(settings.get, STORE_SETTING)) is None:
            fresh = f"{MARKER_PREFIX}{os.urandom(8).hex()}"
            await self.objects.put(fresh, nothing())
            stored = await self._database.write(settings.get_or_create, STORE_SETTING, fresh.encode)
        marker = stored.decode()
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

    async def purge(self, *, erasing: str | None = None) -> int:
        """Delete the condemned files, or those of one erasure. Returns how many are left for the next time."""
        mine = sa.true() if erasing is None else condemned.c.command_id == erasing
        query = sa.select(condemned.c.location).where(mine).order_by(condemned.c.location).limit(_BATCH)

        def next_batch(connection: sa.Connection, after: str) -> list[Row]:
            return rows(connection.execute(query.where(condemned.c.location > after)))

        after, failures = "", []
        while batch := await self._database.read(next_batch, after):
            gone, after = [], batch[-1]["location"]
            for row in batch:
                try:
                    await self.objects.delete(row["location"])
                    gone.append(row["location"])
                except Unreachable as error:
                    failures.append(error.message)
            await self._database.write(_forget, gone)
        if failures:
            log.error(
                "%d files could not be deleted, and will be tried again: %s", len(failures), failures[0]
            )
        return len(failures)


def _forget(connection: sa.Connection, locations: list[str]) -> None:
    connection.execute(condemned.delete().where(condemned.c.location.in_(locations)))
