"""Who sees what of a command. Whatever is shown of one passes through here.

| Part | Seen by |
|---|---|
| The content of a sensitive command | Its caller, and operators while it awaits approval |
| The content of a command that was recovered from its agent, and so may be anyone's | Admins, unless it is sensitive |
| Files: blobs, and what is read or written inline | Its caller, admins, and operators while it awaits approval |
| Private fields such as a lease's token, the secrets of URLs, and the hashes of what was erased | Its caller |
"""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from cheetah_core.protocol import MASK, Refused, decode, encode, mask_urls

from .._protocol1 import traits_of
from .._store import Row
from .caller import Caller

_LONGEST_URL = 8192


def is_own(row: Row, caller: Caller) -> bool:
    return bool(row["caller"] == caller.name)


def _may_approve(row: Row, caller: Caller) -> bool:
    return bool(row["status"] == "pending_approval" and caller.role != "viewer")


def is_withheld(row: Row, caller: Caller) -> bool:
    if row["options"].get("recovered") and not row["options"].get("sensitive"):
        return caller.role != "admin"
    return bool(row["options"].get("sensitive")) and not (is_own(row, caller) or _may_approve(row, caller))


def require_content(row: Row, caller: Caller, part: str) -> None:
    if is_withheld(row, caller):
        if row["options"].get("sensitive"):
            raise Refused("forbidden", f"the command is sensitive, so only its caller sees {part}")
        raise Refused(
            "forbidden", f"the server has no record of who sent the command, so only admins see {part}"
        )


def may_open_files(row: Row, caller: Caller) -> bool:
    entitled = is_own(row, caller) or caller.role == "admin" or _may_approve(row, caller)
    return entitled and not is_withheld(row, caller)


def shown(data: bytes, row: Row, caller: Caller) -> bytes:
    """A piece of a command's JSON, as ``caller`` may see it."""
    return data if is_own(row, caller) else _masked(data)


def _masked(data: bytes) -> bytes:
    return mask_urls(data.decode("latin-1"), anywhere=True).encode("latin-1")


def hidden_fields(part: str, row: Row, caller: Caller) -> list[str]:
    """The fields of the ``params`` or the ``payload`` that are not for ``caller``."""
    if is_own(row, caller):
        return []
    traits = traits_of(row)
    places = [*traits.get("private", ()), *([] if may_open_files(row, caller) else traits.get("file", ()))]
    return [place.partition(".")[2] for place in places if place.startswith(f"{part}.")]


def shown_part(part: str, row: Row, caller: Caller) -> bytes | None:
    """The ``params`` or the ``payload``, as JSON. A payload that is in a blob is left to `shown_stream`."""
    data: bytes | None = row[part]
    if is_own(row, caller):
        return data or None
    fields = hidden_fields(part, row, caller)
    if fields and part == "payload" and row["payload_blob"]:
        return encode(dict.fromkeys(fields, MASK))
    if fields and data:
        data = encode({key: MASK if key in fields else value for key, value in decode(data).items()})
    return _masked(data) if data else None


def shown_erasure(row: Row, caller: Caller) -> Row | None:
    """A hash would confirm a guess at what was erased."""
    erased: Row | None = row["erased"]
    if not erased or is_own(row, caller):
        return erased
    return {**erased, "params_sha256": MASK, "payload_sha256": MASK, "blobs": [MASK] * len(erased["blobs"])}


def shown_value(value: Any, row: Row, caller: Caller) -> Any:
    return value if value is None or is_own(row, caller) else decode(_masked(encode(value)))


async def shown_stream(chunks: AsyncGenerator[bytes, None]) -> AsyncGenerator[bytes, None]:
    """A large payload, for anyone but its caller."""
    held = b""
    async with aclosing(chunks):
        async for chunk in chunks:
            data = held + chunk
            tail = max(len(data) - _LONGEST_URL, 0)
            # A URL that is cut in two waits for its other half.
            cut = max(data.rfind(b'"', tail), data.rfind(b" ", tail)) + 1 or tail
            held = data[cut:]
            yield _masked(data[:cut])
    yield _masked(held)
