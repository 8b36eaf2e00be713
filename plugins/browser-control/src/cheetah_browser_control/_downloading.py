"""Saves what the browser downloads into the agent's roots. The payload has the console action's shape."""

import itertools
import posixpath
import re
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

import trio
from pydantic import Field, model_validator

from cheetah_core import ActionContext, ActionError, Params, Payload, action
from cheetah_core.protocol import shorten

from ._control import Url
from ._driver import Download, Downloaded
from ._tab import Tab

_BEGIN_S = 60
_PARALLEL = 4
_MAX_STEM_BYTES = 220
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\U0010fe80-\U0010feff]")

_Digest = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]


class SaveParams(Params):
    filename: str | None = Field(None, description="Only its last component is used.")
    suggested_dir: str | None = Field(None, description="Default: downloads, in the agent's workdir.")
    max_bytes: Annotated[int, Field(ge=0)] | None = Field(None, description="The limit for each file.")
    overwrite: bool = Field(
        False, description="Replace a file that filename or the URL names, in place of a suffix."
    )

    @property
    def folder(self) -> str:
        return self.suggested_dir or "downloads"


class DownloadParams(SaveParams):
    url: Url | None = Field(None, description="An http or https URL. Give this or urls.")
    urls: Annotated[list[Url], Field(max_length=1000)] | None = None
    filenames: list[str | None] | None = Field(None, description="One for each URL, or null.")
    sha256: _Digest | list[_Digest | None] | None = Field(None, description="One for each URL, or null.")

    def wanted(self) -> list[tuple[str, str | None, str | None]]:
        """Each URL, with its name and digest."""
        urls = self.urls or [self.url or ""]
        names = self.filenames if self.filename is None else [self.filename]
        digests = [self.sha256] if isinstance(self.sha256, str) else self.sha256
        if any(values is not None and len(values) != len(urls) for values in (names, digests)):
            raise ValueError("filenames and sha256 need one entry (or null) for each URL")
        return list(zip(urls, names or [None] * len(urls), digests or [None] * len(urls), strict=True))

    @model_validator(mode="after")
    def _sound(self) -> Self:
        if self.url is None and not self.urls:
            raise ActionError("missing_param", "download_files: 'url' or 'urls' is required")
        if None not in (self.url, self.urls) or None not in (self.filename, self.filenames):
            raise ValueError("give 'url' or 'urls', and 'filename' or 'filenames', not both")
        self.wanted()
        return self


