"""Registration."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

import trio

from cheetah_core import Action, Command, Guard, Host, hookimpl

from ._delete_tree import DeleteTreeParams, delete_tree
from ._folders import delete_file, list_dir, make_dir
from ._listings import Listings
from ._move import MoveParams, move_path
from ._params import PathParams
from ._read import read_file
from ._stat import stat_path
from ._transfer import receive_file, send_file
from ._write import write_file


@asynccontextmanager
async def open_plugin(settings: object) -> AsyncIterator[Listings]:
    with closing(Listings()) as listings:
        yield listings


@hookimpl
def cheetah_register_actions() -> list[Action]:
    return [
        read_file,
        write_file,
        list_dir,
        stat_path,
        make_dir,
        move_path,
        delete_file,
        delete_tree,
        send_file,
        receive_file,
    ]


@hookimpl
def cheetah_register_guards(host: Host) -> list[Guard]:
    async def path_is_inside_the_roots(command: Command, params: object) -> None:
        # Opening checks again. Checking here too lets a denial say that nothing started.
        if isinstance(params, DeleteTreeParams | MoveParams):
            for path in (params.path, params.to) if isinstance(params, MoveParams) else (params.path,):
                await trio.to_thread.run_sync(host.files.resolve_tree, path, abandon_on_cancel=True)
        elif isinstance(params, PathParams):
            await trio.to_thread.run_sync(
                lambda: host.files.resolve(params.path, write=params.writes, follow=params.follows_links),
                abandon_on_cancel=True,
            )

    return [path_is_inside_the_roots]
