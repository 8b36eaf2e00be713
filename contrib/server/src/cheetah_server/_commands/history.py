"""Reading and searching history."""

import re
import time
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from cheetah_core.protocol import CommandId, Status, Tag, decode, gist

from .._access import visibility
from .._access.caller import Caller
from .._protocol1 import traits_of
from .._store import Connection, Database, Row, history
from .._store.history import Filters, Hit, Place
from . import records

_Time = Annotated[int, Field(ge=0, lt=2**53)]

# After this long a page ends where it has got to, though not before it has done the least that follows.
_PATIENCE_S = 0.12
_STRETCH_AT_LEAST = 768
_BULKY_AT_LEAST = 16
_LONGEST_STRETCH = (
    1024  # The last may begin just before time is up, and each entry may cost a read from disk.
)
_LONGEST_SEARCHED = 768
_AS_STORED = re.compile(
    r"[ !#-\[\]-~]+"
)  # What is the same in JSON, and has its case folded by any database.


class HistoryQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: Tag | None = Field(
        default=None, description="Only commands for this agent, under any name it had."
    )
    action: Tag | None = Field(default=None, description="Only commands for this action.")
    status: Status | None = Field(default=None, description="Only commands that have it.")
    failed: bool = Field(
        default=False,
        description="Only those that ended as a job's failures do: not applied, partial, or with an exit code "
        "that is not known to be 0.",
    )
    search: Annotated[str, Field(pattern=r"^[^\x00]{1,256}$")] | None = Field(
        default=None,
        description="Only commands with each of these words, in any case, in what the reader is shown of their "
        "action, params, error or payload.",
    )
    caller: Tag | None = Field(default=None, description="Only commands from tokens of this name.")
    tag: Tag | None = Field(default=None, description="Only commands that have it.")
    job: CommandId | None = Field(default=None, description="Only the commands of this job.")
    dom: bool = Field(default=False, description="Only commands that asked for the DOM.")
    captured: bool = Field(default=False, description="Only commands that asked for any evidence.")
    since: _Time | None = Field(default=None, description="Only commands accepted at this time or later.")
    until: _Time | None = Field(default=None, description="Only commands accepted before this time.")
    limit: int = Field(default=50, ge=1, le=1000, description="The most to return.")
    cursor: Annotated[str, Field(pattern=r"^[0-9]{1,16}-[0-9]{1,16}$")] | None = Field(
        default=None, description="The last page's `next_cursor`."
    )


def _listed(row: Row, caller: Caller) -> Row:
    shown = None if visibility.is_withheld(row, caller) else visibility.shown_part("params", row, caller)
    params = decode(shown) if shown else None
    return {**records.summary(row, caller), "params": params, "gist": gist(params, traits_of(row))}


def _has_all(words: list[str], *parts: Any) -> bool:
    """In the values of ``parts``, and not in their keys or their evidence."""
    texts, left = [], list(parts)
    while left:
        if isinstance(part := left.pop(), dict):
            left += [value for key, value in part.items() if key != "_capture"]
        elif isinstance(part, list):
            left += part
        elif part is not None and not isinstance(part, bool):
            texts.append(str(part))
    text = "\n".join(texts).lower()
    return all(word in text for word in words)


def _shows(row: Row, caller: Caller, words: list[str]) -> bool:
    parts = [row["action"], records.outcome(row, caller)["error"]]
    if not visibility.is_withheld(row, caller):
        parts += [decode(visibility.shown_part(part, row, caller) or b"{}") for part in ("params", "payload")]
    return _has_all(words, *parts)


def _found(connection: Connection, caller: Caller, hits: list[Hit], words: list[str]) -> list[Row]:
    """The database has sifted bytes. Words must be in what is stored and, which costs more, in what is shown."""
    seqs = [hit.place.seq for hit in hits]
    if not words:
        return history.listed(connection, seqs, whole=False)
    likely = {
        seq
        for seq, action, error, params, payload in history.stored_texts(connection, seqs)
        if _has_all(words, action, error, decode(params or b"{}"), decode(payload or b"{}"))
    }
    whole = history.listed(connection, [seq for seq in seqs if seq in likely], whole=True)
    return [history.as_listed(row) for row in whole if _shows(row, caller, words)]


def _batches(hits: list[Hit], most: int) -> Iterator[list[Hit]]:
    """A bulky one ends its batch, so that no more than one is in memory."""
    batch: list[Hit] = []
    for hit in hits:
        batch.append(hit)
        if hit.is_bulky or len(batch) == most:
            yield batch
            batch = []
    if batch:
        yield batch


def _read(connection: Connection, caller: Caller, query: HistoryQuery) -> tuple[list[Row], Place | None]:
    """A page, and where the next begins. That never depends on what is in a part that ``caller`` is not shown."""
    deadline, words = time.monotonic() + _PATIENCE_S, (query.search or "").lower().split()
    equal = [(name, getattr(query, name)) for name in ("action", "status", "caller")]
    equal += [("job_id", query.job), ("caller", caller.confined_to)]
    filters = Filters(
        [(name, value) for name, value in dict.fromkeys(equal) if value is not None],
        **{name: getattr(query, name) for name in ("agent", "tag", "failed", "dom", "captured")},
        since=query.since or 0,
        fragments=sorted({max(_AS_STORED.findall(word), key=len, default="") for word in words}, key=len)[
            -3:
        ],
    )
    start = Place(2**53 if query.until is None else query.until, 0)
    if query.cursor:
        start = min(start, Place(*map(int, query.cursor.split("-"))))
    walk, entries = history.Walk(connection, filters, start), query.limit + 1
    page: list[Row] = []
    bulky, longest = 0, _LONGEST_SEARCHED if words else _LONGEST_STRETCH
    while walk.place:
        for batch in _batches(walk.stretch(entries), query.limit + 1):
            page += _found(connection, caller, batch, words)
            if len(page) > query.limit:
                last = page[query.limit - 1]
                return page[: query.limit], Place(last["created_at"], last["seq"])
            bulky += batch[-1].is_bulky
            if batch[-1].is_bulky and bulky >= _BULKY_AT_LEAST and time.monotonic() > deadline:
                return page, batch[-1].place
        if entries >= _STRETCH_AT_LEAST and time.monotonic() > deadline:
            break
        entries = min(entries * 4, longest)
    return page, walk.place


async def page_of_history(database: Database, caller: Caller, query: HistoryQuery) -> dict[str, Any]:
    """A page may be short, or even empty, and still have a ``next_cursor``: it is as far as there was time to look."""
    found, rest = await database.read(_read, caller, query)
    return {
        "commands": [_listed(row, caller) for row in found],
        "next_cursor": rest and f"{rest.created_at}-{rest.seq}",
    }
