"""What ``client.on`` does. It is written once, here, and `cheetah_sdk.typed` puts two faces on it."""

import os
import time
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self
from weakref import WeakValueDictionary

import anyio
from anyio.to_thread import run_sync

from cheetah_core.protocol import CAPTURE, CheetahError, Refused

from .._command import AsyncCommand
from .._lease import AsyncLease
from .._types import AgentInfo, CommandError, Record, SendOptions
from .catalog import TAB, Catalog, Signature
from .results import AnyResult

_FRESH_S = 60
_CLOSE_S = 10
_UNSET = SendOptions()
_GONE = ("target_not_found", "tab_closed")


class Sender(Protocol):
    """As much of `AsyncClient` as is needed here."""

    async def call(self, agent: str, action: str, params: Any, options: SendOptions | None) -> Record: ...

    async def send(
        self, agent: str, action: str, params: Any, options: SendOptions | None
    ) -> AsyncCommand: ...

    async def agent(self, name: str) -> AgentInfo: ...

    async def parser_request(self, source: str | os.PathLike[str]) -> dict[str, Any]: ...

    def lease(
        self, agent: str, target: Mapping[str, int | str]
    ) -> AbstractAsyncContextManager[AsyncLease]: ...


class Catalogs:
    """What each agent offered when it was last asked after. An agent can be upgraded at any time."""

    def __init__(self, client: Sender) -> None:
        self._client = client
        self._by_agent: dict[str, tuple[Catalog, float]] = {}
        self._by_description = WeakValueDictionary[str | None, Catalog]()
        self._asking: dict[str, anyio.Event] = {}

    def fresh(self, agent: str) -> Catalog | None:
        catalog, until = self._by_agent.get(agent, (None, 0.0))
        return catalog if time.monotonic() < until else None

    def last(self, agent: str) -> Catalog | None:
        return self._by_agent.get(agent, (None,))[0]

    def forget(self, agent: str) -> None:
        self._by_agent.pop(agent, None)

    async def as_of(self, agent: str, record: Record) -> Catalog | None:
        """The one under which a result was given, unless the agent has changed again since."""
        if record.description is None:
            return None
        if not ((catalog := self.last(agent)) and catalog.description.startswith(record.description)):
            self.forget(agent)
            with suppress(CheetahError):  # The command has run, so its result must not be lost over this.
                catalog = await self.fetch(agent)
        return catalog if catalog and catalog.description.startswith(record.description) else None

    async def fetch(self, agent: str) -> Catalog:
        """Calls that come together share one request."""
        while (asking := self._asking.get(agent)) is not None:
            await asking.wait()
            if catalog := self.fresh(agent):
                return catalog
        self._asking[agent] = anyio.Event()
        try:
            info = await self._client.agent(agent)
            catalog = self._by_description.get(info.description) or Catalog(
                info.actions or (), info.description
            )
            self._by_description[info.description] = catalog
            self._by_agent[agent] = catalog, time.monotonic() + (_FRESH_S if info.actions else 0)
            return catalog
        finally:
            self._asking.pop(agent).set()


