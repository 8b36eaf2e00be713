"""Writes history out. Files are named by command id and digest, never by what an agent said."""

import asyncio
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cheetah_core.protocol import ConfigError, Refused, encode
from cheetah_core.support import private_dir
from cheetah_sdk import AsyncClient, Record

from . import _show


async def export_history(client: AsyncClient, ids: Iterable[str], folder: Path | None) -> None:
    if folder is None:
        for command_id in ids:
            sys.stdout.buffer.write(encode((await client.history.get(command_id)).to_json()) + b"\n")
        return
    index = folder / "history.jsonl"
    if index.exists():
        raise ConfigError(f"{index} exists; export into a new folder")
    if not folder.exists():
        private_dir(folder.absolute())
    partial = index.with_suffix(".partial")
    with partial.open("wb") as lines:
        for command_id in ids:
            lines.write(
                encode(await _with_files(client, await client.history.get(command_id), folder)) + b"\n"
            )
    partial.rename(index)


async def _with_files(client: AsyncClient, record: Record, folder: Path) -> dict[str, Any]:
    """The record with its evidence moved to files, which ``files`` lists."""
    files: dict[str, str] = {}

    def place(key: str, name: str) -> Path:
        path = folder / record.id / name
        path.parent.mkdir(exist_ok=True)
        files[key] = f"{record.id}/{name}"
        return path

    if (image := record.screenshot) is not None:
        place("screenshot", "screenshot.png").write_bytes(image)
        del record.evidence["screenshot"]
    if isinstance(html := record.evidence.get("dom_content"), str):
        place("dom_content", "dom.html").write_bytes(html.encode("utf-8" if html.isascii() else "utf-8-sig"))
        del record.evidence["dom_content"]
    for loss in record.lost:
        _show.say(f"{record.id}: {_show.what_was_lost(loss)}")
    for blob in record.blobs:
        path = place(blob.sha256, blob.sha256)
        try:
            with path.open("wb") as file:
                await client.history.stream_blob(
                    record.id, blob.sha256, lambda chunk: asyncio.to_thread(file.write, chunk)
                )
        except Refused as error:
            if error.code not in ("forbidden", "not_found"):
                raise
            path.unlink()
            del files[blob.sha256]
            _show.say(f"left out a file of {record.id}: {error}")
    return {**record.to_json(), "files": files}
