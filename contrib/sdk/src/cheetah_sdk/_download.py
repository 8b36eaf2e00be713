"""Copying from an agent."""

import os
import re
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from anyio import from_thread
from anyio.to_thread import run_sync

from cheetah_core import Files
from cheetah_core.copying import Receiving, Wire, read_manifest
from cheetah_core.protocol import Blob, PolicyDenied, Refused, path_from_text, path_to_text

from ._command import AsyncCommand, Gateway
from ._copy import Copy, concluded, explain, is_incomplete, local_text, own_name, unless_too_old
from ._history import fetch_blob, require_digest
from ._transfer import CopyOptions, OnProgress, Transfer
from ._types import Record, SendOptions, Step

_LISTING = "list_dir"


def _read_sent(payload: Any) -> tuple[Blob, int]:
    """The file that a released agent has left with the server, and its mode."""
    match payload:
        case {"sha256": str(sha256), "size": int(size), "mode": str(mode)} if re.fullmatch(
            "[0-7]{1,6}", mode
        ):
            return Blob(sha256=sha256, size=size), int(mode, 8) & 0o777
    raise Refused("invalid_payload", "the agent's answer is malformed: it names no file and mode")


class Download(Copy):
    """Names come from the agent, so everything is written through `Files`, confined to the destination.

    Only the agent knows whether the path is a folder. So the command asks for ``list_dir`` too, and where just
    that is denied, asks again without.
    """

    def __init__(
        self,
        gateway: Gateway,
        remote: str,
        options: SendOptions | None,
        copy: CopyOptions | None,
        on_progress: OnProgress | None = None,
    ) -> None:
        super().__init__(gateway, remote or ".", options, copy, on_progress)
        self._asked = {"path": self._source, **self._params("follow_links")}
        # The name is the one that the caller typed, and never what the agent says that it resolved to.
        self._name = own_name(remote)
        self._may_be_file = self._name is not None and not remote.endswith("/")

    def _aim(self, local: str | os.PathLike[str]) -> None:
        target = Path(local_text(local)).absolute()
        if self._name and (os.path.isdir(target) or os.fspath(local).endswith("/")):
            root, target = target, target / path_from_text(self._name)
        else:
            root = target = Path(os.path.realpath(target))
        self._target = target
        self._local = self._side(Files(root.parent, roots=[root]))

    async def run(self, agent: str, local: str | os.PathLike[str]) -> Transfer:
        self._aim(local)
        ask = partial(self._run, agent, "send_file", self._asked, self._receive)
        record = await ask(also=[*self._options.also, _LISTING])
        if (
            self._is_repeat
        ):  # Its output went to whoever asked first. Reading again moves only what is not here.
            record = await ask(also=[*self._options.also, _LISTING], idempotency_key=None)
        if (
            self._may_be_file
            and record.status == "denied"
            and record.error
            and _LISTING in record.error.message
        ):
            again = await ask(idempotency_key=None)
            record = record if again.error and again.error.code == "is_directory" else again
        as_blob = partial(self._as_blob, agent, record) if self._is_plain and self._may_be_file else None
        return await unless_too_old(record, as_blob) or self._conclude(record)

    async def as_step(self, on: str) -> Step:
        step = Step("send_file", self._asked, SendOptions(also=[_LISTING]))
        if self._may_be_file:
            body = {"on": on, "steps": [step.to_json()]}
            for agent in (await self._gateway.server.request("POST", "/v1/dry-run", body, repeatable=True))[
                "agents"
            ]:
                for side in (agent["steps"][0]["central"], agent["steps"][0]["local"]):
                    if side["decision"] == "deny" and _LISTING in side["reason"]:
                        return Step("send_file", self._asked)
        return step

    async def save(self, command_id: str, local: str | os.PathLike[str]) -> Transfer:
        self._aim(local)
        command = AsyncCommand(self._gateway, command_id, check=False)
        return self._conclude(await self._converse(command, self._receive, is_live=False))

    def _real_target(self) -> str:
        try:
            real = self._local.resolve(str(self._target), write=True)
            if not self._copy.dry_run:
                self._local.files.workdir.mkdir(parents=True, exist_ok=True)
        except (OSError, PolicyDenied) as error:
            raise explain(path_to_text(self._target), error) from None
        return real

    def _receive(self, wire: Wire) -> None:
        entries = read_manifest(wire)
        with closing(self._local):
            Receiving(self._local, entries, self._real_target(), keeps_first_mode=bool(self._name)).receive(
                wire
            )

    def _conclude(self, record: Record) -> Transfer:
        report = self._local.report
        if not (is_incomplete(record) and report.failures):
            record.raise_for_status()
        transfer = Transfer(
            path_to_text(self._target), changes=report.changes, moved_bytes=report.moved_bytes
        )
        return concluded(transfer, report.whole, ((each.code, each.message) for each in report.failures))

    async def _as_blob(self, agent: str, refusal: Record) -> Transfer:
        record = await self._run(agent, "send_file", {"path": self._source}, idempotency_key=None)
        (refusal if record.error and record.error.code == "is_directory" else record).raise_for_status()
        sent, mode = _read_sent(record.payload)
        path = path_to_text(self._target)
        try:
            with await run_sync(lambda: self._local.files.stage(path_to_text(self._real_target()))) as staged:

                def write(chunk: bytes) -> None:
                    staged.write(chunk)
                    if self._on_progress:
                        from_thread.run_sync(self._on_progress, self._source, staged.size, sent.size)

                await fetch_blob(self._gateway, record.id, sent.sha256, write)
                require_digest(staged.sha256, sent.sha256)
                await run_sync(lambda: staged.publish(mode=mode))
        except OSError as error:
            raise explain(path, error) from None
        transfer = Transfer(path, changes={"updated": ["."]}, moved_bytes=staged.size)
        return concluded(transfer, {"": (staged.size, sent.sha256)}, ())
