"""Routes for commands, history and blobs."""

from typing import Annotated

from fastapi import Query, Request
from starlette.background import BackgroundTask
from starlette.responses import Response

from cheetah_core.protocol import FINAL, Blob, CommandRequest, Refused

from .._access import visibility
from .._commands import records
from .._commands.history import HistoryQuery, page_of_history
from .._commands.progress import progress_fields
from .requests import Name, TheCaller, ThisNode, WaitMs, new_router
from .responses import after_waiting, answers, blob_response, json_response
from .streams import stream_response

_SURELY_DELIVERED_BYTES = 64 * 1024

router = new_router("commands")


@router.post("/v1/commands", status_code=202)
@answers("Outcome")
async def send_command(node: ThisNode, caller: TheCaller, request: CommandRequest) -> Response:
    """Accept a command, also one that policy denies, and return its outcome so far."""
    return json_response(records.outcome(await node.commands.submit(caller, request), caller), 202)


@router.get("/v1/commands/{id}")
@answers("Outcome")
async def get_outcome(node: ThisNode, caller: TheCaller, id: Name, wait_ms: WaitMs = 0) -> Response:
    """The outcome, once it is final or `wait_ms` has passed."""
    row = await node.commands.wait(caller, id, wait_ms / 1000)
    return await after_waiting(node, caller, wait_ms, records.outcome(row, caller))


@router.get("/v1/commands/{id}/progress")
@answers("ProgressPage")
async def get_progress(
    node: ThisNode,
    caller: TheCaller,
    id: Name,
    after: Annotated[int, Query(ge=-1, lt=2**53, description="The last page's cursor.")] = -1,
    wait_ms: WaitMs = 0,
) -> Response:
    """`events`, the cursor to pass as `after` next time, and whether the command is `done`."""
    page = await node.progress.page(caller, id, after, wait_ms / 1000)
    return await after_waiting(node, caller, wait_ms, b"{%s}" % progress_fields(*page))


@router.post("/v1/commands/{id}/cancel")
@answers("Outcome")
async def cancel_command(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """Ask for the command to stop. Its final status says whether it did."""
    return json_response(records.outcome(await node.commands.cancel(caller, id), caller))


@router.post("/v1/commands/{id}/approve")
@answers("Outcome")
async def approve_command(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """Release someone else's held command."""
    return json_response(records.outcome(await node.commands.decide(caller, id, approve=True), caller))


@router.post("/v1/commands/{id}/reject")
@answers("Outcome")
async def reject_command(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """Deny someone else's held command."""
    return json_response(records.outcome(await node.commands.decide(caller, id, approve=False), caller))


@router.post("/v1/commands/{id}/reveal")
@answers("RevealedCommand")
async def reveal_command(node: ThisNode, caller: TheCaller, id: Name) -> Response:
    """The unmasked `params` of someone else's held command. The audit trail says who asked."""
    return json_response(await node.commands.reveal(caller, id))


@router.post("/v1/commands/{id}/received", status_code=204)
@answers(None)
async def confirm_receipt(
    node: ThisNode,
    caller: TheCaller,
    id: Name,
    with_blobs: Annotated[bool, Query(description="The caller has its blobs too.")] = False,
) -> None:
    """Have a payload's secrets erased, or a sensitive command: now, or in five minutes if it has blobs to fetch."""
    await node.erasure.note_received(caller, await node.commands.get(caller, id), with_blobs=with_blobs)


@router.get("/v1/history")
@answers("HistoryPage")
async def list_history(
    node: ThisNode, caller: TheCaller, query: Annotated[HistoryQuery, Query()]
) -> Response:
    """`commands`, newest first and without payloads, and a `next_cursor` if there may be more, also on a short page."""
    return json_response(await page_of_history(node.database, caller, query))


@router.get("/v1/history/{id}")
@answers("Record")
async def get_record(
    node: ThisNode,
    caller: TheCaller,
    id: Name,
    keep: Annotated[bool, Query(description="Do not count this as reading it.")] = False,
) -> Response:
    """The whole record. Its secrets, or all of a sensitive one, go once its caller has read it without `keep`."""
    row = records.unsealed(await node.commands.get(caller, id), caller, node.vault)
    blobs = await node.blobs.list_held(("command", id))
    record = records.record(row, caller, blobs)
    then = None
    if (
        (row["options"].get("sensitive") or row["sealed_payload"])
        and row["caller"] == caller.name
        and row["status"] in FINAL
        and not keep
    ):
        # A long answer can break off without the server knowing how much arrived.
        small = not row["payload_blob"] and len(record) <= _SURELY_DELIVERED_BYTES
        then = BackgroundTask(node.erasure.note_received, caller, row, with_blobs=False, certain=small)
    is_shown = not (visibility.is_withheld(row, caller) or visibility.hidden_fields("payload", row, caller))
    is_streamed = is_shown and row["payload"] is None
    for blob in (blob for blob in blobs if is_streamed and blob["sha256"] == row["payload_blob"]):
        around = record.removesuffix(b"null}"), b"}"
        try:
            return await blob_response(
                node,
                blob,
                around=around,
                media_type="application/json",
                then=then,
                masked=not visibility.is_own(row, caller),
            )
        except Refused as error:
            loss = {
                "what": "payload",
                "sha256": blob["sha256"],
                "size": blob["size"],
                "reason": error.message,
            }
            record = records.record(
                row | {"payload_lost": True, "lost": [loss, *(row["lost"] or ())]}, caller, blobs
            )
    return Response(record, media_type="application/json", background=then)


@router.get("/v1/commands/{id}/blobs/{sha256}")
@answers("bytes")
async def get_blob(node: ThisNode, caller: TheCaller, id: Name, sha256: Name) -> Response:
    """The bytes of one of the command's blobs, for its caller or an admin."""
    row = await node.commands.get(caller, id)
    visibility.require_content(row, caller, "its blobs")
    if not visibility.may_open_files(row, caller):
        raise Refused("forbidden", "only a command's caller, or an admin, reads its files")
    for name, summary in records.recorded_blobs(row).items():
        if summary["sha256"] == sha256:
            return await stream_response(node, row, name, reader=None, size=summary["size"])
    return await blob_response(node, await node.blobs.find(("command", id), sha256))


@router.post("/v1/blobs", status_code=201)
@answers("Blob", takes_bytes=True)
async def put_blob(node: ThisNode, caller: TheCaller, request: Request) -> Blob:
    """Store the body, for a command to list in its `blobs` within a day."""
    caller.require("operator", "uploading")
    if caller.read_only:
        raise Refused("forbidden", "the token is read-only, so it cannot upload")
    node.space.require_for_new_work()
    return await node.blobs.put(("caller", caller.name), request.stream())
