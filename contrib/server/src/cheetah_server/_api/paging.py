"""Cursors for the lists that are read whole. One names an item's place, so changes meanwhile shift nothing."""

import base64
from collections.abc import Iterable
from typing import Annotated

from fastapi import Query

from cheetah_core.protocol import Refused, decode, encode

from .._store import Row

ListLimit = Annotated[int | None, Query(ge=1, le=1000, description="The most to return. Default: all.")]
ListCursor = Annotated[str | None, Query(max_length=2048, description="The last page's `next_cursor`.")]


def page_of(
    items: Iterable[Row], order: tuple[str, ...], limit: int | None, cursor: str | None
) -> tuple[list[Row], str | None]:
    """Those after ``cursor``, by the keys in ``order``, and the cursor for the rest."""

    def place(item: Row) -> list[object]:
        return [item[key] for key in order]

    rest = sorted(items, key=place)
    if cursor is not None:
        try:
            last = decode(base64.urlsafe_b64decode(cursor))
            rest = [item for item in rest if place(item) > last]
        except (ValueError, TypeError, Refused):
            raise Refused("invalid_request", "cursor: it is not a `next_cursor` of this list") from None
    shown = rest[:limit]
    return shown, base64.urlsafe_b64encode(encode(place(shown[-1]))).decode() if len(shown) < len(
        rest
    ) else None
