"""Refuses a command that policy will not allow, before it starts a browser."""

from functools import partial

import trio

from cheetah_core import Command, Host
from cheetah_core.support.downloads import deny_if_all_denied

from .._origins import check_load
from .downloading import DownloadParams
from .gestures import ClickParams
from .keyboard import TypeParams
from .tabs import BLANK, OpenParams
from .uploading import UploadParams


async def guard(host: Host, command: Command, params: object) -> None:
    async def check_path(path: str, *, write: bool) -> None:
        await trio.to_thread.run_sync(partial(host.files.resolve, path, write=write), abandon_on_cancel=True)

    if isinstance(params, OpenParams) and params.url != BLANK:
        await check_load(host.origins, params.url)
    elif isinstance(params, ClickParams) and params.download:
        await check_path(params.folder, write=True)
    elif isinstance(params, TypeParams) and params.presses_named_keys:
        host.check_action("press_key", command)
    elif isinstance(params, DownloadParams):
        await check_path(params.folder, write=True)
        await deny_if_all_denied((file.url for file in params.wanted()), partial(check_load, host.origins))
    elif isinstance(params, UploadParams):
        for path in params.paths:
            await check_path(path, write=False)
