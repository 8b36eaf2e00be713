"""Puts the tabs and their drivers together, and registers them with the actions."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial

import trio

from cheetah_core import Action, Guard, Host, hookimpl

from ._actions import editing, gestures, keyboard, reading
from ._actions import tabs as tab_actions
from ._actions.downloading import download_files
from ._actions.guard import guard
from ._actions.uploading import upload_files
from ._drivers.launched.driver import Chromium
from ._settings import Settings
from ._support.home import shared_folder
from ._tabs.provider import Tabs


@asynccontextmanager
async def open_plugin(settings: Settings, host: Host) -> AsyncIterator[Tabs]:
    # The extension's tabs keep their ids from one agent to the next, so those agents count together.
    shared = shared_folder() if settings.driver == "extension" else None
    with ExitStack() as stack:
        async with trio.open_nursery() as nursery:
            tabs = Tabs(host, nursery, settings.max_tabs, stack, shared)
            # The drivers that listen are imported only if the owner has turned them on.
            if settings.driver == "extension":
                from ._drivers.extension.driver import Extension

                tabs.driver = extension = Extension(host, tabs)
                await nursery.start(extension.serve)
            else:
                tabs.driver = Chromium(settings, host, tabs, nursery)
            if settings.pages:
                from ._drivers.cooperative.listener import serve_pages

                await nursery.start(serve_pages, settings.pages, host.origins, tabs)
            yield tabs
            nursery.cancel_scope.cancel()


@hookimpl
def cheetah_register_actions() -> list[Action]:
    groups = (tab_actions, reading, gestures, keyboard, editing)
    return [*(each for group in groups for each in group.ACTIONS), upload_files, download_files]


@hookimpl
def cheetah_register_targets(state: Tabs) -> list[Tabs]:
    return [state]


@hookimpl
def cheetah_register_guards(host: Host) -> list[Guard]:
    return [partial(guard, host)]
