"""Who sees an event, and how it is shown.

| Event | Seen by |
|---|---|
| About a command or a job | Whoever sees that in history |
| An agent's coming or going | Whoever sees the agent |
| A plugin's | The same, but a token that is limited to some actions sees only the types that those match |
"""

from fnmatch import fnmatchcase

from cheetah_core.protocol import encode, splice

from .._access.caller import Caller
from .._store import Row


def is_visible(row: Row, caller: Caller, realm: str) -> bool:
    if row["caller"] is not None:
        return caller.sees(row)
    if row["realm"] != realm or not caller.sees_agent(row):
        return False
    if row["data"] is None or caller.actions is None:
        return True
    return any(fnmatchcase(row["type"], pattern) for pattern in caller.actions)


def data_of(row: Row) -> Row:
    """Of one of the server's own events."""
    match row["type"]:
        case "command.ended":
            return {
                "id": row["command_id"],
                **{
                    key: row[key] for key in ("action", "caller", "job_id", "status", "exit_code", "replaces")
                },
                **{key: bool(row[key]) for key in ("partial", "provisional")},
            }
        case "approval.requested":
            kind = "command" if row["command_id"] else "job"
            return {"id": row[f"{kind}_id"], "kind": kind, "action": row["action"], "caller": row["caller"]}
        case "job.ended":
            return {"id": row["job_id"], "caller": row["caller"], "status": row["status"]}
    return {}


def time_of(row: Row) -> int:
    return int(row["emitted_at"] or row["at"])


def as_json(row: Row, cursor: str) -> bytes:
    head = {"cursor": cursor, "type": row["type"], "agent": row["agent"], "time": time_of(row)}
    return splice(head, data=row["data"] or encode(data_of(row)))