class Batch:
    """One command's files. A file that fails spoils no other."""

    def __init__(self, ctx: ActionContext, params: SaveParams, folder: str, urls: list[str]) -> None:
        self._ctx = ctx
        self._params = params
        self._folder = folder
        self._urls = urls
        self._published: set[str] = set()
        self._publishing = trio.Lock()
        self._items: list[Payload] = [{"url": _shown(url)} for url in urls]
        for index in range(len(urls)):
            self.fail(index, ActionError("stopped", "the command was stopped before this file was complete"))

    @classmethod
    async def begin(cls, ctx: ActionContext, params: SaveParams, urls: list[str]) -> Self:
        folder = await trio.to_thread.run_sync(lambda: ctx.files.resolve(params.folder, write=True))
        return cls(ctx, params, folder, urls)

    def payload(self) -> Payload:
        saved = sum(item["success"] for item in self._items)
        return {
            "items": self._items,
            "dir": self._folder,
            "total": len(self._items),
            "succeeded": saved,
            "failed": len(self._items) - saved,
            "total_size": sum(item["size"] for item in self._items),
            "partial": 0 < saved < len(self._items),
        }

    def finish(self) -> Payload:
        """The payload, or ``download_failed`` if no file was saved."""
        payload = self.payload()
        if not payload["succeeded"]:
            raise ActionError(
                "download_failed", f"no file was saved: {self._items[0]['error']}", payload=payload
            )
        return payload

    def fail(self, index: int, error: ActionError) -> None:
        status = (
            {"http_status": error.details["status"]} if error.code == "http_error" and error.details else {}
        )
        failure = {
            "path": None,
            "size": 0,
            "success": False,
            "error": error.message,
            "error_code": error.code,
        }
        self._items[index] = {"url": self._items[index]["url"], **failure, **status}

    async def save(self, index: int, download: Download, name: str | None, sha256: str | None = None) -> None:
        try:
            with trio.move_on_after(_BEGIN_S) as waiting:
                await download.begun()
            if waiting.cancelled_caught:
                raise ActionError("download_failed", f"no download began within {_BEGIN_S} s")
            file = await download.finished(self._params.max_bytes)
            async with self._publishing:
                saved = await trio.to_thread.run_sync(self._publish, file, self._urls[index], name, sha256)
        except ActionError as error:
            self.fail(index, error)
        else:
            final = _shown(file.url)
            self._items[index] = {"url": self._items[index]["url"] or final, **saved, "final_url": final}

    def _publish(self, file: Downloaded, url: str, name: str | None, sha256: str | None) -> Payload:
        # Only the caller may ask for a hidden file, or one whose name reads as an option.
        stem, extension = _split(_basename(name or "") or _basename(file.name).lstrip(".- ") or "download")
        path = posixpath.join(self._folder, stem + extension)
        # Neither a header nor a redirect chooses what is replaced.
        foreseen = "".join(_split(_basename(name or "") or _basename(unquote(urlsplit(url).path))))
        try:
            with self._ctx.files.stage(path, follow=False) as staged, file.file.open("rb") as source:
                while chunk := source.read(1 << 20):
                    trio.from_thread.check_cancelled()
                    staged.write(chunk)
                if sha256 and staged.sha256 != sha256.lower():
                    raise ActionError(
                        "checksum_mismatch", f"the file has SHA-256 {staged.sha256}, not {sha256}"
                    )
                for number in itertools.count():
                    candidate = f"{stem} ({number}){extension}" if number else stem + extension
                    overwrite = (
                        self._params.overwrite and candidate == foreseen and foreseen not in self._published
                    )
                    try:
                        staged.publish(name=candidate, overwrite=overwrite)
                    except FileExistsError:
                        continue
                    self._published.add(candidate)
                    break
                return {"path": staged.path, "size": staged.size, "success": True, "sha256": staged.sha256}
        except OSError as error:
            raise ActionError("write_error", f"cannot write {path}: {error.strerror}") from None


def _basename(text: str) -> str:
    name = _UNSAFE.sub("_", re.split(r"[/\\]", text)[-1]).strip()
    return name if name.strip(".") else ""


def _split(name: str) -> tuple[str, str]:
    match = re.search(r"(?<=.)(\.tar)?\.\w{1,10}$", name, re.ASCII)
    extension = match[0] if match else ""
    return name.removesuffix(extension).encode()[:_MAX_STEM_BYTES].decode(errors="ignore"), extension


def _shown(url: str) -> str:
    """Without a user name or password."""
    return shorten(re.sub(r"^([^/]*//)[^/?#]*@", r"\1", url), 2048)


@action(summary="Download URLs with a tab's cookies.", target="tab_id", default_target=True, timeout_s=None)
async def download_files(ctx: ActionContext, params: DownloadParams) -> Payload:
    tab: Tab = ctx.target
    tab.command_id = ctx.command.id
    wanted = params.wanted()
    batch = await Batch.begin(ctx, params, [url for url, _, _ in wanted])
    queue = enumerate(wanted)

    async def work() -> None:
        for index, (url, name, sha256) in queue:
            try:
                ctx.origins.check(url)
                async with tab.page.download(url) as download:
                    await batch.save(index, download, name, sha256)
            except ActionError as error:
                batch.fail(index, error)
            await ctx.progress({"index": index, "item": batch.payload()["items"][index]})

    with tab.working(ctx.command.action):
        try:
            async with trio.open_nursery() as nursery:
                for _ in wanted[:_PARALLEL]:
                    nursery.start_soon(work)
        finally:
            ctx.keep(batch.payload())
        return batch.finish()
