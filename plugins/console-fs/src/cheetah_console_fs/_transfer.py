"""``send_file`` and ``receive_file``: files of any size, as a whole copy on streams or one file as a blob."""

import hashlib
import os
import posixpath
import stat
from contextlib import suppress
from typing import IO, Annotated, Self

import trio
from pydantic import Field, model_validator

from cheetah_core import ActionContext, ActionError, Files, Payload, StagedFile, action, path_from_text
from cheetah_core.copying import Rules
from cheetah_core.protocol import Sha256

from . import _copies
from ._changes import path_lock, published
from ._errors import READ_CODES, os_errors
from ._params import MODE, Mode, PathParams, mode_bits
from ._results import ReceiveResult, SendResult

_CHUNK_BYTES = 1024 * 1024


class _CopyParams(PathParams):
    stream: bool = Field(
        False, description="Make a whole copy on the command's streams, as `cheetah cp` does."
    )
    archive: bool = Field(False, description="With stream: keep times, and links as links.")
    exclude: list[str] = Field([], description="With stream: patterns to neither copy nor delete.")
    dry_run: bool = Field(False, description="With stream: only find what would change.")

    @property
    def rules(self) -> Rules:
        return Rules(**self.model_dump(include=set(Rules.__dataclass_fields__)))

    @model_validator(mode="after")
    def _rules_need_stream(self) -> Self:
        if not self.stream and any(vars(self.rules).values()):
            raise ValueError("archive, exclude, dry_run, delete and follow_links need stream")
        return self


class SendParams(_CopyParams):
    follow_links: bool = Field(
        False, description="With stream: also follow links that lead out of the folder."
    )


