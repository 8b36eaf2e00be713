"""Replaces the agent's credential while it runs.

The agent makes the next secret, and has it on disk before the server hears of its digest. Both stay there until
the server is known to have taken the new one. So after a crash or a cut at any moment, one of the two is good.
"""

import hashlib
import logging
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import trio

from .._api.providers import Connection, Endpoint, Read, Write
from ..protocol import Blob, ConfigError, Refused, Unreachable, ungrouped
from ..support import Credential, sync_dir

T = TypeVar("T")

_Opener = Callable[[Credential], AbstractAsyncContextManager[Endpoint]]

log = logging.getLogger("cheetah.agent")


def next_file(file: Path) -> Path:
    return file.with_suffix(".next")


def _digest(credential: Credential) -> str:
    return hashlib.sha256(credential.token.partition(".")[0].encode()).hexdigest()


class Rotating:
    """An `Endpoint` whose credential, kept in ``file``, can change. With no file it cannot."""

    def __init__(
        self,
        endpoint: Endpoint,
        credential: Credential,
        file: Path | None,
        reopen: Callable[[Credential], Awaitable[Endpoint]],
    ) -> None:
        self.can_rotate = file is not None
        self._endpoint = endpoint
        self._credential = credential
        self._file = file
        self._reopen = reopen
        self._next = Credential.load(next_file(file)) if file else None
        self._turn = trio.Lock()

    async def propose(self) -> str | None:
        """The digest of the next secret, once that is on disk. None if it cannot be kept."""
        assert self._file
        async with self._turn:
            try:
                self._settle()
                if self._next is None:
                    pin = self._credential.fingerprint
                    token = f"cha_{secrets.token_urlsafe(32)}{f'.{pin}' if pin else ''}"
                    proposed = replace(self._credential, token=token)
                    with trio.CancelScope(shield=True):
                        await trio.to_thread.run_sync(proposed.save, next_file(self._file))
                    self._next = proposed
            except (OSError, ConfigError) as error:
                log.error("cannot store a new credential, so the old one stays: %s", error)
                return None
            return _digest(self._next)

    async def confirm(self, digest: str) -> None:
        """The server has taken the secret with this digest."""
        async with self._turn:
            if self._next and _digest(self._next) == digest:
                await self._use(self._next)
                self._settle_if_possible()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Connection]:
        async with AsyncExitStack() as stack:
            connection = await self._attempt(lambda endpoint: stack.enter_async_context(endpoint.connect()))
            self._settle_if_possible()
            yield connection

    async def upload(self, command_id: str, read: Read) -> Blob:
        used = self._credential
        try:
            return await self._endpoint.upload(command_id, read)
        except Refused as error:
            if await self._has_moved_on(
                used, error
            ):  # What was read is gone, so its sender has to start over.
                raise Unreachable("the agent's credential changed during the upload") from None
            raise

    async def download(self, command_id: str, sha256: str, write: Write) -> None:
        await self._attempt(lambda endpoint: endpoint.download(command_id, sha256, write))

    async def _attempt(self, request: Callable[[Endpoint], Awaitable[T]]) -> T:
        while True:
            used = self._credential
            try:
                return await request(self._endpoint)
            except Refused as error:
                if not await self._has_moved_on(used, error):
                    raise

    async def _has_moved_on(self, used: Credential, error: Refused) -> bool:
        """Whether there is a newer credential to try than the one that was refused."""
        async with self._turn:
            if error.code == "unauthorized" and used == self._credential and self._next:
                await self._use(self._next)
        return error.code == "unauthorized" and used != self._credential

    async def _use(self, credential: Credential) -> None:
        if credential != self._credential:
            self._endpoint = await self._reopen(credential)
            self._credential = credential

    def _settle(self) -> None:
        """If the next credential is the one in use, it takes the place of the old one on disk."""
        if self._file and self._next == self._credential:
            os.replace(next_file(self._file), self._file)
            self._next = None
            sync_dir(self._file.parent)
            log.info("the agent has a new credential")

    def _settle_if_possible(self) -> None:
        try:
            self._settle()
        except OSError as error:
            log.error("the new credential has to stay beside the old one: %s", error)


@asynccontextmanager
async def open_rotating(
    opener: _Opener, credential: Credential, file: Path | None
) -> AsyncIterator[Rotating]:
    over = trio.Event()

    async def hold(credential: Credential, task_status: trio.TaskStatus[Endpoint]) -> None:
        """Each endpoint stays open to the end, since connections that were made through it go on."""
        async with opener(credential) as endpoint:
            task_status.started(endpoint)
            await over.wait()

    with ungrouped():
        async with opener(credential) as first, trio.open_nursery() as nursery:
            yield Rotating(first, credential, file, partial(nursery.start, hold))
            over.set()
