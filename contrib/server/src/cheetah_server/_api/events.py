"""The route for events."""

from typing import Annotated

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field
from starlette.responses import Response

from cheetah_core.protocol import splice

from .._events.log import TypeGlob
from .._events.views import as_json
from .requests import TheCaller, ThisNode, new_router
from .responses import after_waiting, answers

router = new_router("events")


class EventQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: str | None = Field(
        default=None, description="An event's `cursor`, a page's `next`, or `now`. Default: the oldest kept."
    )
    type: list[TypeGlob] = Field(default=[], max_length=64, description="Only types that match one of these.")
    limit: int = Field(default=500, ge=1, le=1000, description="A shorter page has reached the end.")
    wait_ms: int = Field(default=0, ge=0, le=3_600_000, description="How long to wait for an event.")


@router.get("/v1/events")
@answers("EventPage")
async def list_events(node: ThisNode, caller: TheCaller, query: Annotated[EventQuery, Query()]) -> Response:
    """`events`, oldest first, and the cursor to pass as `after` `next` time."""
    log = node.events
    found, cursor = await log.page(caller, query.after, query.type, query.limit, query.wait_ms / 1000)
    shown = b",".join(as_json(row, log.cursor(row["seq"], row["at"])) for row in found)
    return await after_waiting(node, caller, query.wait_ms, splice({"next": cursor}, events=b"[%s]" % shown))
