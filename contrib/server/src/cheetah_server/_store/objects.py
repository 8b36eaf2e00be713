"""Where blobs' bytes live: a folder, or an S3-compatible bucket."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import BinaryIO, Protocol
from urllib.parse import unquote, urlsplit

from cheetah_core import ConfigError, Refused, Unreachable, private_dir, start_writeback, sync_dir

CHUNK_BYTES = 1024 * 1024


class Objects(Protocol):
    """Failures are `Unreachable`. An object that is not there is `Refused` with ``not_found``."""

    async def put(self, location: str, chunks: AsyncIterator[bytes]) -> None:
        """Durable on return. On failure nothing is left."""

    def get(self, location: str) -> AsyncGenerator[bytes, None]: ...

    async def delete(self, location: str) -> None: ...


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
        self._root = private_dir(root)

    async def put(self, location: str, chunks: AsyncIterator[bytes]) -> None:
        path = self._root / location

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
            sync_dir(self._root)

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
        with _errors(reading=True), await asyncio.to_thread((self._root / location).open, "rb") as file:
            while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
                yield chunk

    async def delete(self, location: str) -> None:
        with _errors():
            await asyncio.to_thread((self._root / location).unlink, missing_ok=True)


class _Bucket:
    """Its endpoint, region and keys come from the usual ``AWS_*`` variables."""

    def __init__(self, url: str) -> None:
        import obstore

        self._error = obstore.exceptions.BaseError
        try:
            self._store = obstore.store.S3Store.from_url(
                url,
                # The default limit is for a whole request, which a large blob outlasts.
                client_options={
                    "timeout": timedelta(days=1),
                    "read_timeout": timedelta(seconds=60),
                    "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("1", "true"),
                },
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)},
            )
        except self._error as error:
            raise ConfigError(f"blobs: {str(error).partition(chr(10))[0]}") from None

    async def put(self, location: str, chunks: AsyncIterator[bytes]) -> None:
        with _errors(self._error):
            await self._store.put_async(location, chunks, chunk_size=8 * CHUNK_BYTES, max_concurrency=2)

    async def get(self, location: str) -> AsyncGenerator[bytes, None]:
        with _errors(self._error, reading=True):
            async for chunk in (await self._store.get_async(location)).stream(CHUNK_BYTES):
                yield bytes(chunk)

    async def delete(self, location: str) -> None:
        with _errors(self._error):
            await self._store.delete_async(location)
