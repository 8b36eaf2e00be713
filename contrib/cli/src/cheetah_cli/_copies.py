"""Carries out the copies that ``cheetah cp`` asks for, one agent's or a job's, and says how they went."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import anyio
import click

from cheetah_core.cli import echo_json
from cheetah_core.protocol import AGENT_NAME, path_to_text
from cheetah_core.support import printable
from cheetah_sdk import (
    AsyncClient,
    AsyncJob,
    CommandError,
    CopyOptions,
    Outcome,
    Refused,
    SendOptions,
    Step,
    Transfer,
    TransferError,
)

from . import _show
from ._connect import on_interrupt

_AGENTS_AT_ONCE = 8
_CHANGES = ("created", "updated", "adjusted", "deleted")


def is_many(on: str | None) -> bool:
    return on is not None and not re.fullmatch(AGENT_NAME, on)


def own_name(path: str) -> str | None:
    name = os.path.basename(path.rstrip("/"))
    return None if name in ("", ".", "..") else name


def say_if_held(outcome: Outcome) -> None:
    if outcome.status == "pending_approval":
        _show.say(f"waiting for someone else to run `cheetah approve {outcome.id}`")


@dataclass
class Copies:
    client: AsyncClient
    options: SendOptions
    copy: CopyOptions
    batch: int | None
    max_failures: int | None
    goes_on: bool  # After a source that fails.
    is_complete: bool = True
    transfers: list[tuple[str, Transfer]] = field(default_factory=list)

    async def attempt(
        self, where: str, work: Awaitable[Transfer], sources: str | list[str] = "", *, agent: str = ""
    ) -> None:
        try:
            transfer = await work
        except TransferError as error:
            self.is_complete, transfer = False, error.transfer
            for failure in error.failures:
                _show.say(f"{agent}: {failure.message}" if agent else failure.message)
        except (CommandError, Refused) as error:
            if not (self.goes_on or agent) or error.code == "agent_not_found":
                raise
            self.is_complete = False
            _show.say(f"{agent}: {error.message}" if agent and isinstance(error, Refused) else error.message)
            return
        parts = [transfer] if isinstance(sources, str) else _by_source(transfer, sources)
        self.transfers += [(where, part) for part in parts]

    async def _start(self, on: str, steps: list[Step]) -> AsyncJob:
        return await self.client.start_job(
            on,
            steps,
            batch=self.batch,
            max_failures=self.max_failures,
            queue_ms=self.options.queue_ms,
            tags=self.options.tags,
            sensitive=self.options.sensitive,
        )

    async def send_stored(self, on: str, steps: list[Step], *, detach: bool, as_json: bool) -> int:
        if not is_many(on) and len(steps) == 1:
            options = replace(self.options, **steps[0].options.to_json())
            command = await self.client.send(on, steps[0].action, steps[0].params, options)
            assert command.accepted
            if command.accepted.error:
                (await command.result()).raise_for_status()
            say_if_held(command.accepted)
            echo_json(command.accepted.to_json()) if as_json else click.echo(command.id)
            return 0
        job = await self._start(on, steps)
        if detach:
            echo_json(await job.get()) if as_json else click.echo(job.id)
            return 0
        from ._follow import follow_job

        if as_json:
            return await follow_job(self.client, job, as_json=True)
        with on_interrupt(job.cancel, hangup_leaves=True):
            await self._follow(job, self._tell)
        return int(not self.is_complete)

    async def _tell(self, agent: str, command_id: str) -> None:
        record = await self.client.command(command_id).result()
        payload, failures = record.payload or {}, [_show.verdict(record)] * (record.status != "applied")
        with suppress(KeyError, TypeError, AttributeError):
            changes = payload.get(
                "changes", {"updated": ["."]}
            )  # A file that came as a blob is always written.
            listed = _listed(changes) if self.copy.dry_run else []
            click.echo(_lines([*listed, f"{agent}:{payload['path']}: {self._counted(changes)}"]))
            failures = [failure["message"] for failure in payload.get("failures", ())] or failures
        for failure in failures:
            _show.say(f"{agent}: {failure}")

    async def _follow(self, job: AsyncJob, handle: Callable[[str, str], Awaitable[None]]) -> None:
        """Pass each agent's commands to ``handle`` as it ends."""
        room, seen = asyncio.Semaphore(_AGENTS_AT_ONCE), set()

        async def in_turn(agent: str, command_id: str) -> None:
            async with room:
                await handle(agent, command_id)

        async with asyncio.TaskGroup() as tasks:
            async for view in job.changes():
                if job.id not in seen:
                    seen.add(job.id)
                    _show.say(f"job {job.id} on {_show.count(sum(view['counts'].values()), 'agent')}")
                    if view["status"] == "pending_approval":
                        _show.say(f"waiting for someone else to run `cheetah approve {job.id}`")
                for agent in view["agents"]:
                    for command_id in () if agent["state"] == "running" else agent["commands"]:
                        if command_id not in seen:
                            seen.add(command_id)
                            tasks.create_task(in_turn(agent["name"], command_id))
        if view["status"] != "succeeded":
            self.is_complete = False
            counts = ", ".join(f"{count} {state}" for state, count in view["counts"].items() if count)
            _show.say(f"job {job.id} {view['status']}: {counts}")

    async def fetch(self, on: str, path: str, local: str) -> None:
        if not is_many(on):
            await self.attempt("", self.client.download(on, path, local, self.options, copy=self.copy))
            return

        async def save(agent: str, command_id: str) -> None:
            into = os.path.join(local, agent, "")
            await self.attempt("", self.client.save_download(command_id, path, into, self.copy), agent=agent)

        job = await self._start(on, [await self.client.download_step(on, path, self.copy)])
        try:
            await self._follow(job, save)
        except asyncio.CancelledError:
            with anyio.move_on_after(10, shield=True):
                await job.cancel()
            raise
        self.transfers.sort(key=lambda each: each[1].path)

    def _counted(self, changes: dict[str, list[str]]) -> str:
        verb = "would be " if self.copy.dry_run else ""
        counts = [f"{len(changes[change]):,} {verb}{change}" for change in _CHANGES if changes.get(change)]
        return ", ".join(counts) or "nothing to change"

    def show(self, *, as_json: bool) -> None:
        if as_json:
            echo_json({"transfers": [vars(transfer) for _, transfer in self.transfers]})
            return
        for where, transfer in self.transfers:
            summary = self._counted(transfer.changes)
            if not self.copy.dry_run:
                files = transfer.files
                is_file = len(files) == 1 and files[0]["path"] == transfer.path
                what = f"sha256 {files[0]['sha256']}" if len(files) == 1 else _show.count(len(files), "file")
                summary = f"{transfer.size:,} bytes, {what}" + (
                    "" if is_file and transfer.changes else f"; {summary}"
                )
            listed = _listed(transfer.changes) if self.copy.dry_run else []
            click.echo(_lines([*listed, f"{where}{transfer.path}: {summary}"]))


def _lines(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))


def _listed(changes: dict[str, list[str]]) -> list[str]:
    verbs = dict(zip(_CHANGES, ("create", "update", "adjust", "delete"), strict=True))
    return [
        f"{verb} {name}" for change, verb in verbs.items() for name in changes.get(change, ()) if name != "."
    ]


def _by_source(transfer: Transfer, sources: list[str]) -> list[Transfer]:
    folder = transfer.path.rstrip("/") + "/"
    parts = {
        name: Transfer(folder + name) for source in sources for name in [path_to_text(own_name(source) or "")]
    }
    for file in transfer.files:
        parts[file["path"].removeprefix(folder).partition("/")[0]].files.append(file)
    for change, names in transfer.changes.items():
        for name in names:
            first, slash, rest = name.partition("/")
            if first in parts:
                parts[first].changes.setdefault(change, []).append(rest or f".{slash}")
    found = [part for part in parts.values() if part.files or part.changes]
    for part in found[:1]:  # It is known only for the command as a whole.
        part.moved_bytes = transfer.moved_bytes
    return found
