"""``read_file``."""

import base64
import hashlib
import os
from typing import Annotated

from pydantic import Field

from cheetah_core import ActionContext, ActionError, action

from ._errors import READ_CODES, os_errors
from ._params import Encoding, PathParams
from ._results import ReadResult

MAX_READ_BYTES = 64 * 1024 * 1024


class ReadParams(PathParams):
    encoding: Encoding = Field("utf-8", description="How to give the content. base64 suits any bytes.")
    offset: int = Field(0, ge=0, lt=2**62, description="The first byte to read.")
    length: Annotated[int, Field(ge=0)] | None = Field(None, description="At most this many bytes.")


@action(
    summary="Read a file, or part of one.",
    read_only=True,
    target="flow_id",
    log_params=["path"],
    traits={"gist": ["path"], "file": ["payload.content", "payload.sha256"]},
)
def read_file(ctx: ActionContext, params: ReadParams) -> ReadResult:
    path = ctx.files.resolve(params.path)
    wanted = MAX_READ_BYTES + 1 if params.length is None else min(params.length, MAX_READ_BYTES + 1)
    with os_errors(path, "read_error", READ_CODES), ctx.files.open(path, "rb") as file:
        file_size = os.fstat(file.fileno()).st_size
        _refuse_too_much(path, min(wanted, file_size - params.offset))
        if params.offset:
            file.seek(params.offset)
        data = file.read(wanted) or b""
    _refuse_too_much(path, len(data))  # A file can grow, and those in /proc claim to be empty.
    try:
        content = (base64.b64encode(data) if params.encoding == "base64" else data).decode()
    except UnicodeDecodeError as error:
        raise ActionError(
            "read_error",
            f"{path}: byte {params.offset + error.start:,} is not UTF-8; read it with encoding=base64",
        ) from None
    return ReadResult(
        path=path,
        content=content,
        encoding=params.encoding,
        size=len(data),
        file_size=file_size,
        sha256=hashlib.sha256(data).hexdigest(),
    )


def _refuse_too_much(path: str, size: int) -> None:
    if size > MAX_READ_BYTES:
        raise ActionError(
            "too_large", f"{path}: one read returns at most 64 MiB; use offset and length, or `cheetah cp`"
        )
