"""Flow ids that no later run of the agent deals again.

The file holds a number above every id dealt so far. It is raised a block at a time, before any of the block
is used, and a clean stop gives back what is left.
"""

from contextlib import suppress
from pathlib import Path

import trio

from cheetah_core import ActionError, ConfigError, write_private

DEFAULT_ID = 1

_BLOCK = 100


class Ids:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._lock = trio.Lock()
        try:
            self._next = int(file.read_bytes())
        except FileNotFoundError:
            self._next = DEFAULT_ID + 1
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"cannot read {file}: {error}; write a number above every earlier flow id into it"
            ) from None
        self._reserved = self._next

    async def prepare(self) -> None:
        """Do in a thread what the next `take` would have to wait for."""
        async with self._lock:
            if self._next >= self._reserved:
                await trio.to_thread.run_sync(self._reserve)

    def take(self) -> int:
        if self._next >= self._reserved:
            self._reserve()
        self._next += 1
        return self._next - 1

    def close(self) -> None:
        if self._next < self._reserved:
            with suppress(ActionError):
                self._store(self._next)

    def _reserve(self) -> None:
        self._store(self._next + _BLOCK)

    def _store(self, number: int) -> None:
        try:
            write_private(self._file, b"%d\n" % number)
        except (OSError, ConfigError) as error:
            raise ActionError("write_error", f"cannot record a new flow's id: {error}") from None
        self._reserved = number
