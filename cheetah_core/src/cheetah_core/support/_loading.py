"""Keeps the garbage collector out of a command's start."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """What is made here lasts as long as the process, so no garbage is looked for among it.

    That goes for all that exists by then, so it is for our own programs, and not for a library's caller.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
