"""Reading the audit trail."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from cheetah_core.protocol import Tag

from .._store import Database, audit
from .caller import Caller

_Number = Annotated[int, Field(ge=0, lt=2**53)]


class AuditQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    actor: Tag | None = Field(default=None, description="Only what tokens of this name did.")
    event: Tag | None = Field(
        default=None, description="Only this, such as `agent.revoke`, `agent.*` or `*.revoke`."
    )
    subject: Tag | None = Field(default=None, description="Only what was done to this name or id.")
    since: _Number | None = Field(default=None, description="Only what was done at this time or later.")
    until: _Number | None = Field(default=None, description="Only what was done before this time.")
    limit: int = Field(default=50, ge=1, le=1000, description="The most to return.")
    cursor: _Number | None = Field(default=None, description="The last page's `next_cursor`.")


async def page_of_audit(database: Database, caller: Caller, query: AuditQuery) -> dict[str, Any]:
    caller.require("admin", "reading the audit trail")
    filters = query.model_dump(exclude={"limit", "cursor"})
    found = await database.read(audit.page, limit=query.limit + 1, before=query.cursor, **filters)
    shown = found[: query.limit]
    return {"events": shown, "next_cursor": shown[-1]["seq"] if len(found) > len(shown) else None}
