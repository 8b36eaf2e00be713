"""This process's outputs. A pager that has stopped reading them stops neither Ctrl-C nor a program's input."""

import os
import select
from typing import TextIO

from anyio.to_thread import run_sync


async def write(file: TextIO, data: bytes) -> None:
    await run_sync(_write_all, file.fileno(), data, abandon_on_cancel=True)


def _write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        select.select([], [descriptor], [])  # Another program may have made it non-blocking.
        view = view[os.write(descriptor, view) :]
