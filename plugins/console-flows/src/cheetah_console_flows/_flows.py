"""The flows of one agent. They last as long as its process, and their ids are not used again."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from cheetah_core import ActionError, Host, TargetId

DEFAULT_ID = 1
MAX_ACTIVE = 2500
MAX_CLOSED = 1000


@dataclass
class Flow:
    id: int
    name: str
    created_at: int
    worker: bool
    status: Literal["active", "closed"] = "active"

    def summary(self) -> dict[str, Any]:
        return {"id": self.id, "name": self.name, "status": self.status, "created_at": self.created_at}


class Flows:
    """The provider of ``flow_id`` targets."""

    kind = "flow_id"

    def __init__(self, host: Host, new_id: Callable[[], int]) -> None:
        self.active: dict[TargetId, Flow] = {}
        self.closed: deque[Flow] = deque(maxlen=MAX_CLOSED)
        self._host = host
        self._new_id = new_id
        self._default = self._add(DEFAULT_ID, "default", worker=False)

    def create(self, name: str | None, *, worker: bool) -> Flow:
        if len(self.active) >= MAX_ACTIVE:
            raise ActionError("too_many_flows", f"{MAX_ACTIVE:,} flows are active; close some")
        return self._add(self._new_id(), name, worker=worker)

    def _add(self, flow_id: int, name: str | None, *, worker: bool) -> Flow:
        flow = Flow(flow_id, name or f"flow-{flow_id}", time.time_ns() // 1_000_000, worker)
        self.active[flow_id] = flow
        self._host.targets_changed()
        return flow

    def close(self, flow_id: int, *, by_command: str) -> None:
        if flow_id not in self.active:
            raise ActionError("not_found", f"flow {flow_id} is unknown or already closed")
        flow = self.active.pop(flow_id)
        flow.status = "closed"
        self.closed.append(flow)
        self._host.revoke_lease(self.kind, flow_id, f"flow {flow_id} was closed", spare=by_command)
        self._host.targets_changed()

    async def default(self) -> TargetId:
        if self._default.status == "closed":
            self._default = self.create("default", worker=False)
        return self._default.id

    async def resolve(self, target_id: TargetId) -> Flow:
        if target_id not in self.active:
            raise ActionError("target_not_found", f"there is no active flow {target_id!r}; see list_flows")
        return self.active[target_id]

    def state(self) -> list[dict[str, Any]]:
        return [{**flow.summary(), "worker": flow.worker} for flow in self.active.values()]