class ReceiveParams(_CopyParams):
    writes = True

    sha256: Sha256 | None = Field(None, description="A blob listed in the command's `blobs`.")
    directory: bool = Field(
        False, description="Make a folder, or with stream receive one, in place of a file."
    )
    name: Annotated[str, Field(pattern=r"^[^/\x00]+$")] | None = Field(
        None, description="If path is a folder or ends in a slash, the name to use inside it."
    )
    mode: Mode | None = Field(None, description=MODE)
    delete: bool = Field(
        False, description="With stream: remove what the source lacks. Needs delete_tree in `also`."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.stream and not (self.sha256 is None and self.mode is None):
            raise ValueError("a stream carries its own digests and modes")
        if self.sha256 is None and not (self.directory or self.stream):
            raise ActionError("missing_param", "receive_file: 'sha256' is required")
        if self.sha256 is not None and self.directory:
            raise ValueError("a folder has no sha256")
        if self.name in (".", ".."):
            raise ValueError("name must be a file's own name")
        return self


class _Meter:
    """Counts bytes, and reports them now and then."""

    def __init__(self, ctx: ActionContext, total: int | None) -> None:
        self.done = 0
        self._ctx = ctx
        self._total = total
        self._due = trio.current_time() + _copies.PROGRESS_EVERY_S

    async def add(self, count: int) -> None:
        self.done += count
        if trio.current_time() >= self._due:
            self._due = trio.current_time() + _copies.PROGRESS_EVERY_S
            await self._ctx.progress({"bytes": self.done, "total": self._total})


@action(
    summary="Copy a file of any size to the blob store, or a file or folder to a stream.",
    read_only=True,
    target="flow_id",
    timeout_s=None,
    result=SendResult,
    log_params=["path"],
    traits={"gist": ["path"], "file": ["payload.sha256"]},
)
async def send_file(ctx: ActionContext, params: SendParams) -> Payload:
    path = await trio.to_thread.run_sync(ctx.files.resolve, params.path)
    if params.stream:
        return await _copies.in_own_thread(lambda: _copies.send(ctx, path, params.rules))
    with (
        os_errors(path, "read_error", READ_CODES),
        await trio.to_thread.run_sync(ctx.files.open, path) as file,
    ):
        before = os.fstat(file.fileno())
        digest, meter = hashlib.sha256(), _Meter(ctx, before.st_size)

        def next_chunk() -> bytes:
            # A log that grows is sent as far as it went at the start. Files in /proc have no true size.
            left = before.st_size - meter.done if before.st_size else _CHUNK_BYTES
            chunk: bytes = file.read(min(_CHUNK_BYTES, left)) or b""
            digest.update(chunk)
            return chunk

        async def read() -> bytes:
            chunk = await trio.to_thread.run_sync(next_chunk)
            await meter.add(len(chunk))
            return chunk

        blob = await ctx.blobs.upload(read)
        after = os.fstat(file.fileno())
        touched = (after.st_ctime_ns, after.st_size) != (before.st_ctime_ns, before.st_size)
        # Only reading it again tells a file that was appended to from one that was rewritten.
        if touched and (meter.done < before.st_size or await _digest(file, meter.done) != digest.digest()):
            raise ActionError("file_changed", f"{path} was rewritten while it was being read")
    if blob.sha256 != digest.hexdigest():
        raise ActionError(
            "checksum_mismatch", f"the server did not store the bytes that were read from {path}"
        )
    return {"path": path, **blob.to_json(), "mode": f"{stat.S_IMODE(before.st_mode) & 0o777:04o}"}


async def _digest(file: IO[bytes], size: int) -> bytes:
    """Of the first ``size`` bytes, as they are now."""
    digest = hashlib.sha256()

    def add(offset: int) -> None:
        digest.update(os.pread(file.fileno(), min(_CHUNK_BYTES, size - offset), offset))

    for offset in range(0, size, _CHUNK_BYTES):
        await trio.to_thread.run_sync(add, offset)
    return digest.digest()


@action(
    summary="Publish a file from the blob store, a file or folder from a stream, or make a folder.",
    target="flow_id",
    timeout_s=None,
    result=ReceiveResult,
    log_params=["path", "name"],
    traits={"gist": ["path"], "file": ["params.sha256", "payload.sha256"]},
)
async def receive_file(ctx: ActionContext, params: ReceiveParams) -> Payload:
    path = await trio.to_thread.run_sync(_destination, ctx.files, params)
    if params.stream:
        is_folder, is_named = params.directory, params.name is not None
        return await _copies.in_own_thread(
            lambda: _copies.receive(ctx, path, params.rules, is_folder=is_folder, is_named=is_named)
        )
    with os_errors(path, "write_error"):
        if params.directory or params.sha256 is None:
            await trio.to_thread.run_sync(_make_folder, ctx.files, path, mode_bits(params.mode))
            return {"path": path}
        with await trio.to_thread.run_sync(ctx.files.stage, path) as staged:
            meter, pending = _Meter(ctx, None), bytearray()

            async def flush() -> None:
                await trio.to_thread.run_sync(staged.write, bytes(pending))
                await meter.add(len(pending))
                pending.clear()

            async def write(chunk: bytes) -> None:
                pending.extend(chunk)
                if len(pending) >= _CHUNK_BYTES:
                    await flush()

            await ctx.blobs.download(params.sha256, write)
            await flush()
            if staged.sha256 != params.sha256:
                raise ActionError(
                    "checksum_mismatch", f"the bytes received for {path} are not those asked for"
                )
            await trio.to_thread.run_sync(staged.sync)
            await trio.to_thread.run_sync(_publish, staged, mode_bits(params.mode))
    return published(staged)


def _publish(staged: StagedFile, mode: int | None) -> None:
    with path_lock(staged.path):
        staged.publish(mode=mode)


def _destination(files: Files, params: ReceiveParams) -> str:
    path = files.resolve(params.path, write=True)
    if params.name is not None and (params.path.endswith("/") or os.path.isdir(path_from_text(path))):
        return files.resolve(posixpath.join(path, params.name), write=True)
    if params.path.endswith("/") and not params.directory:
        raise ActionError("write_error", f"{params.path} names a folder; give the file's name too")
    return path


def _make_folder(files: Files, path: str, mode: int | None) -> None:
    with files.open_parent(path, write=True, create=True) as (parent, name), suppress(FileExistsError):
        os.mkdir(name, 0o777 if mode is None else 0o700, dir_fd=parent)
        StagedFile.sync_folder(parent)
    with files.open_dir(path) as folder:
        if mode is not None:
            os.fchmod(folder, mode)
