"""How the conformance checks find what to check, and how they fail."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import Any

from .._execution.core_actions import CORE
from ..protocol import MAX_DEPTH, CheetahError, Refused, decode, encode, root_cause
from ._harness import Harness


def require(condition: object, fault: str) -> None:
    if not condition:
        raise AssertionError(fault)


def contributions(harness: Harness, kind: str) -> list[Any]:
    """What the harness's plugins registered. A check of nothing would always pass, so none is a failure."""
    found = [
        item
        for owner in harness._composition.plugins
        if owner.plugin is not CORE
        for item in owner.contributions[kind]
    ]
    require(found, f"no plugin in the harness registers {kind.replace('_', ' ')}")
    return found


def require_json(value: Any, what: str) -> None:
    try:
        decode(encode(value, max_depth=MAX_DEPTH))
    except Refused as error:
        raise AssertionError(f"{what}: {error}") from None


@contextmanager
def expecting_success(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = root_cause(error)
        if isinstance(cause, AssertionError):
            raise cause from None
        raise AssertionError(f"{what} raised {cause!r}") from error


async def require_error(
    call: Awaitable[object], kind: type[CheetahError], what: str, code: str | None = None
) -> None:
    wanted = f"{what} must raise {kind.__name__}" + (f" with the code {code}" if code else "")
    try:
        await call
    except Exception as error:
        cause = root_cause(error)
        if not isinstance(cause, kind) or code not in (None, cause.code):
            raise AssertionError(f"{wanted}, not {cause!r}") from error
    else:
        raise AssertionError(wanted)
