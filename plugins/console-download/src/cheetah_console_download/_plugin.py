"""The action, the guard that keeps a hopeless command from starting, and their registration."""

import importlib
import posixpath
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from cheetah_core import (
    Action,
    ActionContext,
    ActionError,
    Command,
    Files,
    Guard,
    Host,
    Payload,
    PolicyDenied,
    action,
    hookimpl,
)

from ._params import DownloadParams, Settings, origins_of
from ._route import find_routes


class Web:
    """What is slow to load, loaded off the event loop by the first download and then kept."""

    def __init__(self) -> None:
        self._tls: ssl.SSLContext | None = None
        self._lock = trio.Lock()

    async def load(self) -> ssl.SSLContext:
        async with self._lock:
            self._tls = self._tls or await trio.to_thread.run_sync(self._load)
            return self._tls

    @staticmethod
    def _load() -> ssl.SSLContext:
        for module in ("httpx", "httpcore", f"{__package__}._decoding"):
            importlib.import_module(module)
        return ssl.create_default_context()  # The system's certificates, where httpx would take certifi's.


@action(
    summary="Download URLs into a folder on the machine.",
    target="flow_id",
    timeout_s=None,
    log_params=["suggested_dir"],  # A URL may hold a password, so each is logged without it as it ends.
)
async def download_files(ctx: ActionContext, params: DownloadParams) -> Payload:
    tls = await ctx.state.load()
    from ._batch import Batch

    batch = Batch(ctx, params, await trio.to_thread.run_sync(_make_folder, ctx.files, params.folder))
    try:
        await batch.run(tls)
    finally:
        ctx.keep(payload := batch.payload())
    if not payload["succeeded"]:
        which = "the download failed" if payload["total"] == 1 else "every download failed; the first"
        raise ActionError("download_failed", f"{which}: {payload['items'][0]['error']}")
    return payload


def _make_folder(files: Files, path: str) -> str:
    folder = files.resolve(path, write=True)
    try:
        with files.open_parent(posixpath.join(folder, "file"), write=True, follow=False, create=True):
            return folder
    except OSError as error:
        raise ActionError("write_error", f"cannot use the folder {folder}: {error.strerror}") from None


@asynccontextmanager
async def open_plugin(settings: Settings) -> AsyncIterator[Web]:
    yield Web()


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [download_files]


@hookimpl
def cheetah_register_guards(settings: Settings, host: Host) -> list[Guard]:
    async def something_is_allowed(command: Command, params: object) -> None:
        # Each hop and each file is checked again. Checking here lets a denial say that nothing started.
        if not isinstance(params, DownloadParams):
            return
        await trio.to_thread.run_sync(
            lambda: host.files.resolve(params.folder, write=True), abandon_on_cancel=True
        )
        denials = []
        for origin in origins_of(params.wanted()):
            try:
                if not host.origins.is_named(origin):
                    await find_routes(origin, host.origins, settings)
            except PolicyDenied as denial:
                denials.append(denial)
                continue
            except ActionError:
                pass  # Policy has nothing against it. The handler reports the fault with its file.
            return
        if denials:
            raise denials[0]

    return [something_is_allowed]
