"""Copying to an agent."""

import hashlib
import os
import stat
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any

from anyio.to_thread import run_sync

from cheetah_core.protocol import Blob, Refused, path_to_text, validate

from ._http import CHUNK_BYTES
from ._transfer import Copy, Transfer, check_descent, local_errors, local_text
from ._types import CommandError

_ASK_FIRST_BYTES = 8 * CHUNK_BYTES


class Upload(Copy):
    async def run(self, local: str | os.PathLike[str], remote: str) -> Transfer:
        source = Path(local_text(local))
        # "folder/." means what is in the folder.
        name = os.path.basename(os.fspath(local).rstrip("/"))
        place = {"path": remote or ".", "name": None if name in ("", ".", "..") else path_to_text(name)}
        self.done.path = await (
            self._folder(source, place, ()) if os.path.isdir(source) else self._file(source, place)
        )
        return self._finish()

    async def _folder(self, source: Path, place: dict[str, Any], above: tuple[str, ...]) -> str:
        with local_errors(source):
            real, mode = source.resolve(), source.stat().st_mode & 0o777
            children = await run_sync(
                lambda: sorted((child, os.path.isdir(child)) for child in source.iterdir())
            )
        above = check_descent(path_to_text(source), str(real), above)
        # Open to its owner until it is filled. With "folder/.", the destination's mode is not ours to change.
        keep_mode = bool(place["name"])
        made = await self._call(
            "receive_file", {**place, "directory": True, "mode": mode | 0o700 if keep_mode else None}
        )
        folder = str(made.get("path"))
        async with self._folder_work() as tasks:
            for child, is_folder in children:
                inside = {"path": folder, "name": path_to_text(child.name)}
                if is_folder:
                    with self._noting_failure():
                        await self._folder(child, inside, above)
                else:
                    await self._beside_others(tasks, partial(self._file, child, inside))
        if keep_mode and mode & 0o700 != 0o700:
            await self._call("receive_file", {"path": folder, "directory": True, "mode": mode})
        return folder

    async def _file(self, source: Path, place: dict[str, Any]) -> str:
        shown = path_to_text(source)
        with local_errors(source):
            status = source.stat()
            if not stat.S_ISREG(status.st_mode):
                raise Refused("not_regular_file", f"{shown} is not a regular file")
            size = status.st_size
            if size > _ASK_FIRST_BYTES:
                await self._ask_first(place)
            blob = await self._put(source, lambda done: self._on_progress(shown, done // 2, size))
            if source.stat().st_mtime_ns != status.st_mtime_ns and source.stat().st_size <= size:
                raise Refused("file_changed", f"{shown} was rewritten while it was being read")
        params = {**place, "sha256": blob.sha256, "mode": status.st_mode & 0o777}
        record = await self._call_watching(
            "receive_file",
            params,
            lambda event: self._on_progress(shown, (size + event["bytes"]) // 2, size),
            blobs=[blob.sha256],
        )
        path = str((record.payload or {}).get("path"))
        self._on_progress(shown, size, size)
        self.done.files.append({"path": path, **blob.model_dump()})
        return path

    async def _ask_first(self, place: dict[str, Any]) -> None:
        """Do not send the server a large file that the agent is going to refuse."""
        question = {"action": "receive_file", "params": {**place, "sha256": "0" * 64}}
        try:
            answer = await self._call("check_policy", question, idempotency_key=None)
        except CommandError as error:
            if error.record.status != "denied":  # A scoped token may be allowed to copy but not to ask.
                raise
        else:
            if answer.get("allowed") is False:
                raise Refused(str(answer.get("code")), str(answer.get("reason")))

    async def _put(self, source: Path, tick: Callable[[int], None]) -> Blob:
        digest = hashlib.sha256()
        with source.open("rb") as file:

            def read() -> bytes:
                digest.update(chunk := file.read(CHUNK_BYTES))
                return chunk

            async def chunks() -> AsyncGenerator[bytes, None]:
                while chunk := await run_sync(read):
                    yield chunk
                    tick(file.tell())

            async with aclosing(chunks()) as content:
                blob = validate(
                    Blob, await self._gateway.server.connection.request("POST", "/v1/blobs", content)
                )
        if blob.sha256 != digest.hexdigest():
            raise Refused(
                "checksum_mismatch", f"the server did not store the bytes of {path_to_text(source)}"
            )
        return blob
