"""Numbers for tabs and windows that no later run of the agent deals again, however this one ends."""

import logging
import secrets
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from cheetah_core import open_lock, private_dir, write_private

_BLOCK = 100

log = logging.getLogger("cheetah.agent")


def first_unused(path: Path) -> int:
    """Raises `OSError` or `ValueError` if the file is there but cannot be read."""
    try:
        return int(path.read_bytes())
    except FileNotFoundError:
        return 1


class Ids:
    """Each of ``files`` holds the first number that nobody has reserved. A block is reserved before use."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files = files
        self._block = iter(range(0))

    def deal(self) -> int:
        while (number := next(self._block, None)) is None:
            first = self._reserve()
            self._block = iter(range(first, first + _BLOCK))
        return number

    def _reserve(self) -> int:
        try:
            with ExitStack() as stack:
                for file in self._files:
                    stack.enter_context(open_lock(private_dir(file.parent) / "ids.lock", wait=True))
                first = max(map(first_unused, self._files))
                for file in self._files:
                    write_private(file, b"%d" % (first + _BLOCK))
            return first
        except (OSError, ValueError) as error:
            # Far above any counted number, and still exact in JavaScript.
            log.warning("cannot reserve ids in %s, so they are random: %s", self._files[0], error)
            return 2**41 + secrets.randbits(52)
