"""Ids for targets that no later run of the agent deals again, however this one ends.

A counter's file holds a number above every id dealt so far. It is raised a block at a time, before any of
the block is used, and a clean stop gives back what is left.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..protocol import ActionError, ConfigError
from ..support import open_lock, private_dir, write_private

_BLOCK = 100
_ABOVE_UNCOUNTED = 1_000_000_000


def lowest_id(state_dir: Path, *, has_run: bool) -> int:
    """Where an agent's new counters begin. Call before the first run leaves any other trace.

    An agent that ran before there were counters has dealt ids of which nothing was recorded.
    """
    mark = state_dir / "ids-counted"
    if not has_run:
        with suppress(OSError):  # Its next run then begins high, which is as safe.
            mark.touch(0o600)
    return 1 if not has_run or mark.exists() else _ABOVE_UNCOUNTED


class Ids:
    """One counter, kept in each of ``files``. Other processes may be counting in any of them."""

    def __init__(self, files: Sequence[Path], lowest: int) -> None:
        self._files = files
        self._lowest = lowest
        self._next = self._end = 0

    def deal(self) -> int:
        """Raises ``write_error`` if the id cannot be recorded."""
        if self._next == self._end:
            with self._locked():
                first = max(map(self._read, self._files))
                for file in self._files:
                    write_private(file, b"%d\n" % (first + _BLOCK))
            self._next, self._end = first, first + _BLOCK
        self._next += 1
        return self._next - 1

    def claim(self, ids: Iterable[int]) -> set[int]:
        """Of ids from an agent that shares this counter, keep and return those that this one never dealt."""
        with self._locked():
            own = self._files[0]
            first = self._read(own)
            if unused := {number for number in ids if number >= first}:
                write_private(own, b"%d\n" % (max(unused) + 1))
            return unused

    def close(self) -> None:
        if self._next < self._end:
            with suppress(ActionError), self._locked():
                for file in self._files:
                    if self._read(file) == self._end:
                        write_private(file, b"%d\n" % self._next)
        self._end = self._next

    def _read(self, file: Path) -> int:
        try:
            return int(file.read_bytes())
        except FileNotFoundError:
            return self._lowest

    @contextmanager
    def _locked(self) -> Iterator[None]:
        try:
            with ExitStack() as stack:
                for file in self._files:
                    stack.enter_context(open_lock(private_dir(file.parent) / "ids.lock", wait=True))
                yield
        except (OSError, ValueError, ConfigError) as error:
            raise ActionError("write_error", f"cannot count ids in {self._files[0]}: {error}") from None
