"""Where blobs' bytes live: a folder, or an S3-compatible bucket."""

import asyncio
import itertools
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO, Protocol
from urllib.parse import unquote, urlsplit

from cheetah_core.protocol import ConfigError, Refused, Unreachable
from cheetah_core.support import private_dir, start_writeback, sync_dir

CHUNK_BYTES = 1024 * 1024

_PART_BYTES = 8 * CHUNK_BYTES
_PARTS = 10_000  # The most that S3 takes for one object.


class Objects(Protocol):
    """Failures are `Unreachable`. An object that is not there is `Refused` with ``not_found``."""

    @property
    def folder(self) -> Path | None:
        """Where they are, if on a file system."""

    async def put(self, location: str, chunks: AsyncIterator[bytes]) -> None:
        """Durable on return. On failure nothing is left."""

    def get(self, location: str) -> AsyncGenerator[bytes, None]: ...

    async def size(self, location: str) -> int | None:
        """None if it is not there."""

    async def delete(self, location: str) -> None: ...

    async def listing(self, shard: str) -> dict[str, float]:
        """The locations just inside ``shard``, or at the top, each with the time when it was last written."""


def open_objects(url: str) -> Objects:
    """``url`` is a folder's path, a ``file://`` URL or ``s3://bucket/prefix``."""
    scheme = urlsplit(url).scheme
    if scheme == "s3":
        return _Bucket(url)
    if scheme in ("", "file"):
        return _Folder(Path(unquote(urlsplit(url).path) if scheme else url).absolute())
    raise ConfigError("blobs must be a folder, or a URL like s3://bucket/prefix")


@contextmanager
def _errors(other: type[Exception] = OSError, *, reading: bool = False) -> Iterator[None]:
    try:
        yield
    except (OSError, other) as error:
        # Only a read can be told that something is not there. For a write it means a missing bucket.
        if reading and isinstance(error, FileNotFoundError):
            raise Refused("not_found", "the blob store does not have that blob") from None
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise Unreachable(f"the server's blob store failed: {reason}", "blob_store_unavailable") from error


class _Folder:
    def __init__(self, root: Path) -> None:
        self.folder = private_dir(root)

    async def put(self, location: str, chunks: AsyncIterator[bytes]) -> None:
        path = self.folder / location

        def create() -> BinaryIO:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")

        def write(file: BinaryIO, chunk: bytes) -> None:
            file.write(chunk)
            start_writeback(file.fileno(), file.tell() - len(chunk), len(chunk))

        def sync(file: BinaryIO) -> None:
            file.flush()
            os.fsync(file.fileno())
            sync_dir(path.parent)
            sync_dir(self.folder)

        try:
            with _errors(), await asyncio.to_thread(create) as file:
                async for chunk in chunks:
                    await asyncio.to_thread(write, file, chunk)
                await asyncio.to_thread(sync, file)
        except BaseException:
            with suppress(OSError):
                path.unlink()
            raise

    async def get(self, location: str) -> AsyncGenerator[bytes, None]:
        with _errors(reading=True), await asyncio.to_thread((self.folder / location).open, "rb") as file:
            while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
                yield chunk

    async def size(self, location: str) -> int | None:
        with _errors(), suppress(FileNotFoundError):
            return (await asyncio.to_thread((self.folder / location).stat)).st_size
        return None

    async def delete(self, location: str) -> None:
        with _errors():
            await asyncio.to_thread((self.folder / location).unlink, missing_ok=True)

    async def listing(self, shard: str) -> dict[str, float]:
        def scan() -> dict[str, float]:
            found = {}
            for path in (self.folder / shard).glob("*"):
                with suppress(FileNotFoundError):
                    found[str(path.relative_to(self.folder))] = path.stat().st_mtime
            return found

        with _errors():
            return await asyncio.to_thread(scan)


class _Bucket:
    """Its endpoint, region and keys come from the usual ``AWS_*`` variables.

    A part is held in memory, and an object has only so many. So a blob that fills an object goes on in
    another, named as the first with ".1", ".2" and so on.
    """

    folder = None

    def __init__(self, url: str, object_bytes: int = _PART_BYTES * _PARTS) -> None:
        import obstore

        self._object_bytes = object_bytes
        self._error = obstore.exceptions.BaseError
        try:
            self._store = obstore.store.S3Store.from_url(
                url,
                # The default limit is for a whole request, which a large blob outlasts.
                client_options={
                    "timeout": timedelta(days=1),
                    "read_timeout": timedelta(seconds=60),
                    "allow_http": True,  # Only an endpoint that is written with http:// uses it.
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)},
            )
        except self._error as error:
            raise ConfigError(f"blobs: {str(error).partition(chr(10))[0]}") from None

    async def put(self, location: str, chunks: AsyncIterator[bytes]) -> None:
        rest: bytes | None = b""  # What is read and not yet stored, or None after the end.

        async def one_object() -> AsyncIterator[bytes]:
            nonlocal rest
            room = self._object_bytes
            while room and rest is not None:
                piece, rest = rest[:room], rest[room:]
                room -= len(piece)
                yield piece
                rest = rest or await anext(chunks, None)

        with _errors(self._error):
            try:
                for name in _object_names(location):
                    await self._store.put_async(name, one_object(), chunk_size=_PART_BYTES, max_concurrency=2)
                    if rest is None:
                        return
            except Exception:
                with suppress(Unreachable):
                    await self.delete(location)
                raise

    async def get(self, location: str) -> AsyncGenerator[bytes, None]:
        with _errors(self._error, reading=True):
            for name in _object_names(location):
                try:
                    found = await self._store.get_async(name)
                except FileNotFoundError:
                    if name == location:
                        raise
                    return
                is_full = found.meta["size"] == self._object_bytes
                async for chunk in found.stream(CHUNK_BYTES):
                    yield bytes(chunk)
                if not is_full:
                    return

    async def _sizes(self, location: str) -> dict[str, int]:
        sizes = {}
        with _errors(self._error), suppress(FileNotFoundError):
            for name in _object_names(location):
                sizes[name] = (await self._store.head_async(name))["size"]
                if sizes[name] != self._object_bytes:
                    break
        return sizes

    async def size(self, location: str) -> int | None:
        return sum(sizes.values()) if (sizes := await self._sizes(location)) else None

    async def delete(self, location: str) -> None:
        for name in reversed(await self._sizes(location)):  # The first goes last, since it leads to the rest.
            with _errors(self._error):
                await self._store.delete_async(name)

    async def listing(self, shard: str) -> dict[str, float]:
        with _errors(self._error):
            found = await self._store.list_with_delimiter_async(shard or None)
        return {each["path"]: each["last_modified"].timestamp() for each in found["objects"]}


def _object_names(location: str) -> Iterator[str]:
    return (f"{location}.{number}" if number else location for number in itertools.count())
