"""What comes before the script's imports."""

import atexit
import gc
import sys


def main() -> None:
    """The ``cheetah`` script."""
    # Imports and commands make many objects and few cycles, so the default spends a tenth of the time looking.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # Nor is it worth looking on the way out.
    # httpx loads its own command line wherever rich is installed, which doubles its cost.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    from ._script import run

    run()
