"""Gives a page files from the agent's roots. It gets bytes, never a path, which a browser would open later."""

import base64
import os
import posixpath

import trio
from pydantic import Field

from cheetah_core import ActionContext, ActionError, Files, Model, Payload

from .._tabs.provider import Tabs
from .._tabs.tab import Tab
from .aiming import click_on, counted, following
from .params import NOT_READY, ReachParams
from .results import ElementResult
from .running import page_action

MAX_UPLOAD_BYTES = 256 * 1024 * 1024
# As base64, a piece still fits in the 1 MB that a message to an extension may be.
_PIECE_BYTES = 512 * 1024
_CHOOSER_S = 2


class UploadParams(ReachParams):
    paths: list[str] = Field(
        min_length=1,
        max_length=100,
        description="Files in the agent's roots.",
        json_schema_extra={"x-syntax": "path"},
    )


class UploadedFile(Model):
    name: str = Field(description="As the page sees it.")
    size: int = Field(description="In bytes.")
    type: str = Field(description="Its media type, going by its name. Empty if that tells none.")


class Uploaded(ElementResult):
    files: list[UploadedFile] = Field(description="In the order given.")


@page_action(
    "Give files from the agent's roots to a file input, or to a button that opens the file chooser.",
    Uploaded,
    limit_s=120,
    log_params=["paths"],
    traits={"may_also": ["click"]},
)
async def upload_files(ctx: ActionContext, params: UploadParams) -> Payload:
    tab: Tab = ctx.target
    tabs: Tabs = ctx.state
    files, contents = await trio.to_thread.run_sync(_describe, ctx.files, params.paths)
    # The pieces are only put by, so each is safe to repeat. A new document has none, and refuses the next.
    begun = await tab.read("upload_begin", **params.pick("selector"), count=len(files))
    if needs_click := begun.get("needs_click"):
        tabs.host.check_action("click", ctx.command)  # Nothing says what else the button does.

    async def give(index: int, number: int, piece: bytes) -> None:
        text = base64.b64encode(piece).decode()
        await tab.read("upload_piece", **params.pick(), index=index, number=number, base64=text)

    for index, path in enumerate(params.paths):
        if index in contents:
            await give(index, 0, contents[index])
            continue
        left, number = files[index]["size"], 0
        with await trio.to_thread.run_sync(ctx.files.open, path) as file:
            while left and (piece := await trio.to_thread.run_sync(file.read, min(left, _PIECE_BYTES))):
                left -= len(piece)
                await give(index, number, piece)
                number += 1
    if needs_click:
        await _open_chooser(tab, params)
    async with following(tab, params.frames):
        selector = None if needs_click else params.selector
        await tab.change(
            "upload_end", **params.pick(), found=True, ticks=True, selector=selector, files=files
        )
    return {"files": files, **counted(begun)}


async def _open_chooser(tab: Tab, params: UploadParams) -> None:
    wait_s = params.wait_ms / 1000
    async with (await tab.document(params.frames)).catch_chooser() as caught:
        await tab.patiently(lambda: click_on(tab, params), wait_s, NOT_READY)
        with trio.move_on_after(max(wait_s, _CHOOSER_S)):
            return await caught()
    raise ActionError("no_file_chooser", f"{params.selector!r} was clicked, but it opened no file chooser")


def _describe(files: Files, paths: list[str]) -> tuple[list[Payload], dict[int, bytes]]:
    """Each file, and by their places the contents of those that together make no more than a piece."""
    import mimetypes

    described: list[Payload] = []
    contents: dict[int, bytes] = {}
    for index, path in enumerate(paths):
        try:
            with files.open(path) as file:
                size = os.fstat(file.fileno()).st_size
                if size + sum(map(len, contents.values())) <= _PIECE_BYTES:
                    contents[index] = file.read(size)
        except OSError as error:
            raise ActionError("read_error", f"cannot read {path}: {error.strerror}") from None
        name = posixpath.basename(path)
        described.append({"name": name, "size": size, "type": mimetypes.guess_type(name)[0] or ""})
    if sum(file["size"] for file in described) > MAX_UPLOAD_BYTES:
        raise ActionError("too_large", f"the files together are over {MAX_UPLOAD_BYTES:,} bytes")
    return described, contents
