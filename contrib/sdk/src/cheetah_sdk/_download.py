"""Copying from an agent."""

import os
import posixpath
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from cheetah_core import (
    Blob,
    Files,
    Refused,
    path_from_text,
    path_to_text,
    validate,
)

from ._history import AsyncHistory
from ._transfer import Copy, Transfer, local_errors
from ._types import CommandError


class Download(Copy):
    """Names come from the agent, so everything is written through `Files`, confined to the destination."""

    _files: Files

    async def run(self, remote: str, local: str | os.PathLike[str]) -> Transfer:
        target = Path(local).absolute()
        # The name is the one that the caller typed, and never what the agent says that it resolved to.
        name = posixpath.basename(remote.rstrip("/"))
        contents_only = name in ("", ".", "..")
        if (target.is_dir() or os.fspath(local).endswith("/")) and not contents_only:
            root, target = target, target / path_from_text(name)
        else:
            root = target = target.resolve()
        with local_errors(root):
            root.parent.mkdir(parents=True, exist_ok=True)
        self._files = Files(root.parent, roots=[root])
        self.done.path = str(target)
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
        page = await self._call("list_dir", {"path": remote})
        if page["path"] in above:
            raise Refused("link_loop", f"{remote} is a link to a folder that holds it")
        mode, above = _mode(page), (*above, page["path"])
        await run_sync(self._make_folder, target, mode | 0o700 if keep_mode else None)
        async with self._folder_work() as tasks:
            while True:
                for entry in page["entries"]:
                    with self._noting_failure():
                        name = _own_name(entry["name"], remote)
                        paths = posixpath.join(remote, name), target / path_from_text(name)
                        if entry["type"] == "file":
                            await self._beside_others(tasks, partial(self._file, *paths))
                        else:
                            await (self._folder if entry["type"] == "directory" else self._anything)(
                                *paths, above
                            )
                if not page["has_more"]:
                    break
                page = await self._call("list_dir", {"path": remote, "cursor": page["next_cursor"]})
        if keep_mode:
            await run_sync(self._make_folder, target, mode)

    def _make_folder(self, target: Path, mode: int | None) -> None:
        with local_errors(target):
            with (
                self._files.open_parent(path_to_text(target), write=True, create=True) as (parent, name),
                suppress(FileExistsError),
            ):
                os.mkdir(name, dir_fd=parent)
            with self._files.open_dir(path_to_text(target)) as folder:
                if mode is not None:
                    os.fchmod(folder, mode)

    async def _file(self, remote: str, target: Path) -> None:
        record = await self._call_watching(
            "send_file",
            {"path": remote},
            lambda event: self._on_progress(remote, event["bytes"] // 2, event["total"]),
        )
        sent = record.payload or {}
        blob = validate(Blob, {"sha256": sent.get("sha256"), "size": sent.get("size")})
        with local_errors(target), await run_sync(self._files.stage, path_to_text(target)) as staged:

            async def write(chunk: bytes) -> None:
                await run_sync(staged.write, chunk)
                self._on_progress(remote, (blob.size + staged.size) // 2, blob.size)

            await AsyncHistory(lambda: self._session).stream_blob(record.id, blob.sha256, write)
            await run_sync(lambda: staged.publish(mode=_mode(sent)))
        self.done.files.append({"path": str(target), **blob.model_dump()})


def _own_name(name: object, folder: str) -> str:
    if not isinstance(name, str) or name in ("", ".", "..") or "/" in name or "\0" in name:
        raise Refused("unsafe_name", f"the agent listed {name!r} in {folder}, which is not a file's own name")
    return name


def _mode(payload: dict[str, Any]) -> int:
    try:
        return int(payload["mode"], 8) & 0o777
    except (KeyError, TypeError, ValueError):
        raise Refused("invalid_payload", "the agent gave no valid mode") from None
