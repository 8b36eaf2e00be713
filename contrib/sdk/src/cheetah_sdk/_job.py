"""A job that the server keeps."""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, Self

import anyio

from cheetah_core.protocol import ungrouped

from ._command import Gateway
from ._http import path_segment
from ._types import Record, Step

_POLL_MS = 30_000
_RECORDS_AT_ONCE = 200
_ROWS_AT_ONCE = 1000


def plan_json(
    steps: Sequence[Step], on_failure: Sequence[Step], vars: Mapping[str, str] | None
) -> dict[str, Any]:
    plan: dict[str, Any] = {"steps": [step.to_json() for step in steps]}
    plan |= {"on_failure": [step.to_json() for step in on_failure]} if on_failure else {}
    return plan if vars is None else {**plan, "vars": dict(vars)}


class AsyncJob:
    """It goes on whether or not anyone follows it, and `AsyncClient.job` attaches to it again."""

    def __init__(self, gateway: Gateway, job_id: str) -> None:
        self.id = job_id  # The job's.
        self._gateway = gateway
        self._path = f"/v1/jobs/{path_segment(job_id)}"

    async def get(self) -> dict[str, Any]:
        """Its ``status``, its ``counts``, and each of its ``agents`` with a ``state`` and ``commands``."""
        return dict(await self._gateway.server.request("GET", self._path))

    async def changes(self) -> AsyncIterator[dict[str, Any]]:
        """As `get` at first, and then after each change with only the agents that changed, to the end."""
        job: dict[str, Any] = {"version": 0, "finished_at": None}
        while not job["finished_at"]:
            query = {"since": job["version"], "wait_ms": _POLL_MS}
            job = await self._gateway.server.request("GET", self._path, query=query)
            yield job

    async def wait(self) -> dict[str, Any]:
        """What `get` gives, once the job has ended."""
        async for _ in self.changes():
            pass
        return await self.get()

    async def records(self) -> AsyncIterator[Record]:
        """The record of each attempt on each agent, as they end. An agent never started has a ``cancelled`` one."""
        seen: set[str] = set()
        async for job in self.changes():
            ended = [
                command_id
                for agent in job["agents"]
                for command_id in (
                    agent["commands"][:-1] if agent["state"] == "running" else agent["commands"]
                )
                if command_id not in seen
            ]
            seen.update(ended)
            for start in range(0, len(ended), _RECORDS_AT_ONCE):
                for reply in await self._replies(ended[start : start + _RECORDS_AT_ONCE]):
                    yield await self._gateway.whole(reply)

    async def _replies(self, ids: list[str]) -> list[dict[str, Any]]:
        replies = {}

        async def fetch(command_id: str) -> None:
            replies[command_id] = await self._gateway.about("wait", command_id)

        with ungrouped():
            async with anyio.create_task_group() as tasks:
                for command_id in ids:
                    tasks.start_soon(fetch, command_id)
        return [replies[command_id] for command_id in ids]

    async def grid(self, state: str | None = None) -> dict[str, Any]:
        """Its ``columns``, which are its steps, and ``rows`` of ``cells`` for its agents, or those in ``state``."""
        return await self._whole("grid", "rows", {"state": state})

    async def groups(self, step: int) -> list[dict[str, Any]]:
        """One step's results, each with the ``agents`` that had it. Steps count from 0, on into ``on_failure``."""
        return list((await self._whole("groups", "groups", {"step": step}))["groups"])

    async def _whole(self, route: str, key: str, query: dict[str, Any]) -> dict[str, Any]:
        page: dict[str, Any] = {"next_cursor": None}
        items: list[Any] = []
        while not items or page["next_cursor"]:
            asked = {**query, "limit": _ROWS_AT_ONCE, "cursor": page["next_cursor"]}
            page = await self._gateway.server.request("GET", f"{self._path}/{route}", query=asked)
            if not page[key]:
                break
            items += page[key]
        return {name: value for name, value in page.items() if name != "next_cursor"} | {key: items}

    async def cancel(self) -> dict[str, Any]:
        """Start no more of its commands, and ask those that run to stop."""
        return dict(await self._gateway.server.request("POST", f"{self._path}/cancel", repeatable=True))

    async def approve(self) -> dict[str, Any]:
        """Let someone else's held job run."""
        return dict(await self._gateway.server.request("POST", f"{self._path}/approve"))

    async def reject(self) -> dict[str, Any]:
        """Turn a held job down."""
        return dict(await self._gateway.server.request("POST", f"{self._path}/reject"))

    async def reveal(self) -> dict[str, Any]:
        """The unmasked ``steps`` of someone else's held job. The audit trail says who asked."""
        return dict(await self._gateway.server.request("POST", f"{self._path}/reveal"))

    async def retry(
        self,
        *,
        skipped: bool = False,
        steps: Sequence[Step] | None = None,
        on_failure: Sequence[Step] = (),
        vars: Mapping[str, str] | None = None,
    ) -> Self:
        """A new job for the agents that failed, and the ``skipped`` ones too if asked.

        Secret params are erased when a job ends, so one that had any needs its ``steps`` again, and with
        them its ``on_failure`` and ``vars``. So does one whose stored files are gone.
        """
        body = {"skipped": skipped, **(plan_json(steps, on_failure, vars) if steps else {})}
        return type(self)(
            self._gateway, (await self._gateway.server.request("POST", f"{self._path}/retry", body))["id"]
        )
