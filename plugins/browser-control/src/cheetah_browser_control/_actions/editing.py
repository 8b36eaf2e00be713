"""Page actions on fields, focus and scrolling."""

import base64
import os
import posixpath
from typing import Annotated, Any, Self

import trio
from pydantic import Field, model_validator

from cheetah_core import ActionContext, ActionError, Files, Payload

from .._tabs.tab import Tab
from .gestures import following, typed_in_secret
from .params import DialogParams, ElementParams, Milliseconds, ScopeParams
from .running import page_action

MAX_UPLOAD_BYTES = 256 * 1024 * 1024
# As base64, a piece still fits in the 1 MB that a message to an extension may be.
_PIECE_BYTES = 512 * 1024


class FieldParams(ElementParams, DialogParams):
    pass


class EntryParams(FieldParams):
    not_yet = (*FieldParams.not_yet, "element_not_interactable")

    timeout_ms: Milliseconds = Field(2000, description="How long to wait until the field can be reached.")


class TypeParams(EntryParams):
    text: str = Field(json_schema_extra={"x-secret-if": "secret"})
    clear: bool = Field(False, description="Replace the value, in place of appending to it.")
    secret: bool = Field(False, description="Mask the text in history and logs, whatever the field.")


class SelectParams(EntryParams):
    value: str | list[str] | None = None
    label: str | list[str] | None = None
    index: int | list[int] | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        given = [way for way in (self.value, self.label, self.index) if way is not None]
        if len(given) != 1:
            code = "invalid_param" if given else "missing_param"
            raise ActionError(code, "select_option: give one of 'value', 'label' and 'index'")
        return self


class UploadParams(FieldParams):
    paths: Annotated[list[str], Field(min_length=1, max_length=100)]


class BlurParams(ScopeParams, DialogParams):
    pass


class ScrollParams(ScopeParams):
    x: float | None = None
    y: float | None = None
    absolute: bool = Field(False, description="Scroll to the position, in place of by it.")


async def _edit(tab: Tab, operation: str, params: FieldParams | BlurParams, **more: Any) -> Payload:
    async with following(tab, params.frames):
        return await tab.change(operation, **params.pick("selector"), **more)


@page_action("Add text to a field, or replace its value.", name="type")
async def type_text(ctx: ActionContext, params: TypeParams) -> Payload:
    tab: Tab = ctx.target
    secret = True  # Until the page has said otherwise.
    try:
        async with following(tab, params.frames) as afterwards:
            reply = await tab.change("type", **params.pick("selector", "text", "clear", "secret"))
        secret = params.secret or typed_in_secret(reply, afterwards)
    finally:
        if secret and tab.touched:
            tab.secrets.add(params.text)
    payload: Payload = {"typed": not reply.get("refused"), "secret": secret}
    if isinstance(taken := reply.get("taken"), int) and taken < len(params.text):
        payload["truncated"] = True
        if secret:
            tab.secrets.add(params.text[:taken])
    if reply.get("altered"):
        payload |= {"altered": True} if secret else {"altered": True, "value": reply.get("value")}
    if not payload["typed"]:
        error = ActionError("invalid_value", f"the page did not keep the text in {params.selector!r}")
        error.payload = payload
        raise error
    return payload


@page_action("Choose options of a select by value, label or index.")
async def select_option(ctx: ActionContext, params: SelectParams) -> Payload:
    by = next(way for way in ("value", "label", "index") if getattr(params, way) is not None)
    wanted = getattr(params, by)
    return await _edit(
        ctx.target, "select_option", params, by=by, wanted=wanted if isinstance(wanted, list) else [wanted]
    )


@page_action("Give an element the focus.")
async def focus(ctx: ActionContext, params: FieldParams) -> Payload:
    return await _edit(ctx.target, "focus", params)


@page_action("Take the focus from an element, or from whichever has it.")
async def blur(ctx: ActionContext, params: BlurParams) -> Payload:
    return await _edit(ctx.target, "blur", params)


@page_action("Scroll the page or its main pane, or an element's own content.")
async def scroll(ctx: ActionContext, params: ScrollParams) -> Payload:
    tab: Tab = ctx.target
    return await tab.change("scroll", **params.pick("selector", "x", "y", "absolute"))


@page_action(
    "Put files from the agent's roots into a file input.",
    limit_s=120,
    log_params=["paths"],
)
async def upload_files(ctx: ActionContext, params: UploadParams) -> Payload:
    # The page gets bytes, never a path: a browser would open that later, when it may lead elsewhere.
    tab: Tab = ctx.target
    files = await trio.to_thread.run_sync(_describe, ctx.files, params.paths)
    # The pieces are only put by, so each is safe to repeat. A new document has none, and refuses the next.
    await tab.read("upload_begin", **params.pick("selector"), count=len(files))
    for index, path in enumerate(params.paths):
        left, number = files[index]["size"], 0
        with await trio.to_thread.run_sync(ctx.files.open, path) as file:
            while piece := await trio.to_thread.run_sync(file.read, min(left, _PIECE_BYTES)):
                left -= len(piece)
                text = base64.b64encode(piece).decode()
                await tab.read("upload_piece", **params.pick(), index=index, number=number, base64=text)
                number += 1
    await _edit(tab, "upload_end", params, files=files)
    return {"files": files}


def _describe(files: Files, paths: list[str]) -> list[Payload]:
    import mimetypes

    described: list[Payload] = []
    for path in paths:
        try:
            with files.open(path) as file:
                size = os.fstat(file.fileno()).st_size
        except OSError as error:
            raise ActionError("read_error", f"cannot read {path}: {error.strerror}") from None
        name = posixpath.basename(path)
        described.append({"name": name, "size": size, "type": mimetypes.guess_type(name)[0] or ""})
    if sum(file["size"] for file in described) > MAX_UPLOAD_BYTES:
        raise ActionError("too_large", f"the files together are over {MAX_UPLOAD_BYTES:,} bytes")
    return described


ACTIONS = [type_text, select_option, focus, blur, scroll, upload_files]
