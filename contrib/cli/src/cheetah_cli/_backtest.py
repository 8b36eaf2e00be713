"""Compares what a new definition makes of stored pages with what was parsed when they were captured."""

from collections.abc import Iterator
from typing import Any

from cheetah_core.cli import open_parser_engines
from cheetah_core.protocol import ActionError
from cheetah_sdk import AsyncClient, Record

from ._definitions import load_definition

_PARSE_S = 10


async def backtest_definition(
    client: AsyncClient, path: str, filters: dict[str, Any], limit: int, every_page: bool
) -> dict[str, Any]:
    """Runs on trio, as engines do. If the parser has never run, every page counts."""
    found = await load_definition(path)
    async with open_parser_engines() as engines, client:
        engine = engines[found["engine"]]
        parsed_before: list[dict[str, Any]] = []
        others: list[dict[str, Any]] = []
        async for command in client.history.list(dom=True, **filters):
            if len(parsed_before) + (len(others) if every_page else 0) >= limit:
                break
            if command["sensitive"]:  # Reading it would erase it.
                continue
            record = await client.history.get(command["id"])
            html, (old, options) = record.evidence.get("dom_content"), _earlier(record, found["parser_id"])
            pages = others if old is None else parsed_before
            if not isinstance(html, str) or len(pages) >= limit:
                continue
            url = record.evidence.get("url")
            try:
                new = await engine.parse(
                    await engine.compile(found["definition"], options), html, url=url, timeout_s=_PARSE_S
                )
            except ActionError as error:
                new = {"success": False, "error": {"message": error.message}}
            was = old["data"] if old else None
            changes = (
                list(_differences(was or {}, new["data"], ""))
                if new["success"]
                else [_failure(was, new["error"])]
            )
            pages.append({"id": record.id, "url": url, "version": old and old["version"], "changes": changes})
    shown = parsed_before + others if every_page or not parsed_before else parsed_before
    return {"parser_id": found["parser_id"], "version": found["version"], "pages": shown}


def _earlier(record: Record, parser_id: str) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The parser's result at the time, and the options that it was given."""
    for request in (record.capture or {}).get("parsers", ()):
        if request["parser_id"] == parser_id:
            return record.evidence.get("parsers", {}).get(request["output_key"]), request.get("options") or {}
    return None, {}


def _failure(was: Any, error: dict[str, Any]) -> dict[str, Any]:
    return {"path": error.get("path", ""), "kind": "failed", "old": was, "new": error["message"]}


def _differences(old: Any, new: Any, path: str) -> Iterator[dict[str, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(
                old.get(key), new.get(key), f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            )
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, f"{path}/{index}")
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        kind = "added" if old in (None, []) else "missing" if new in (None, []) else "changed"
        yield {"path": path, "kind": kind, "old": old, "new": new}
