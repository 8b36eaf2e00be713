"""What comes before the script's imports."""

import sys

from ..support import loading, tune_collector


def main() -> None:
    """The ``cheetah`` script."""
    tune_collector()
    # httpx loads its own command line wherever rich is installed, which doubles its cost.
    sys.modules["httpx._main"] = None  # type: ignore[assignment]
    with loading():
        from ._script import run

    run()
