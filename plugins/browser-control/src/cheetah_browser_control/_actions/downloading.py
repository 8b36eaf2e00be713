"""Saves what the browser downloads into the agent's roots."""

import trio

from cheetah_core import ActionContext, ActionError, Params, Payload, action
from cheetah_core.support.downloads import (
    Batch,
    DownloadFields,
    DownloadResult,
    SaveFields,
    Wanted,
    choose_name,
)

from .._interface.driver import Download, Downloaded
from .._tabs.tab import Tab

_BEGIN_S = 60
_PARALLEL = 4


class DownloadParams(DownloadFields, Params):
    pass


async def begin_batch(ctx: ActionContext, params: SaveFields, wanted: list[Wanted]) -> Batch:
    folder = await trio.to_thread.run_sync(lambda: ctx.files.resolve(params.folder, write=True))
    return Batch(wanted, folder, overwrite=params.overwrite)


async def save(
    ctx: ActionContext, batch: Batch, file: Wanted, download: Download, max_bytes: int | None
) -> None:
    """The outcome, good or bad, is left in ``batch``."""
    try:
        with trio.move_on_after(_BEGIN_S) as waiting:
            await download.begun()
        if waiting.cancelled_caught:
            raise ActionError("download_failed", f"no download began within {_BEGIN_S} s")
        await trio.to_thread.run_sync(_copy, ctx, batch, file, await download.finished(max_bytes))
    except ActionError as error:
        batch.fail(file, error)


def _copy(ctx: ActionContext, batch: Batch, file: Wanted, got: Downloaded) -> None:
    name = choose_name(file, got.name)
    with (
        batch.writing(file, name) as path,
        ctx.files.stage(path, follow=False) as staged,
        got.file.open("rb") as source,
    ):
        while chunk := source.read(1 << 20):
            trio.from_thread.check_cancelled()
            staged.write(chunk)
        batch.publish(file, name, staged, final_url=ctx.target.secrets.hide(got.url))


@action(
    summary="Download URLs with a tab's cookies.",
    result=DownloadResult,
    target="tab_id",
    default_target=True,
    timeout_s=None,
    traits={"partial": "partial"},
)
async def download_files(ctx: ActionContext, params: DownloadParams) -> Payload:
    tab: Tab = ctx.target
    tab.command_id = ctx.command.id
    batch = await begin_batch(ctx, params, params.wanted())
    queue = iter(batch.wanted)

    async def work() -> None:
        for file in queue:
            try:
                ctx.origins.check(file.url)
                async with tab.page.download(file.url) as download:
                    await save(ctx, batch, file, download, params.max_bytes)
            except ActionError as error:
                batch.fail(file, error)
            await ctx.progress({"index": file.index, "item": batch.items[file.index]})

    with tab.working(ctx.command.action):
        try:
            async with trio.open_nursery() as nursery:
                for _ in batch.wanted[:_PARALLEL]:
                    nursery.start_soon(work)
        finally:
            ctx.keep(batch.payload())
        return batch.finish()
