"""One command's files, from response to published name. A file that fails spoils no other."""

import logging
import posixpath
import re
import ssl
from collections.abc import Iterator
from contextlib import aclosing
from typing import Any

import trio

from cheetah_core import ActionContext, ActionError, Payload, StagedFile
from cheetah_core.support import printable

from ._decoding import Decoder
from ._http import Body, Fetcher
from ._names import Names, choose, may_replace, served_name
from ._params import DownloadParams, Settings, Wanted, without_credentials

# Unless the caller gives max_bytes, a body may not both outgrow this and expand by more than that.
FREE_EXPANSION_BYTES = 1024**3
MAX_EXPANSION = 200

_WRITE_BYTES = 1024 * 1024
_PROGRESS_EVERY_S = 0.2

log = logging.getLogger("cheetah.download")


class Batch:
    """Fetches every file that ``params`` asks for into ``folder``."""

    def __init__(self, ctx: ActionContext, params: DownloadParams, folder: str) -> None:
        self._ctx = ctx
        self._params = params
        self._settings: Settings = ctx.settings
        self._folder = folder
        self._wanted = params.wanted()
        self._names = Names(self._wanted)
        unfinished = ActionError("stopped", "the command was stopped before this file was complete")
        self._items = [_failure(file, unfinished) for file in self._wanted]

    def payload(self) -> Payload:
        """True at any moment, so a cancelled command still lists what it saved."""
        succeeded = sum(item["success"] for item in self._items)
        return {
            "items": self._items,
            "dir": self._folder,
            "total": len(self._items),
            "succeeded": succeeded,
            "failed": len(self._items) - succeeded,
            "total_size": sum(item["size"] for item in self._items),
            "partial": 0 < succeeded < len(self._items),
        }

    async def run(self, tls: ssl.SSLContext) -> None:
        queue = iter(self._wanted)
        async with trio.open_nursery() as nursery:
            for _ in self._wanted[: self._settings.parallel]:
                nursery.start_soon(self._work, queue, Fetcher(tls, self._ctx.origins, self._settings))

    async def _work(self, queue: Iterator[Wanted], fetcher: Fetcher) -> None:
        async with aclosing(fetcher):
            for file in queue:
                try:
                    async with fetcher.open(file.url, self._params.headers or {}) as body:
                        await self._save(file, body)
                except ActionError as error:
                    self._items[file.index] = _failure(file, error)
                item = self._items[file.index]
                # A query, a fragment and a path's parameters can each hold a token.
                address = re.sub(r"(?s)[?#;&].*", "", item["url"])
                outcome = f"{address}: {item['path'] or item['error']}"
                log.info("command %s: %s", self._ctx.command.id, printable(outcome))
                await self._ctx.progress({"index": file.index, "item": item})

    async def _save(self, file: Wanted, body: Body) -> None:
        served_as = served_name(body.url, body.headers.get("content-disposition", ""))
        name = choose(file, served_as)
        decoder = Decoder(body.headers, name, served_as)
        if decoder.keeps_size:
            self._check_size(body.length or 0)
        candidates = self._names.candidates(file, name)
        path = posixpath.join(self._folder, next(candidates))
        try:
            # A link under that name is never followed: it could lead out of the folder.
            staged = await trio.to_thread.run_sync(lambda: self._ctx.files.stage(path, follow=False))
            try:
                await self._receive(file, body, decoder, staged)
                if file.sha256 and staged.sha256 != file.sha256.lower():
                    message = (
                        f"the {staged.size:,} bytes received have SHA-256 {staged.sha256}, not {file.sha256}"
                    )
                    raise ActionError("checksum_mismatch", message)
                # Syncing is the slow step. A cancel that comes during it still prevents publication.
                await trio.to_thread.run_sync(staged.sync)
                await trio.to_thread.run_sync(self._publish, file, staged, candidates)
                self._items[file.index] = _success(file, body, decoder, staged)
            finally:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(staged.close)
        except OSError as error:
            raise ActionError("write_error", f"cannot write {path}: {error.strerror}") from None

    async def _receive(self, file: Wanted, body: Body, decoder: Decoder, staged: StagedFile) -> None:
        pending, sent = bytearray(), 0
        total = body.length if decoder.keeps_size else None
        report_at = trio.current_time()

        async def write(piece: bytes) -> None:
            nonlocal report_at
            pending.extend(piece)
            size = staged.size + len(pending)
            self._check_size(size)
            if self._params.max_bytes is None and size > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * sent):
                raise ActionError(
                    "too_large",
                    f"the compressed body expands over {MAX_EXPANSION} times, to more than "
                    f"{FREE_EXPANSION_BYTES:,} bytes; give max_bytes to allow that",
                )
            if len(pending) >= _WRITE_BYTES:
                await trio.to_thread.run_sync(staged.write, bytes(pending))
                pending.clear()
            if piece and trio.current_time() >= report_at:
                report_at = trio.current_time() + _PROGRESS_EVERY_S
                await self._ctx.progress({"index": file.index, "bytes": size, "total": total})

        async def decode(chunk: bytes) -> None:
            nonlocal sent
            sent += len(chunk)
            for count, piece in enumerate(decoder.feed(chunk)):
                if count:
                    await trio.lowlevel.checkpoint()
                await write(piece)

        await body.pour(decode)
        await write(decoder.finish())
        await trio.to_thread.run_sync(staged.write, bytes(pending))

    def _publish(self, file: Wanted, staged: StagedFile, candidates: Iterator[str]) -> None:
        name = posixpath.basename(staged.path)
        while True:
            try:
                staged.publish(name=name, overwrite=self._params.overwrite and may_replace(file, name))
            except FileExistsError:
                name = next(candidates)
            else:
                return

    def _check_size(self, size: int) -> None:
        for limit, setting in (
            (self._params.max_bytes, "max_bytes"),
            (self._settings.max_bytes, "plugins.console-download.max_bytes"),
        ):
            if limit is not None and size > limit:
                raise ActionError("too_large", f"the file is over the limit of {limit:,} bytes ({setting})")


def _success(file: Wanted, body: Body, decoder: Decoder, staged: StagedFile) -> dict[str, Any]:
    return {
        "url": without_credentials(file.url),
        "path": staged.path,
        "size": staged.size,
        "success": True,
        "sha256": staged.sha256,
        "final_url": body.url[:2048],
        "content_type": body.headers.get("content-type", "")[:256] or None,
        "content_encoding": decoder.encoding_left,
        **({"in_place": True} if staged.in_place else {}),
    }


def _failure(file: Wanted, error: ActionError) -> dict[str, Any]:
    return {
        "url": without_credentials(file.url),
        "path": None,
        "size": 0,
        "success": False,
        "error": error.message,
        "error_code": error.code,
        **({"http_status": error.details["status"]} if error.code == "http_error" and error.details else {}),
    }
