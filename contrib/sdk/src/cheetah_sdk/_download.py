"""Copying from an agent."""

import os
import posixpath
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

from anyio import from_thread
from anyio.to_thread import run_sync
from pydantic import ConfigDict, Field

from cheetah_core import Files, StagedFile
from cheetah_core.protocol import Model, Refused, Sha256, path_from_text, path_to_text, validate

from ._history import fetch_blob, require_digest
from ._transfer import Copy, Transfer, check_descent, local_errors, local_text
from ._types import CommandError


class _Answer(Model):
    model_config = ConfigDict(extra="ignore")


class _WithMode(_Answer):
    mode: Annotated[str, Field(pattern=r"^[0-7]{1,6}$")]

    @property
    def permissions(self) -> int:
        """Never setuid, setgid or sticky."""
        return int(self.mode, 8) & 0o777


class _Sent(_WithMode):
    sha256: Sha256
    size: int


class _Entry(_Answer):
    name: str
    type: str


class _Page(_WithMode):
    path: str
    entries: list[_Entry]
    next_cursor: str | None


A = TypeVar("A", bound=_Answer)


class Download(Copy):
    """Names come from the agent, so everything is written through `Files`, confined to the destination."""

    _files: Files

    async def run(self, remote: str, local: str | os.PathLike[str]) -> Transfer:
        target = Path(local_text(local)).absolute()
        # The name is the one that the caller typed, and never what the agent says that it resolved to.
        name = posixpath.basename(remote.rstrip("/"))
        contents_only = name in ("", ".", "..")
        if (os.path.isdir(target) or os.fspath(local).endswith("/")) and not contents_only:
            root, target = target, target / path_from_text(name)
        else:
            root = target = Path(os.path.realpath(target))
        self._files = Files(root.parent, roots=[root])
        self.done.path = path_to_text(target)
        await self._anything(remote or ".", target, (), keep_mode=not contents_only)
        return self._finish()

    async def _anything(
        self, remote: str, target: Path, above: tuple[str, ...], *, keep_mode: bool = True
    ) -> None:
        try:
            await self._file(remote, target)
        except CommandError as error:
            if error.code != "is_directory":
                raise
            await self._folder(remote, target, above, keep_mode=keep_mode)

    async def _folder(
        self, remote: str, target: Path, above: tuple[str, ...], *, keep_mode: bool = True
    ) -> None:
        page = _read(_Page, await self._call("list_dir", {"path": remote}), remote)
        mode, above = page.permissions, check_descent(remote, page.path, above)
        await run_sync(self._make_folder, target, mode | 0o700 if keep_mode else None)
        async with self._folder_work() as tasks:
            while True:
                for entry in page.entries:
                    with self._noting_failure():
                        name = _own_name(entry.name, remote)
                        paths = posixpath.join(remote, name), target / path_from_text(name)
                        if entry.type == "file":
                            await self._beside_others(tasks, partial(self._file, *paths))
                        else:
                            await (self._folder if entry.type == "directory" else self._anything)(
                                *paths, above
                            )
                if (cursor := page.next_cursor) is None:
                    break
                page = _read(_Page, await self._call("list_dir", {"path": remote, "cursor": cursor}), remote)
                if page.next_cursor == cursor:
                    raise Refused("invalid_payload", f"the agent's listing of {remote} never ends")
        if keep_mode:
            await run_sync(self._make_folder, target, mode)

    def _make_folder(self, target: Path, mode: int | None) -> None:
        with local_errors(target):
            self._files.workdir.mkdir(parents=True, exist_ok=True)
            with (
                self._files.open_parent(path_to_text(target), write=True, create=True) as (parent, name),
                suppress(FileExistsError),
            ):
                os.mkdir(name, dir_fd=parent)
            with self._files.open_dir(path_to_text(target)) as folder:
                if mode is not None:
                    os.fchmod(folder, mode)

    def _stage(self, target: Path) -> StagedFile:
        self._files.workdir.mkdir(parents=True, exist_ok=True)
        return self._files.stage(path_to_text(target))

    async def _file(self, remote: str, target: Path) -> None:
        record = await self._call_watching(
            "send_file",
            {"path": remote},
            lambda event: self._on_progress(remote, event["bytes"] // 2, _total(event)),
        )
        sent = _read(_Sent, record.payload, remote)
        with local_errors(target), await run_sync(self._stage, target) as staged:

            def write(chunk: bytes) -> None:
                staged.write(chunk)
                from_thread.run_sync(self._on_progress, remote, (sent.size + staged.size) // 2, sent.size)

            await fetch_blob(self._gateway, record.id, sent.sha256, write)
            require_digest(staged.sha256, sent.sha256)
            await run_sync(lambda: staged.publish(mode=sent.permissions))
        self.done.files.append({"path": path_to_text(target), "sha256": sent.sha256, "size": staged.size})


def _own_name(name: str, folder: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise Refused("unsafe_name", f"the agent listed {name!r} in {folder}, which is not a file's own name")
    return name


def _total(event: dict[str, object]) -> int:
    return total if isinstance(total := event.get("total"), int) else 0


def _read(model: type[A], payload: object, remote: str) -> A:
    try:
        return validate(model, payload)
    except Refused as error:
        raise Refused("invalid_payload", f"the agent's answer about {remote} is malformed: {error}") from None