@dataclass(frozen=True)
class Caller:
    """Sends commands to one agent, all with the same options."""

    client: Sender
    catalogs: Catalogs
    agent: str
    options: SendOptions | None = None
    opened: AnyResult | None = None  # For a tab, the result of making it.

    def using(self, options: SendOptions) -> Self:
        given = {key: value for key, value in vars(options).items() if value != getattr(_UNSET, key)}
        return replace(self, options=replace(self.options or _UNSET, **given))

    @property
    def _kind(self) -> str | None:
        return next(iter(self.options.target or ()), None) if self.options else None

    def method_names(self) -> list[str]:
        catalog = self.catalogs.last(self.agent)
        return list(catalog.methods) if catalog else []

    async def invoke(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> AnyResult:
        signature, params = await self._bind(name, args, kwargs)
        record = await _ended(self.client.call(self.agent, signature.name, params, self.options))
        return await self._result(signature, record)

    async def _bind(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Signature, Any]:
        """A call is refused only by a description that was fetched for it."""
        kind = self._kind
        if catalog := self.catalogs.fresh(self.agent):
            try:
                signature = catalog.find(self.agent, name, kind)
                return signature, signature.bind(args, kwargs)
            except Refused:
                pass
        signature = (await self.catalogs.fetch(self.agent)).find(self.agent, name, kind)
        return signature, signature.bind(args, kwargs)

    async def _result(self, signature: Signature, record: Record) -> AnyResult:
        if catalog := await self.catalogs.as_of(self.agent, record):
            signature = catalog.variant(signature.name, self._kind) or signature
        record.raise_for_status()
        if record.erased or record.secrets == "masked":  # Its fields would be masks, or None.
            raise Refused(
                "result_erased",
                f"{record.action} was applied as command {record.id}, but its result has been read and erased",
            )
        return AnyResult(record, signature.result)

    @asynccontextmanager
    async def open_tab(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> AsyncIterator["Caller"]:
        """The tab is closed however the block ends, and also if its page never loaded."""
        signature, params = await self._bind("create_tab", args, kwargs)
        # A key stands for one command, so it cannot be handed on to those of the tab.
        options = replace(self.options or _UNSET, idempotency_key=None, target=None, lease=None)
        creation = await self.client.send(self.agent, signature.name, params, options)
        record = lease = None
        async with AsyncExitStack() as leasing:
            try:
                record = await _ended(creation.result())
                opened = await self._result(signature, record)
                target = {TAB: opened[TAB]}
                lease = await leasing.enter_async_context(self.client.lease(self.agent, target))
                yield replace(self, options=lease.bound(options), opened=opened)
            except BaseException as error:
                try:
                    await self._close_tab(creation, record, lease, options)
                except CheetahError as also:
                    error.add_note(f"also: {also}")
                raise
            await self._close_tab(creation, record, lease, options)

    async def _close_tab(
        self, creation: AsyncCommand, created: Record | None, lease: AsyncLease | None, options: SendOptions
    ) -> None:
        with anyio.move_on_after(_CLOSE_S, shield=True) as patience:
            if created is None:  # Even a cancelled command's payload names the tab that it made.
                await creation.cancel()
                created = await _ended(creation.result())
            if (tab_id := (created.payload or {}).get(TAB)) is None:
                return
            plain = SendOptions(target={TAB: tab_id}, tags=options.tags, sensitive=options.sensitive)
            # Under the lease while that holds, so that nobody who waits for the tab gets in first.
            for each in (lease.bound(plain), plain) if lease else (plain,):
                record = await _ended(self.client.call(self.agent, "close_tab", None, each))
                code = record.error and record.error.code
                if code != "lease_lost":
                    break
            if code not in _GONE:
                record.raise_for_status()
        if patience.cancelled_caught:
            raise Refused("timeout", f"the tab on {self.agent} was not closed within {_CLOSE_S} s")

    async def parse(self, source: str | os.PathLike[str], options: Mapping[str, Any] | None) -> Any:
        request = await self.client.parser_request(source)
        record = await self._capture(parsers=[{**request, "options": dict(options)} if options else request])
        return record.evidence["parsers"][request["output_key"]]["data"]

    async def screenshot(
        self, path: str | os.PathLike[str] | None, full_page: bool, selector: str | None
    ) -> bytes:
        framing: dict[str, Any] = {"screenshot_full_page": True} if full_page else {}
        if selector is not None:
            framing["screenshot_selector"] = selector
        record = await self._capture(screenshot=True, **framing)
        if (image := record.screenshot) is None:
            for error in record.evidence.get("capture_errors", ()):
                if error["phase"] == "screenshot":
                    raise Refused(error["code"], f"no screenshot was taken: {error['message']}")
            raise Refused("invalid_payload", f"{self.agent} sent no screenshot, and no reason")
        if path is not None:
            await run_sync(Path(path).write_bytes, image)
        return image

    async def _capture(self, **wanted: Any) -> Record:
        """``wanted`` is laid over the capture options that are in use, such as how to settle."""
        capture = {**(self.options or _UNSET).to_json().get("capture", {}), **wanted}
        return (await self.using(SendOptions(capture=capture)).invoke(CAPTURE, (), {})).record


async def _ended(waiting: Awaitable[Record]) -> Record:
    """The record, also from a client that was opened with ``check``."""
    try:
        return await waiting
    except CommandError as error:
        return error.record
