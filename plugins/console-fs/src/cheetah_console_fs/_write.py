"""``write_file``."""

import base64
import errno
import hashlib
import os
from typing import Annotated, Self

from pydantic import Field, model_validator

from cheetah_core import ActionContext, ActionError, Files, StagedFile, action

from ._changes import path_lock, published
from ._errors import os_errors
from ._params import MODE, ChosenMode, Encoding, PathParams, mode_bits
from ._results import WriteResult


class WriteParams(PathParams):
    writes = True

    content: str = Field(description="What to write.")
    encoding: Encoding = Field("utf-8", description="How content is written. base64 suits any bytes.")
    append: bool = Field(False, description="Add to the end of the file.")
    mode: ChosenMode | None = Field(None, description=MODE)
    if_sha256: Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")] | None = Field(
        None, description="Write only if the file now has this digest."
    )

    @model_validator(mode="after")
    def _decodable(self) -> Self:
        self.content_bytes()
        return self

    def content_bytes(self) -> bytes:
        if self.encoding == "utf-8":
            return self.content.encode()
        try:
            return base64.b64decode(self.content, validate=True)
        except ValueError as error:
            raise ValueError(f"content is not unbroken, padded base64: {error}") from None


@action(
    summary="Replace a file's content, or append to it.",
    target="flow_id",
    log_params=["path"],
    traits={"gist": ["path"], "file": ["params.content", "params.if_sha256", "payload.sha256"]},
)
def write_file(ctx: ActionContext, params: WriteParams) -> WriteResult:
    path = ctx.files.resolve(params.path, write=True)
    if params.path.endswith("/"):
        raise ActionError("write_error", f"{params.path} names a folder; give the file's name too")
    data = params.content_bytes()
    with path_lock(path), os_errors(path, "write_error"):
        if params.if_sha256 is not None:
            _require_digest(ctx.files, path, params.if_sha256.lower())
        if params.append:
            return WriteResult(path=path, size=_append(ctx.files, path, data, mode_bits(params.mode)))
        with ctx.files.stage(path) as staged:
            staged.write(data)
            staged.publish(mode=mode_bits(params.mode))
    return WriteResult(**published(staged))


def _require_digest(files: Files, path: str, expected: str) -> None:
    try:
        with files.open(path, "rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    except FileNotFoundError:
        raise ActionError("conflict", f"{path} does not exist, so it cannot match if_sha256") from None
    if found != expected:
        raise ActionError("conflict", f"{path} has changed: it does not match if_sha256")


def _append(files: Files, path: str, data: bytes, mode: int | None) -> int:
    """In place, so that programs that have the file open keep writing to the same one."""
    # Not mode "ab", which seeks to the end: many files in /proc and /sys have none.
    descriptor = files.open_descriptor(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    with open(descriptor, "wb", buffering=0) as file:
        if mode is not None:
            os.fchmod(descriptor, mode)
        before, written = os.fstat(descriptor).st_size, 0
        try:
            while written < len(data):
                written += file.write(data[written:])
            os.fsync(descriptor)
        except OSError as error:
            if written < len(data) or error.errno != errno.EINVAL:  # Nor can those be synced.
                # Take back a partial write, unless that would take someone else's with it.
                if written and os.fstat(descriptor).st_size == before + written:
                    file.truncate(before)
                raise
        size = os.fstat(descriptor).st_size
    if before == 0:
        with files.open_parent(path) as (folder, _):
            StagedFile.sync_folder(folder)
    return size
