"""One command's files, from response to staged file, within the limits on their size."""

import logging
import re
import ssl
from collections.abc import Iterator
from contextlib import aclosing

import trio

from cheetah_core import ActionContext, ActionError, StagedFile
from cheetah_core.protocol import ungrouped
from cheetah_core.protocol.streams import expect_bulk
from cheetah_core.support import printable
from cheetah_core.support.downloads import Batch, Wanted, choose_name

from ._decoding import Decoder
from ._http import Body, Fetcher
from ._names import served_name
from ._params import DownloadParams, Settings

# Unless the caller gives max_bytes, a body may not both outgrow this and expand by more than that.
FREE_EXPANSION_BYTES = 1024**3
MAX_EXPANSION = 200

_WRITE_BYTES = 4 * 1024 * 1024
_WRITE_PIECES = 1024
_PROGRESS_EVERY_S = 0.2

log = logging.getLogger("cheetah.download")


class Saver:
    """Fetches every file of ``batch``."""

    def __init__(self, ctx: ActionContext, params: DownloadParams, batch: Batch) -> None:
        self._ctx = ctx
        self._params = params
        self._settings: Settings = ctx.settings
        self._batch = batch

    async def run(self, tls: ssl.SSLContext) -> None:
        queue = iter(self._batch.wanted)
        async with trio.open_nursery() as nursery:
            for _ in self._batch.wanted[: self._settings.parallel]:
                nursery.start_soon(self._work, queue, Fetcher(tls, self._ctx.origins, self._settings))

    async def _work(self, queue: Iterator[Wanted], fetcher: Fetcher) -> None:
        async with aclosing(fetcher):
            for file in queue:
                try:
                    async with fetcher.open(file.url, self._params.headers or {}) as body:
                        await self._save(file, body)
                except ActionError as error:
                    self._batch.fail(file, error)
                item = self._batch.items[file.index]
                # A query, a fragment and a path's parameters can each hold a token.
                address = re.sub(r"(?s)[?#;&].*", "", item["url"])
                outcome = f"{address}: {item['path'] or item['error']}"
                log.info("command %s: %s", self._ctx.command.id, printable(outcome))
                await self._ctx.progress({"index": file.index, "item": item})

    async def _save(self, file: Wanted, body: Body) -> None:
        served_as = served_name(body.url, body.headers.get("content-disposition", ""))
        name = choose_name(file, served_as)
        decoder = Decoder(body.headers, name, served_as)
        if decoder.keeps_size:
            self._check_size(body.length or 0)
        with self._batch.writing(file, name) as path:
            staged = await trio.to_thread.run_sync(lambda: self._ctx.files.stage(path, follow=False))
            try:
                await self._receive(file, body, decoder, staged)
                # Syncing is the slow step. A cancel that comes during it still prevents publication.
                await trio.to_thread.run_sync(staged.sync)
                more = {
                    "content_type": body.headers.get("content-type", "")[:256] or None,
                    "content_encoding": decoder.encoding_left,
                }
                await trio.to_thread.run_sync(
                    lambda: self._batch.publish(file, name, staged, final_url=body.url, **more)
                )
            finally:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(staged.close)

    async def _receive(self, file: Wanted, body: Body, decoder: Decoder, staged: StagedFile) -> None:
        pending: list[bytes] = []
        sent = size = handed = 0
        to_disk, arrived = trio.open_memory_channel[list[bytes]](0)
        total = body.length if decoder.keeps_size else None
        report_at = trio.current_time()

        async def write(piece: bytes) -> None:
            nonlocal report_at, size, handed
            pending.append(piece)
            size += len(piece)
            self._check_size(size)
            if self._params.max_bytes is None and size > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * sent):
                raise ActionError(
                    "too_large",
                    f"the compressed body expands over {MAX_EXPANSION} times, to more than "
                    f"{FREE_EXPANSION_BYTES:,} bytes; give max_bytes to allow that",
                )
            if size - handed >= _WRITE_BYTES or len(pending) >= _WRITE_PIECES:
                expect_bulk()
                await to_disk.send(pending.copy())
                pending.clear()
                handed = size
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

        def write_all(pieces: list[bytes]) -> None:
            for piece in pieces:
                staged.write(piece)

        async def store() -> None:
            async for pieces in arrived:
                await trio.to_thread.run_sync(write_all, pieces)

        with ungrouped():
            async with trio.open_nursery() as nursery, to_disk:
                nursery.start_soon(store)
                await body.pour(decode)
                await write(decoder.finish())
                await to_disk.send(pending.copy())

    def _check_size(self, size: int) -> None:
        for limit, setting in (
            (self._params.max_bytes, "max_bytes"),
            (self._settings.max_bytes, "plugins.console-download.max_bytes"),
        ):
            if limit is not None and size > limit:
                raise ActionError("too_large", f"the file is over the limit of {limit:,} bytes ({setting})")
