"""A command's files, by the names that its params and its result give them."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from cheetah_core.protocol import Refused, decode

from .._access import visibility
from .._api.commands import get_blob
from .._store import Row
from .preview import open_payload
from .render import download
from .text import brief
from .visit import Visit, named, visit_of

_MOST = 100
_DEPTH = 3
_LOOKED_AT = 5000


def _records(value: Any, key: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Each value, with the key that it is under."""
    yield key, value
    if depth and isinstance(value, dict | list):
        for inner, item in value.items() if isinstance(value, dict) else ((key, each) for each in value):
            yield from _records(item, inner, depth - 1)


def _names(row: Row, visit: Visit, payload: Any) -> dict[str, str]:
    """A file is described by an object with its ``sha256``. The result knows best where it went."""
    params = decode(visibility.shown_part("params", row, visit.caller) or b"{}")
    names = {}
    for part in (params, payload):
        for key, value in islice(_records(part, "", _DEPTH), _LOOKED_AT):
            if isinstance(value, dict) and isinstance(value.get("sha256"), str):
                given = (value.get(each) for each in ("name", "filename", "path"))
                if name := next((each for each in given if each and isinstance(each, str)), key):
                    names[value["sha256"]] = brief(name, 4096)
    return names


async def listed(visit: Visit, row: Row, payload: dict[str, Any]) -> list[Row]:
    """Each has a ``name``, a ``size``, and its ``address`` below the command's if the reader may open it."""
    may_open = visibility.may_open_files(row, visit.caller)
    held = await visit.node.blobs.list_held(("command", row["id"]))
    blobs = [blob for blob in held if blob["sha256"] != row["payload_blob"]][:_MOST]
    names = _names(row, visit, payload) if blobs else {}
    found = [
        {
            "name": names.get(blob["sha256"], f"File {number}"),
            "size": blob["size"],
            "address": may_open and f"blobs/{blob['sha256']}",
        }
        for number, blob in enumerate(blobs, start=1)
    ]
    is_recorded = not (row["progress_dropped"] or row["options"].get("pass_output"))
    for name in ("stdout", "stderr", "data") if is_recorded else ():
        if size := (row["streams"] or {}).get(name, {}).get("size"):
            address = (may_open or name != "data") and f"streams/{name}"
            found.append({"name": name, "size": size, "address": address})
    return found


async def blob(request: Request) -> Response:
    visit, command_id, sha256 = visit_of(request), named(request, "id"), named(request, "sha256")
    row = await visit.node.commands.get(visit.caller, command_id)
    try:
        payload = await open_payload(visit, row)
    except Refused:
        payload = None
    name = _names(row, visit, payload).get(sha256, "").rpartition("/")[2]
    return download(await get_blob(visit.node, visit.caller, command_id, sha256), name or f"{sha256}.bin")
