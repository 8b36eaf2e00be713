"""What a cooperative page has overheard of its own requests and console. It can say anything, so it is checked."""

from collections.abc import Awaitable, Callable
from typing import Generic, Literal, TypeVar

from pydantic import Field

from cheetah_core import ActionError, Model, Origins, Refused
from cheetah_core.protocol import validate

from ..._interface.driver import Message, Request
from ..._origins import is_allowed
from ..._support.json import Json

Entry = TypeVar("Entry", bound=Model)


class _Request(Model):
    url: str
    status: int | None
    type: str = Field(max_length=20)
    time_ms: int


class _Message(Model):
    level: Literal["debug", "log", "info", "warning", "error", "uncaught"]
    text: str
    time_ms: int


class _Kept(Model, Generic[Entry]):
    entries: list[Entry] = Field(max_length=1000)
    lost: int = Field(ge=0)


class CooperativeJournal:
    def __init__(self, ask: Callable[[str], Awaitable[Json]], origins: Origins) -> None:
        self._ask = ask
        self._origins = origins

    async def requests(self) -> tuple[list[Request], bool]:
        kept = await self._read("get_requests", _Kept[_Request])
        return [
            Request(number, None, each.url, each.type, each.time_ms, each.status)
            for number, each in enumerate(kept.entries, kept.lost + 1)
            if is_allowed(self._origins, each.url)
        ], kept.lost > 0

    async def messages(self) -> tuple[list[Message], bool]:
        kept = await self._read("get_console", _Kept[_Message])
        return [Message(each.level, each.text, each.time_ms) for each in kept.entries], kept.lost > 0

    async def body(self, request: Request) -> str:
        raise ActionError("unsupported", "a cooperative page cannot give the body of a response")

    async def _read(self, operation: str, shape: type[_Kept[Entry]]) -> _Kept[Entry]:
        reply = await self._ask(operation)
        try:
            return validate(shape, reply)
        except Refused:
            raise ActionError(
                "page_misbehaved", f"the page's reply to {operation} has the wrong shape"
            ) from None
