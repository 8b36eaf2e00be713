"""Shows an approver the secret params of what it is to decide on, and notes that in the audit trail."""

from typing import Any

from cheetah_core.protocol import decode

from . import _audit, _commands, _jobs, _policy
from ._access import Caller
from ._node import Node
from ._store.tables import Row


async def _note(node: Node, caller: Caller, held: Row, what: str) -> None:
    _policy.check_approver(caller, held, what)
    await node.database.write(_audit.note, node.database.now(), caller.name, f"{what}.reveal", held["id"])


async def command(node: Node, caller: Caller, command_id: str) -> dict[str, Any]:
    row = await _commands.get(node, caller, command_id)
    await _note(node, caller, row, "command")
    params = decode(node.vault.unseal(row["sealed"]) if row["sealed"] else row["params"])
    return {"action": row["action"], "params": params}


async def job(node: Node, caller: Caller, job_id: str) -> dict[str, Any]:
    row = await node.database.read(_jobs.load, caller, job_id)
    await _note(node, caller, row, "job")
    return {"steps": decode(node.vault.unseal(row["sealed"]))["steps"]}
