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
    Origin,
    Payload,
    action,
    hookimpl,
)
from cheetah_core.support import EagerTls
from cheetah_core.support.downloads import Batch, deny_if_all_denied

from ._params import DownloadParams, Settings, origins_of
from ._result import FetchResult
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
        context = ssl.create_default_context()  # The system's certificates, where httpx would take certifi's.
        context.sslobject_class = EagerTls
        return context


@action(
    summary="Download URLs into a folder on the machine.",
    target="flow_id",
    timeout_s=None,
    result=FetchResult,
    log_params=["suggested_dir"],  # A URL may hold a password, so each is logged without it as it ends.
    traits={"partial": "partial"},
)
async def download_files(ctx: ActionContext, params: DownloadParams) -> Payload:
    tls = await ctx.state.load()
    from ._saving import Saver

    folder = await trio.to_thread.run_sync(_make_folder, ctx.files, params.folder)
    batch = Batch(params.wanted(), folder, overwrite=params.overwrite)
    try:
        await Saver(ctx, params, batch).run(tls)
    finally:
        ctx.keep(batch.payload())
    return batch.finish()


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
    async def check(origin: Origin) -> None:
        if not host.origins.is_named(origin):
            await find_routes(origin, host.origins, settings)

    async def something_is_allowed(command: Command, params: object) -> None:
        if not isinstance(params, DownloadParams):
            return
        await trio.to_thread.run_sync(
            lambda: host.files.resolve(params.folder, write=True), abandon_on_cancel=True
        )
        await deny_if_all_denied(origins_of(params.wanted()), check)

    return [something_is_allowed]
