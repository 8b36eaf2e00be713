"""A target held across commands."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

import anyio

from cheetah_core.protocol import CheetahError, ungrouped

from ._command import AsyncCommand
from ._types import Record, SendOptions

T = TypeVar("T")
# `AsyncClient.call` or `AsyncClient.send`.
_Method = Callable[[str, str, Mapping[str, Any] | None, SendOptions | None], Awaitable[T]]

_RELEASE_S = 5


class AsyncLease:
    """Its commands go to the held target. If the lease has been lost, they fail with ``lease_lost``."""

    def __init__(
        self,
        call: _Method[Record],
        send: _Method[AsyncCommand],
        agent: str,
        target: Mapping[str, int | str],
        grant: Mapping[str, Any],
    ) -> None:
        self.fence: int = grant["fence"]  # Greater than that of any earlier lease in this run of the agent.
        self._call, self._send = call, send
        self._agent = agent
        self._binding = {"target": target, "lease": grant["token"]}

    def bound(self, options: SendOptions | None = None) -> SendOptions:
        """``options`` with the held target and the lease's token, for any other way of sending a command."""
        return replace(options or SendOptions(), **self._binding)

    async def call(
        self, action: str, params: Mapping[str, Any] | None = None, options: SendOptions | None = None
    ) -> Record:
        """`AsyncClient.call`, on the held target."""
        return await self._call(self._agent, action, params, self.bound(options))

    async def send(
        self, action: str, params: Mapping[str, Any] | None = None, options: SendOptions | None = None
    ) -> AsyncCommand:
        """`AsyncClient.send`, on the held target."""
        return await self._send(self._agent, action, params, self.bound(options))


@asynccontextmanager
async def open_lease(
    call: _Method[Record],
    send: _Method[AsyncCommand],
    agent: str,
    target: Mapping[str, int | str],
    ttl_ms: int,
    wait_ms: int | None,
) -> AsyncIterator[AsyncLease]:
    options = SendOptions(target=target, timeout_ms=wait_ms)
    grant = (await call(agent, "acquire_lease", {"ttl_ms": ttl_ms}, options)).raise_for_status().payload or {}

    async def renew() -> None:
        while True:
            await anyio.sleep(ttl_ms / 3000)
            with suppress(CheetahError):  # The lease's own commands report its loss.
                await call(
                    agent,
                    "renew_lease",
                    {"token": grant["token"], "ttl_ms": ttl_ms},
                    SendOptions(queue_ms=ttl_ms),
                )

    try:
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(renew)
                yield AsyncLease(call, send, agent, target, grant)
                tasks.cancel_scope.cancel()
    finally:
        # One that cannot be released runs out by itself.
        with anyio.move_on_after(_RELEASE_S, shield=True), suppress(CheetahError):
            await call(agent, "release_lease", {"token": grant["token"]}, None)
