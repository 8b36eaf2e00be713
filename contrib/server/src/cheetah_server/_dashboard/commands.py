"""A command's page, and the evidence behind it."""

import base64
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import FINAL, Refused

from .._access import visibility
from .._api.commands import get_record
from .._commands import records
from .._store import Row
from . import files, output
from .approvals import cannot_decide, command_request
from .preview import Preview, as_dict, as_list, open_payload
from .render import download, image, page, redirect
from .text import brief
from .visit import Visit, named, query, visit_of

_PARSERS = 8
_CAPTURE_ERRORS = 20
_DOM_CHARS = 20_000


async def _evidence(visit: Visit, row: Row, seen: output.Seen) -> dict[str, Any]:
    """What the command returned, cut to size."""
    try:
        payload, unread = await open_payload(visit, row), "The result is too large to show here."
    except Refused as refusal:
        payload, unread = None, f"The result cannot be read: {refusal.message}."
    if payload is None:
        payload = {}
    else:
        unread = ""
    capture = as_dict(payload.pop("_capture", None))
    windows, unread_output = await output.newest(visit, row, payload, seen)
    listed = await files.listed(visit, row, payload)
    if any(output.title(row, window.lane) == "Output" for window in windows):
        payload = {key: value for key, value in payload.items() if key not in output.STREAMS}
    preview, parsed = Preview(), Preview()
    parsers = [
        {
            "key": brief(key),
            "source": " ".join(brief(result.get(part, ""), 60) for part in ("parser_id", "version")),
            "success": result.get("success") is True,
            "data": parsed.show(result.get("data" if result.get("success") is True else "error")),
            "warnings": (warnings := as_dict(result.get("details")).get("warnings"))
            and preview.show(warnings),
        }
        for key, result in list(as_dict(capture.get("parsers")).items())[:_PARSERS]
        if isinstance(result, dict)
    ]
    markup = capture.get("dom_content")
    return {
        "unread": unread,
        "windows": [(output.title(row, window.lane), window) for window in windows],
        "unread_output": unread_output,
        "files": listed,
        "parsers": parsers,
        "capture_errors": [
            {key: brief(error.get(key, ""), 500) for key in ("phase", "code", "message")}
            for error in map(as_dict, as_list(capture.get("capture_errors"))[:_CAPTURE_ERRORS])
            if "output_key" not in error  # A parser's failure is shown with the parser.
        ],
        "payload": payload and preview.show(payload),
        "screenshot": isinstance(capture.get("screenshot"), str),
        "url": brief(capture.get("url", ""), 300),
        "dom": isinstance(markup, str) and {"head": markup[:_DOM_CHARS], "length": len(markup)},
    }


async def detail(request: Request) -> Response:
    visit = visit_of(request)
    row = await visit.node.commands.get(visit.caller, named(request, "id"))
    withheld = visibility.is_withheld(row, visit.caller)
    readable = not withheld and not row["erased"]
    waiting = row["status"] == "pending_approval"
    params = readable and command_request(row, visit.caller).get("params")
    return await page(
        request,
        "command.html",
        command=records.summary(row, visit.caller),
        open=row["status"] not in FINAL,
        unsettled=row["unsettled"],
        deadline=row["deadline"],
        withheld=withheld,
        erased=row["erased"] and Preview().show(visibility.shown_erasure(row, visit.caller)),
        # An approver has to see all of it. Afterwards a preview will do.
        exact=command_request(row, visit.caller) if readable and waiting else None,
        params=Preview().show(params) if params else None,
        cannot_decide=cannot_decide(visit.caller, row, "command"),
        evidence=await _evidence(visit, row, query(request, output.Seen)) if readable else None,
    )


async def _captured(request: Request, key: str) -> tuple[str, str]:
    """The command's id, and one part of its capture."""
    visit = visit_of(request)
    row = await visit.node.commands.get(visit.caller, named(request, "id"))
    visibility.require_content(row, visit.caller, "what it captured")
    if (payload := await open_payload(visit, row)) is None:
        raise Refused("too_large", "the result is too large to open here; download its record")
    if not isinstance(value := as_dict(payload.get("_capture")).get(key), str):
        raise Refused("not_found", f"the command captured no {key}")
    return row["id"], value


async def screenshot(request: Request) -> Response:
    _, encoded = await _captured(request, "screenshot")
    try:
        return image(base64.b64decode(encoded))
    except ValueError:
        raise Refused("not_found", "what the command captured is not an image") from None


async def dom(request: Request) -> Response:
    command_id, markup = await _captured(request, "dom_content")
    return download(Response(markup, media_type="text/plain"), f"{command_id}.html.txt")


async def record(request: Request) -> Response:
    visit, command_id = visit_of(request), named(request, "id")
    # Looking at a sensitive command here must not erase it before the program that sent it has its result.
    return download(await get_record(visit.node, visit.caller, command_id, keep=True), f"{command_id}.json")


async def cancel(request: Request) -> Response:
    visit = visit_of(request)
    row = await visit.node.commands.cancel(visit.caller, named(request, "id"))
    return redirect(f"/ui/commands/{row['id']}")
