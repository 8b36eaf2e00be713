"""The garbage collector in our own programs. In an application that uses us as a library, it is left alone."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_ours = False


def tune_collector() -> None:
    global _is_ours
    _is_ours = True
    # Commands make many objects and few cycles, so the default spends a tenth of the time looking.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)  # Nor is it worth looking on the way out.


@contextmanager
def loading() -> Iterator[None]:
    """What is made here lasts as long as the process, so no garbage is looked for among it, now or later."""
    if not (_is_ours and gc.isenabled()):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
