"""Routes for commands' streams."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Annotated, Literal

from fastapi import Header, Path, Request
from starlette.responses import Response, StreamingResponse

from cheetah_core.protocol import FINAL, Refused
from cheetah_core.protocol.streams import DATA

from .._access import visibility
from .._access.caller import Caller
from .._node import Node
from .._store import Row, recordings
from .._streams.ends import Batch
from .requests import Name, TheCaller, ThisNode, new_router
from .responses import answers, json_response

_LIVE_END = 2**53 - 1  # How a range says that it has no end yet, by RFC 8673.

router = new_router("streams")


@router.post("/v1/inputs", status_code=201)
@answers("StoredInput", takes_bytes=True)
async def put_input(node: ThisNode, caller: TheCaller, request: Request) -> Response:
    """Store the body. Its `id` can be the `input` of commands and steps that are sent within ten minutes."""
    caller.require("operator", "storing input")
    if caller.read_only:
        raise Refused("forbidden", "the token is read-only, so it cannot upload")
    node.space.require_for_new_work()
    input_id, size = await node.inputs.put(caller, request.stream())
    return json_response({"id": input_id, "size": size}, 201)


@router.get("/v1/commands/{id}/streams/{name}")
@answers("bytes")
async def get_stream(
    node: ThisNode,
    caller: TheCaller,
    id: Name,
    name: Annotated[Literal["stdout", "stderr", "data"], Path(description="The stream's.")],
    range: Annotated[str | None, Header(description="Such as `bytes=1024-`.")] = None,
) -> Response:
    """A recorded stream's bytes, followed until the command ends. It takes one `Range`."""
    row = await node.commands.get(caller, id)
    if name == DATA and not visibility.may_open_files(row, caller):
        raise Refused("forbidden", "only a command's caller, or an admin, reads its files")
    size = (
        (row["streams"].get(name) or {"size": 0})["size"]
        if row["streams"] and row["status"] in FINAL
        else None
    )
    asked = re.fullmatch(r"bytes=([0-9]{0,16})-([0-9]{0,16})", range or "")
    if not asked or not (asked[1] or (asked[2] and size is not None)):  # A range may always be ignored.
        return await stream_response(node, row, name, reader=caller, size=size)
    start = int(asked[1]) if asked[1] else max((size or 0) - int(asked[2]), 0)
    stop = min(
        int(asked[2]) + 1 if asked[1] and asked[2] else _LIVE_END + 1, _LIVE_END + 1 if size is None else size
    )
    total = "*" if size is None else size
    if start >= stop:
        return Response(status_code=416, headers={"Content-Range": f"bytes */{total}"})
    response = await stream_response(
        node, row, name, reader=caller, start=start, stop=stop, size=size and stop - start
    )
    response.status_code, response.headers["Content-Range"] = 206, f"bytes {start}-{stop - 1}/{total}"
    return response


async def stream_response(
    node: Node,
    row: Row,
    name: str,
    *,
    reader: Caller | None,
    start: int = 0,
    stop: int = _LIVE_END,
    size: int | None,
) -> Response:
    """With no ``reader``, nothing is masked. A failure breaks the connection, and never looks like the end."""
    offset = at = 0
    for segment in await node.database.read(recordings.index, row["id"]) if start else ():
        if segment["totals"].get(name, 0) <= start:
            offset, at = segment["stop"], segment["totals"].get(name, 0)
    batches: AsyncGenerator[Batch, None]
    batches = node.following.shown(row, reader, offset) if reader else node.following.read(row["id"], offset)
    if row["progress_dropped"]:
        raise Refused("progress_dropped", "the command's output is no longer kept; see its record")

    async def chunks(at: int) -> AsyncIterator[bytes]:
        revoked = asyncio.ensure_future(node.tokens.until_dead(reader) if reader else asyncio.Event().wait())
        try:
            async with aclosing(batches):
                async for batch in batches:
                    if revoked.done():
                        revoked.result()
                    data = b"".join(piece.data for piece in batch.pieces if piece.stream == name)
                    yield data[max(start - at, 0) : stop - at]
                    if (at := at + len(data)) >= stop:
                        return
        finally:
            if not revoked.cancel():
                revoked.exception()

    headers = {"X-Content-Type-Options": "nosniff", "Accept-Ranges": "bytes", "X-Accel-Buffering": "no"}
    headers |= {} if size is None else {"Content-Length": str(size)}
    return StreamingResponse(chunks(at), headers=headers, media_type="application/octet-stream")
