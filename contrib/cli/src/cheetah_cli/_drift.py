"""Compares how a parser has fared on its latest pages with how it fared before."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cheetah_sdk import AsyncClient, Record

_KINDS = {
    "missing": "missing",
    "required_missing": "missing",
    "invalid": "invalid",
    "ambiguous_number": "invalid",
    "required_invalid": "invalid",
    "fallback_used": "fallback",
}
_NEVER_RAN = ("skipped", "unsupported")
_WHOLE_PAGE = ""


@dataclass(frozen=True)
class _Page:
    origin: dict[str, Any]
    results: Counter[str]  # By field. A field of a list's items has one for each item.
    troubles: Counter[tuple[str, str]]  # By field and kind.


async def measure_drift(
    client: AsyncClient, parser_id: str, filters: dict[str, Any], *, limit: int, recent: int, tolerance: int
) -> dict[str, Any]:
    """At most half of the pages count as recent, so that there is something to compare them with."""
    pages: list[_Page] = []
    async for command in client.history.list(captured=True, **filters):
        if not command["sensitive"]:  # Reading it would erase it.
            pages += _pages(await client.history.get(command["id"]), parser_id, command["created_at"])
        if len(pages) >= limit:
            break
    pages = pages[:limit][::-1]
    split = len(pages) - min(recent, len(pages) // 2)
    fields = []
    for trouble in sorted({trouble for page in pages for trouble in page.troubles}):
        before, lately = _share(pages[:split], trouble), _share(pages[split:], trouble)
        risen = before is not None and lately is not None and (lately - before) * 100 > tolerance
        fields.append(
            {
                "path": trouble[0],
                "kind": trouble[1],
                "before": None if before is None else float(before),
                "lately": None if lately is None else float(lately),
                "risen": risen,
                "first": _onset(pages, split, trouble, before or Fraction()).origin if risen else None,
            }
        )
    return {
        "parser_id": parser_id,
        "pages": {"before": split, "lately": len(pages) - split},
        "fields": fields,
    }


def _pages(record: Record, parser_id: str, created_at: int) -> Iterator[_Page]:
    for result in record.evidence.get("parsers", {}).values():
        error = result.get("error") or {}
        if result.get("parser_id") != parser_id or error.get("code") in _NEVER_RAN:
            continue
        fields = dict(_fields(result.get("data"), _WHOLE_PAGE, _WHOLE_PAGE))
        results, troubles = Counter(fields.values()), Counter[tuple[str, str]]()
        for note in [*(result.get("details") or {}).get("warnings", ()), error]:
            if kind := _KINDS.get(note.get("code", "")):
                # A failed parse has no data to tell an index from a name.
                guessed = "/".join("*" if part.isdigit() else part for part in note["path"].split("/"))
                field = fields.get(note["path"], guessed)
                troubles[field, kind] += 1
                results[field] = max(results[field], troubles[field, kind])
        if not result["success"]:
            troubles[_WHOLE_PAGE, "failed"] = 1
        url, version = record.evidence.get("url"), result.get("version")
        yield _Page(
            {"id": record.id, "url": url, "version": version, "created_at": created_at}, results, troubles
        )


def _fields(value: Any, pointer: str, field: str) -> Iterator[tuple[str, str]]:
    """The JSON Pointer of every value, with its field: the same pointer with `*` for each index."""
    yield pointer, field
    if isinstance(value, dict):
        for key, inner in value.items():
            name = key.replace("~", "~0").replace("/", "~1")
            yield from _fields(inner, f"{pointer}/{name}", f"{field}/{name}")
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _fields(inner, f"{pointer}/{index}", f"{field}/*")


def _share(pages: list[_Page], trouble: tuple[str, str]) -> Fraction | None:
    results = sum(page.results[trouble[0]] for page in pages)
    return Fraction(sum(page.troubles[trouble] for page in pages), results) if results else None


def _onset(pages: list[_Page], split: int, trouble: tuple[str, str], before: Fraction) -> _Page:
    """The first recent page that is worse than usual, or the start of the unbroken run that leads up to it."""
    is_worse = [(_share([page], trouble) or 0) > before for page in pages]
    index = is_worse.index(True, split)
    while index and is_worse[index - 1]:
        index -= 1
    return pages[index]
