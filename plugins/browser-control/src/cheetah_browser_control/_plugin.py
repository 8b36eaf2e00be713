"""Registration, and the guard that refuses a command before it starts a browser."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial

import trio

from cheetah_core import Action, ActionError, Command, Guard, Host, PolicyDenied, hookimpl

from . import _control, _editing, _gestures, _reading
from ._chromium import Chromium
from ._downloading import DownloadParams, download_files
from ._places import shared_folder
from ._settings import Settings
from ._tabs import Tabs


@asynccontextmanager
async def open_plugin(settings: Settings, host: Host) -> AsyncIterator[Tabs]:
    # The extension's tabs keep their ids from one agent to the next, so those agents count together.
    shared = shared_folder() if settings.driver == "extension" else None
    with ExitStack() as stack:
        async with trio.open_nursery() as nursery:
            tabs = Tabs(host, nursery, settings.max_tabs, stack, shared)
            # The drivers that listen are imported only if the owner has turned them on.
            if settings.driver == "extension":
                from ._extension import Extension

                tabs.driver = extension = Extension(host, tabs)
                await nursery.start(extension.serve)
            else:
                tabs.driver = Chromium(settings, host, tabs, nursery)
            if settings.pages:
                from ._cooperative import serve_pages

                await nursery.start(serve_pages, settings.pages, host.origins, tabs)
            yield tabs
            nursery.cancel_scope.cancel()


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [*_control.ACTIONS, *_reading.ACTIONS, *_gestures.ACTIONS, *_editing.ACTIONS, download_files]


@hookimpl
def cheetah_register_targets(state: Tabs) -> list[Tabs]:
    return [state]


@hookimpl
def cheetah_register_guards(host: Host) -> list[Guard]:
    async def check_url(url: str) -> None:
        if not host.origins.is_named(host.origins.check(url)):
            with suppress(OSError):  # Policy has nothing against a host with no address.
                await host.origins.resolve(url)

    async def check_path(path: str, *, write: bool) -> None:
        await trio.to_thread.run_sync(partial(host.files.resolve, path, write=write), abandon_on_cancel=True)

    async def check_downloads(params: DownloadParams) -> None:
        denials = []
        for url, _, _ in params.wanted():
            try:
                await check_url(url)
                return
            except PolicyDenied as denial:
                denials.append(denial)
            except ActionError:
                continue  # The handler reports it with its file.
        if denials:
            raise denials[0]

    async def guard(command: Command, params: object) -> None:
        if isinstance(params, _control.OpenParams) and params.url != _control.BLANK:
            await check_url(params.url)
        elif isinstance(params, _gestures.ClickParams) and params.download:
            await check_path(params.folder, write=True)
        elif isinstance(params, DownloadParams):
            await check_path(params.folder, write=True)
            await check_downloads(params)
        elif isinstance(params, _editing.UploadParams):
            for path in params.paths:
                await check_path(path, write=False)

    return [guard]
