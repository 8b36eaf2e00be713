"""The plugin. Compiling and parsing both happen in workers, so the agent never imports their libraries."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import trio

from cheetah_core import ActionError, Definition, hookimpl

from ._pool import Pool, Recipe
from ._results import (
    MAX_INPUT_BYTES,
    Fault,
    Result,
    check_definition_size,
    compact,
    failure,
    input_too_large,
    well_formed,
)

_REMEMBERED_RECIPES = 1024


class ImprintEngine:
    """The `ParserEngine` for Imprint. Get one from `open_plugin`, which owns its processes."""

    name = "imprint"

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._valid: dict[bytes, None] = {}  # Digests of recipes that compiled, least recently used first.

    def read_definition(self, source: bytes) -> Definition:
        """Check a YAML or JSON file, in this process. Raises `ActionError` that names the line."""
        from ._files import read_definition_file

        try:
            body = read_definition_file(source)
        except Fault as fault:
            raise _action_error(fault) from None
        return Definition(body["id"], body["version"], body)

    async def compile(self, definition: dict[str, Any], options: dict[str, Any]) -> Recipe:
        """Raises `ActionError`: `invalid_definition`, `invalid_options` or `worker_failed`."""
        try:
            recipe = Recipe(_as_json(definition, "invalid_definition"), _as_json(options, "invalid_options"))
            check_definition_size(len(recipe.definition))
            digest = hashlib.sha256(b"".join(recipe)).digest()
            if digest not in self._valid:
                async with self._pool.worker() as worker:
                    await worker.load(recipe)
        except Fault as fault:
            raise _action_error(fault) from None
        self._valid.pop(digest, None)
        self._valid[digest] = None
        if len(self._valid) > _REMEMBERED_RECIPES:
            del self._valid[next(iter(self._valid))]
        return recipe

    async def parse(self, compiled: Recipe, html: str, *, url: str | None, timeout_s: float) -> Result:
        """The result object, for failures too.

        The time limit starts once a worker is free and ready. A timeout or a cancel kills that worker.
        """
        try:
            page = _as_utf8(html)
            async with self._pool.worker() as worker:
                await worker.load(compiled)
                started = trio.current_time()
                with trio.move_on_after(timeout_s) as limit:
                    result = await worker.parse(page, well_formed(url or "").encode())
                if limit.cancelled_caught:
                    result = failure(Fault("timeout", f"the parse took over {timeout_s * 1000:,.0f} ms"))
                result["details"]["timing_ms"] = round((trio.current_time() - started) * 1000)
        except Fault as fault:
            return failure(fault)
        return result


def _as_json(value: object, code: str) -> bytes:
    try:
        return compact(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise Fault(code, f"only JSON values are allowed: {error}") from None


def _as_utf8(html: str) -> bytes:
    if len(html) <= MAX_INPUT_BYTES:
        html = html.removeprefix("\ufeff")
        try:
            page = html.encode()
        except UnicodeEncodeError:  # A page's script can cut a string between two surrogates.
            page = well_formed(html).encode()
        if len(page) <= MAX_INPUT_BYTES:
            return page
    raise input_too_large()


def _action_error(fault: Fault) -> ActionError:
    return ActionError(fault.code, fault.message, details={"path": fault.path})


@asynccontextmanager
async def open_plugin(settings: object = None) -> AsyncIterator[ImprintEngine]:
    """Starts no process until the engine is used, and ends them all on exit. There are no settings."""
    async with aclosing(Pool()) as pool:
        yield ImprintEngine(pool)


@hookimpl
def cheetah_register_parser_engines(state: ImprintEngine) -> list[ImprintEngine]:
    return [state]
