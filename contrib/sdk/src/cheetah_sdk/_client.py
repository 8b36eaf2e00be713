"""The client. Its behaviour is written once, here; the blocking one wraps it."""

import os
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

import anyio
from anyio.abc import TaskStatus

from cheetah_core.protocol import ConfigError, Outcome, encode, new_command_id, ungrouped
from cheetah_core.support import Credential, find_login

from ._channel import Channel
from ._command import AsyncCommand, Gateway
from ._events import Event, read_events
from ._history import AsyncHistory
from ._http import Server
from ._job import AsyncJob, plan_json
from ._lease import AsyncLease, open_lease
from ._parsers import parser_request
from ._streams import Spawn
from ._transfer import CopyOptions, LocalPaths, OnProgress, Transfer
from ._types import AgentInfo, Record, SendOptions, Step

if TYPE_CHECKING:
    from ._typed.caller import Caller, Catalogs
    from .actions import AsyncActions
    from .typed import AsyncActionsBase

A = TypeVar("A", bound="AsyncActionsBase")


class AsyncClient:
    """A connection to a server, for use in ``async with`` on asyncio or trio.

    With no ``url`` and ``token`` it uses ``CHEETAH_URL`` and ``CHEETAH_TOKEN``, or the stored login.
    A command's own failure comes back in its record. A request that the server turns down raises
    `Refused`, and a server that cannot be reached raises `Unreachable`.

    :param check: Raise `CommandError` for a command that was not applied.
    :param retry_s: How long to ride out the absence of a server that has answered before.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, check: bool = False, retry_s: float = 60
    ) -> None:
        self.history = AsyncHistory(lambda: self._gateway)  # An `AsyncHistory`.
        self._url, self._token = url, token
        self._check = check
        self._retry_s = retry_s
        self._embed: Callable[[], AbstractContextManager[Credential]] | None = None
        self._stack = AsyncExitStack()
        self._open: Gateway | None = None

    @classmethod
    def embedded(cls, *, check: bool = False, **agent: Any) -> Self:
        """A client with its own server, and one agent named ``local``, all in this process.

        The keywords are `cheetah_local.open_embedded`'s: ``allow``, ``roots``, ``origins``, ``plugins``,
        ``enable``, ``workdir`` and ``config``. With no ``allow``, everything is allowed.
        """
        try:
            from cheetah_local import open_embedded
        except ImportError:
            raise ConfigError("running with no server needs the cheetah-local package") from None
        client = cls(check=check, retry_s=5)
        client._embed = lambda: open_embedded(**agent)
        return client

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            if self._embed:
                embedded = self._embed()
                with anyio.CancelScope(shield=True):
                    credential = await anyio.to_thread.run_sync(embedded.__enter__)
                stack.push_async_callback(
                    _shielded, anyio.to_thread.run_sync, embedded.__exit__, None, None, None
                )
            else:
                credential = self._credential()
            server = Server(credential, self._retry_s)
            stack.push_async_callback(_shielded, server.connection.aclose)
            tasks = await stack.enter_async_context(anyio.create_task_group())
            # Shielded, so that a cancelled call can still cancel its command.
            serving, channel = anyio.CancelScope(shield=True), Channel(server)
            stack.callback(serving.cancel)
            self._open = Gateway(server, channel, await tasks.start(_serve, serving, channel))
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        # The body's exception is not passed to the task group, which would wrap it.
        with ungrouped():
            await self._stack.aclose()

    def _credential(self) -> Credential:
        if self._token is not None and (url := self._url or os.environ.get("CHEETAH_URL")):
            return Credential(url, self._token)
        login = find_login()
        if login is None:
            raise ConfigError(
                "no server is configured; run `cheetah login`, set CHEETAH_URL and CHEETAH_TOKEN, "
                "or give Client a url and a token"
            )
        # A stored token goes to its own server and no other.
        if self._url is not None and self._url.rstrip("/") != login.url:
            raise ConfigError(f"the stored login is for {login.url}; give a token for {self._url}")
        return Credential(login.url, login.token if self._token is None else self._token)

    @property
    def _gateway(self) -> Gateway:
        if self._open is None:
            raise ConfigError("use the client inside `async with`")
        return self._open

    async def call(
        self,
        agent: str,
        action: str,
        params: Mapping[str, Any] | None = None,
        options: SendOptions | None = None,
    ) -> Record:
        """Send a command, wait for its end and return its whole record. Cancelling the call cancels it."""
        if options and (options.input is True or options.pass_output):
            raise ConfigError(
                "live input and output that is passed through need `send`, which returns a handle"
            )
        record = await self._gateway.whole(await self._gateway.send("call", agent, action, params, options))
        return record.raise_for_status() if self._check else record

    async def send(
        self,
        agent: str,
        action: str,
        params: Mapping[str, Any] | None = None,
        options: SendOptions | None = None,
    ) -> AsyncCommand:
        """Return as soon as the server has stored the command."""
        outcome = Outcome.from_json(
            (await self._gateway.send("send", agent, action, params, options))["outcome"]
        )
        return AsyncCommand(self._gateway, outcome.id, check=self._check, outcome=outcome, options=options)

    @overload
    def on(self, agent: str) -> "AsyncActions": ...
    @overload
    def on(self, agent: str, types: type[A]) -> A: ...
    def on(self, agent: str, types: "type[AsyncActionsBase] | None" = None) -> "AsyncActionsBase":
        """One agent's actions as methods, third parties' too. Nothing is asked of the server until one is called.

        :param types: From a module that `cheetah actions --python` wrote, to tell a type checker of more actions.
        """
        from .actions import AsyncActions

        return (types or AsyncActions)(self._caller(agent))

    def _caller(self, agent: str) -> "Caller":
        from ._typed.caller import Caller

        return Caller(self, self._catalogs, agent)

    @cached_property
    def _catalogs(self) -> "Catalogs":
        from ._typed.caller import Catalogs

        return Catalogs(self)

    def events(
        self, *, after: str | None = None, types: Sequence[str] = (), follow: bool = False
    ) -> AsyncIterator[Event]:
        """The events that this token may see, oldest first and each once. Raises ``cursor_expired`` for a gap.

        :param after: An event's ``cursor``, or ``"now"``. With none it starts at the oldest that is kept.
        :param types: Globs, such as ``agent.*``. With none it gives every type.
        :param follow: Wait for more instead of ending, also through a server's absence of up to ``retry_s``.
        """
        return read_events(lambda: self._gateway.server, after, types, follow=follow)

    async def store_input(self, source: bytes | Iterable[bytes] | AsyncIterable[bytes]) -> str:
        """Keep input on the server, for the ``input`` of commands and steps that are sent within ten minutes."""

        async def chunks() -> AsyncIterator[bytes]:
            if isinstance(source, AsyncIterable):
                async for chunk in source:
                    yield chunk
            else:
                items = iter([source] if isinstance(source, bytes) else source)
                while (item := await anyio.to_thread.run_sync(next, items, None)) is not None:
                    yield item

        return str((await self._gateway.server.connection.request("POST", "/v1/inputs", chunks()))["id"])

    def command(self, command_id: str) -> AsyncCommand:
        """A handle on a command that was sent earlier."""
        return AsyncCommand(self._gateway, command_id, check=self._check)

    def lease(
        self, agent: str, target: Mapping[str, int | str], *, ttl_ms: int = 30_000, wait_ms: int | None = None
    ) -> AbstractAsyncContextManager[AsyncLease]:
        """Hold a target for the block, renewing as needed. If this process dies, it is free after ``ttl_ms``.

        Raises `CommandError` if the target is not free within ``wait_ms``, five minutes by default.
        """
        return open_lease(self.call, self.send, agent, target, ttl_ms, wait_ms)

    async def upload(
        self,
        agent: str,
        local_path: LocalPaths,
        remote_path: str | os.PathLike[str],
        options: SendOptions | None = None,
        *,
        copy: CopyOptions | None = None,
        on_progress: OnProgress | None = None,
    ) -> Transfer:
        """Copy a file or folder to an agent in one command. Into ``remote_path`` if that is a folder, or for a list.

        Raises `TransferError` if only some of it was copied. Cancelling it leaves each file whole or as it was.
        """
        from ._upload import Upload  # With `Files`, which most programs never need.

        upload = Upload(self._gateway, local_path, os.fspath(remote_path), options, copy, on_progress)
        return await upload.run(agent, self.store_input)

    async def download(
        self,
        agent: str,
        remote_path: str | os.PathLike[str],
        local_path: str | os.PathLike[str],
        options: SendOptions | None = None,
        *,
        copy: CopyOptions | None = None,
        on_progress: OnProgress | None = None,
    ) -> Transfer:
        """As `upload`, the other way."""
        from ._download import Download

        download = Download(self._gateway, os.fspath(remote_path), options, copy, on_progress)
        return await download.run(agent, local_path)

    async def upload_step(
        self,
        on: str,
        local_path: LocalPaths,
        remote_path: str | os.PathLike[str],
        copy: CopyOptions | None = None,
    ) -> Step:
        """Store the files on the server once, and return a step that copies them, for a job on ``on``.

        Start the job within ten minutes.
        """
        from ._upload import Upload

        upload = Upload(self._gateway, local_path, os.fspath(remote_path), None, copy)
        return await upload.as_step(self.store_input, on)

    async def download_step(
        self, on: str, remote_path: str | os.PathLike[str], copy: CopyOptions | None = None
    ) -> Step:
        """A step for a job on ``on``, by which each agent leaves the files with the server for `save_download`."""
        from ._download import Download

        return await Download(self._gateway, os.fspath(remote_path), None, copy).as_step(on)

    async def save_download(
        self,
        command_id: str,
        remote_path: str | os.PathLike[str],
        local_path: str | os.PathLike[str],
        copy: CopyOptions | None = None,
    ) -> Transfer:
        """Finish one agent's `download_step`, given the same ``remote_path`` and ``copy``."""
        from ._download import Download

        return await Download(self._gateway, os.fspath(remote_path), None, copy).save(command_id, local_path)

    async def start_job(
        self,
        on: str,
        steps: Sequence[Step],
        *,
        on_failure: Sequence[Step] = (),
        vars: Mapping[str, str] | None = None,
        batch: int | None = None,
        max_failures: int | None = None,
        queue_ms: int | None = None,
        tags: Sequence[str] = (),
        sensitive: bool = False,
    ) -> AsyncJob:
        """Run ``steps`` in order on each agent that matches ``on``, stopping there at the first that fails.

        :param on_failure: Run on an agent whose step failed. It still counts as failed.
        :param vars: If given, even empty, names in double braces in the steps' params are filled in.
        """
        body = {"id": new_command_id(), "on": on, **plan_json(steps, on_failure, vars), "batch": batch}
        rest = {"max_failures": max_failures, "queue_ms": queue_ms, "tags": tags, "sensitive": sensitive}
        return self.job(
            (await self._gateway.server.request("POST", "/v1/jobs", {**body, **rest}, repeatable=True))["id"]
        )

    def job(self, job_id: str) -> AsyncJob:
        """Attach to a job that was started earlier."""
        return AsyncJob(self._gateway, job_id)

    async def fan_out(
        self,
        on: str,
        action: str,
        params: Mapping[str, Any] | None = None,
        options: SendOptions | None = None,
        *,
        batch: int | None = None,
        max_failures: int | None = None,
    ) -> AsyncIterator[Record]:
        """Run one action as a job, and yield one record for each matching agent as it ends.

        The job starts when iteration does, and goes on if iteration stops.
        """
        options = options or SendOptions()
        step = Step(action, params or {}, replace(options, queue_ms=None, tags=(), sensitive=False))
        job = await self.start_job(
            on,
            [step],
            batch=batch,
            max_failures=max_failures,
            queue_ms=options.queue_ms,
            tags=options.tags,
            sensitive=options.sensitive,
        )
        async for record in job.records():
            yield record.raise_for_status() if self._check else record

    async def dry_run(
        self,
        on: str,
        steps: Sequence[Step],
        *,
        on_failure: Sequence[Step] = (),
        vars: Mapping[str, str] | None = None,
    ) -> list[dict[str, Any]]:
        """For each matching agent and each step, what central and local policy would decide. Nothing runs."""
        body = {"on": on, **plan_json(steps, on_failure, vars)}
        return list(
            (await self._gateway.server.request("POST", "/v1/dry-run", body, repeatable=True))["agents"]
        )

    async def agents(self, on: str | None = None) -> list[AgentInfo]:
        """The agents that this token may see, or those of them that match a selector."""
        found = await self.request("GET", "/v1/agents", query={"on": on})
        return [AgentInfo.from_json(agent) for agent in found["agents"]]

    async def agent(self, name: str) -> AgentInfo:
        """One agent, with the descriptors of its actions."""
        reply = await self._gateway.channel.ask(encode({"op": "agent", "name": name})[1:-1])
        return AgentInfo.from_json(reply["agent"])

    async def add_parser(
        self, engine: str, parser_id: str, version: str, definition: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Put a definition in the server's registry. A version never changes once added."""
        body = {"engine": engine, "parser_id": parser_id, "version": version, "definition": dict(definition)}
        return dict(await self._gateway.server.request("POST", "/v1/parsers", body, repeatable=True))

    async def parser_request(self, source: str | os.PathLike[str]) -> dict[str, Any]:
        """A required parser for a capture, from a definition's file or from ``[ENGINE/]ID@VERSION`` in the registry.

        A file is read by `read_definition`.
        """
        return await parser_request(self._gateway.server, source)

    async def request(
        self, method: str, path: str, body: Any = None, *, query: Mapping[str, Any] | None = None
    ) -> Any:
        """Call any REST route, such as those for tokens, labels and the audit trail. Returns its JSON."""
        return await self._gateway.server.request(method, path, body, query)


async def _serve(scope: anyio.CancelScope, channel: Channel, *, task_status: TaskStatus[Spawn]) -> None:
    with scope:
        async with anyio.create_task_group() as tasks:
            task_status.started(tasks.start_soon)
            await channel.serve()


async def _shielded(function: Callable[..., Any], *args: Any) -> None:
    with anyio.CancelScope(shield=True):
        await function(*args)
