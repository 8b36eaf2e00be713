"""Bytes too large for a message, on their way between one command and the server's blob store."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Self

import trio

from ..protocol import ActionError, Blob, Refused, Unreachable
from ..support import sync_dir
from .providers import Endpoint, Read, Write


class BlobWriter:
    """A blob being written to the agent's spool. Every method blocks. Closing it uncommitted discards it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)
        descriptor, name = tempfile.mkstemp(suffix=".part", dir=folder)
        self._path = Path(name)
        self._file = os.fdopen(descriptor, "wb")
        self._hash = hashlib.sha256()
        self._size = 0

    def write(self, data: bytes) -> None:
        """Add to the blob. It blocks."""
        self._file.write(data)
        self._hash.update(data)
        self._size += len(data)

    def commit(self) -> Blob:
        """Make the blob durable. It reaches the server before the command's result does."""
        self._file.flush()
        os.fsync(self._file.fileno())
        blob = Blob(sha256=self._hash.hexdigest(), size=self._size)
        self._path.rename(self._path.with_name(blob.sha256))
        sync_dir(self._path.parent)
        sync_dir(self._path.parent.parent)
        self.close()
        return blob

    def close(self) -> None:
        """Discard what was written, unless it has been made a blob."""
        with suppress(OSError):  # What cannot be flushed is being discarded.
            self._file.close()
        self._path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Blobs:
    """``ctx.blobs``. Whoever may read the command may read the blobs that it stores."""

    def __init__(self, command_id: str, spool: Path, endpoint: Endpoint) -> None:
        self.spooled = False  # Whether any of them has been written to the agent's disk.
        self.used = False  # Whether the command has made any.
        self._command_id = command_id
        self._spool = spool
        self._endpoint = endpoint

    def create(self) -> BlobWriter:
        """Begin a blob in the spool, where it outlasts any outage. Blocks, and may raise `OSError`."""
        self.spooled = self.used = True
        return BlobWriter(self._spool / self._command_id)

    async def put(self, data: bytes) -> Blob:
        """Spool ``data`` as one blob."""

        def store() -> Blob:
            with self.create() as writer:
                writer.write(data)
                return writer.commit()

        return await trio.to_thread.run_sync(store)

    async def upload(self, read: Read) -> Blob:
        """Stream straight to the server, using no disk. An outage raises ``transfer_failed``."""
        self.used = True
        try:
            return await self._endpoint.upload(self._command_id, read)
        except (Refused, Unreachable) as error:
            raise ActionError("transfer_failed", f"the upload failed: {error}") from error

    async def download(self, sha256: str, write: Write) -> None:
        """Stream a blob that the caller sent with the command. Raises ``transfer_failed``."""
        try:
            await self._endpoint.download(self._command_id, sha256, write)
        except (Refused, Unreachable) as error:
            raise ActionError("transfer_failed", f"the download failed: {error}") from error
