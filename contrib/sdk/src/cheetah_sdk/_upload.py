"""Copying to an agent."""

import hashlib
import os
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from contextlib import aclosing, closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import anyio
from anyio.to_thread import run_sync

from cheetah_core import Files
from cheetah_core.copying import Failure, Kind, Sending, Wire
from cheetah_core.protocol import Blob, Refused, path_from_text, path_to_text, ungrouped

from ._command import Gateway
from ._copy import Copy, concluded, explain, is_incomplete, local_text, own_name, unless_too_old
from ._http import CHUNK_BYTES, path_segment
from ._transfer import CopyOptions, LocalPaths, OnProgress, Transfer
from ._types import Record, SendOptions, Step

Store = Callable[[AsyncIterable[bytes]], Awaitable[str]]


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)


def _read_report(payload: Any) -> tuple[Transfer, list[Failure]]:
    """What the agent says that it received."""
    match payload:
        case {"path": str(path), "changes": dict(changes), "moved_bytes": int(moved), "failures": told} if (
            all(_is_list_of(names, str) for names in changes.values()) and _is_list_of(told, dict)
        ):
            failures = [Failure(*(str(each.get(key)) for key in Failure._fields)) for each in told]
            return Transfer(path, changes=changes, moved_bytes=moved), failures
    raise Refused("invalid_payload", "the agent's answer is malformed: it is not the report of a copy")


class Upload(Copy):
    def __init__(
        self,
        gateway: Gateway,
        local: LocalPaths,
        remote: str,
        options: SendOptions | None,
        copy: CopyOptions | None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._is_group = not isinstance(local, str | os.PathLike)
        self._paths = [
            local_text(each) for each in ([local] if isinstance(local, str | os.PathLike) else local)
        ]
        source = "." if self._is_group else path_to_text(Path(self._paths[0]))
        super().__init__(gateway, source, options, copy, on_progress)
        name = None if self._is_group else own_name(self._paths[0])
        self._place = {"path": remote or ".", "name": name and path_to_text(name)}
        self._also = [*self._options.also, *(["delete_tree"] if self._copy.delete else [])]
        self._local = self._side(Files(Path("/"), roots=[Path("/")]))
        self._sending = Sending(self._local)

    async def run(self, agent: str, store: Store) -> Transfer:
        with closing(self._local):
            params = await self._scan()
            if self._options.queue_ms:  # It may outlive this caller.
                record = await self._run(
                    agent, "receive_file", params, also=self._also, input=await self._store(store)
                )
            else:
                record = await self._run(agent, "receive_file", params, self._sending.send, also=self._also)
        is_simple = self._is_plain and "directory" not in params
        return await unless_too_old(
            record, partial(self._as_blob, agent) if is_simple else None
        ) or self._read(record)

    async def as_step(self, store: Store, on: str) -> Step:
        with closing(self._local):
            params = await self._scan()
            if self._is_plain and "directory" not in params and await self._has_released_agent(on):
                params, blob = await self._blob_params()
                return Step("receive_file", params, SendOptions(blobs=[blob.sha256]))
            return Step("receive_file", params, SendOptions(also=self._also, input=await self._store(store)))

    async def _has_released_agent(self, on: str) -> bool:
        get = partial(self._gateway.server.request, "GET")
        agents = (await get("/v1/agents", query={"on": on}))["agents"]
        for name in {agent["description"]: agent["name"] for agent in agents}.values():
            for action in (await get(f"/v1/agents/{path_segment(name)}"))["actions"]:
                if action["name"] == "receive_file" and "stream" not in (action.get("schema") or {}).get(
                    "properties", ()
                ):
                    return True
        return False

    async def _scan(self) -> dict[str, Any]:
        paths = [os.path.join(os.getcwd(), path) if not os.path.isabs(path) else path for path in self._paths]
        if self._is_group:
            named = {own_name(path) or "": path for path in paths}
            if len(named) != len(paths) or "" in named:
                raise Refused(
                    "invalid_request", "each of several sources needs a name of its own in the destination"
                )
            await self._in_thread(partial(self._sending.scan_group, named))
        else:
            await self._in_thread(partial(self._sending.scan, paths[0]))
        is_folder = self._sending.entries[0].kind != Kind.FILE
        return {**self._place, **({"directory": True} if is_folder else {}), **self._params("delete")}

    async def _store(self, store: Store) -> str:
        """The request's body ends only once all has been written, so nothing cut short is stored."""
        sink, source = anyio.create_memory_object_stream[bytes](2)

        def write() -> None:
            with Wire(
                None, SimpleNamespace(write=lambda data: anyio.from_thread.run(sink.send, data))
            ) as wire:
                self._sending.send(wire)

        async def fill() -> None:
            await self._in_thread(write)
            sink.close()

        with ungrouped(), sink, source:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(fill)
                stored = await store(source)
        return stored

    def _read(self, record: Record) -> Transfer:
        if not (is_incomplete(record) and record.payload):
            record.raise_for_status()
        transfer, told = _read_report(record.payload)
        if self._is_repeat:
            transfer = Transfer(transfer.path)
        whole = self._local.report.whole
        failures = {each.name: each for each in told}
        failures |= {path_to_text(each.name): each for each in self._local.report.failures}
        for name in map(path_from_text, failures):
            whole.pop(name, None)
        if failures:  # And all in a folder that could not be made.
            folders = tuple(f"{path_from_text(name)}/" for name in failures)
            whole = {name: each for name, each in whole.items() if not name.startswith(folders)}
        return concluded(transfer, whole, ((each.code, each.message) for each in failures.values()))

    async def _blob_params(self) -> tuple[dict[str, Any], Blob]:
        try:
            before = os.stat(self._paths[0])
            blob = await self._put(before.st_size)
            after = os.stat(self._paths[0])
        except OSError as error:
            raise explain(self._source, error) from None
        if after.st_mtime_ns != before.st_mtime_ns and after.st_size <= before.st_size:
            raise Refused("file_changed", f"{self._source} was rewritten while it was being read")
        return {**self._place, "sha256": blob.sha256, "mode": before.st_mode & 0o777}, blob

    async def _as_blob(self, agent: str) -> Transfer:
        params, blob = await self._blob_params()
        record = await self._run(agent, "receive_file", params, blobs=[blob.sha256], idempotency_key=None)
        path = str((record.raise_for_status().payload or {}).get("path"))
        return concluded(
            Transfer(path, changes={"updated": ["."]}, moved_bytes=blob.size),
            {"": (blob.size, blob.sha256)},
            (),
        )

    async def _put(self, size: int) -> Blob:
        digest = hashlib.sha256()
        with open(self._paths[0], "rb") as file:

            def read() -> bytes:
                digest.update(chunk := file.read(CHUNK_BYTES))
                return chunk

            async def chunks() -> AsyncGenerator[bytes, None]:
                while chunk := await run_sync(read):
                    yield chunk
                    if self._on_progress:
                        self._on_progress(self._source, file.tell(), size)

            async with aclosing(chunks()) as content:
                blob = Blob.from_json(
                    await self._gateway.server.connection.request("POST", "/v1/blobs", content)
                )
        if blob.sha256 != digest.hexdigest():
            raise Refused("checksum_mismatch", f"the server did not store the bytes of {self._source}")
        return blob
