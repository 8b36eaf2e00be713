"""Giving many files their names, with one sync of the file system in place of one for each.

Content is on disk before it has its name, so that even a power cut leaves each file whole or absent.
"""

import ctypes
import os
from collections.abc import Callable
from weakref import WeakSet

from .._policy.staging import StagedFile

_FEW = 4  # For so few, a sync of each is quicker, and waits for no other program's writes.
_BATCH_FILES = 2048
_BATCH_BYTES = 64 * 1024 * 1024
_LIBC = ctypes.CDLL(None, use_errno=True)
_WAITING: WeakSet[StagedFile] = WeakSet()  # Of all the copies in this process. Each holds two descriptors.


class Publisher:
    def __init__(self) -> None:
        self._batch: list[tuple[StagedFile, Callable[[], None]]] = []
        self._bytes = 0
        self._systems: dict[int, int | None] = {}  # By device, a folder on it if one could be opened.
        self.has_changed = False
        self._most_waiting = os.sysconf("SC_OPEN_MAX") // 5

    def watch(self, folder: int) -> None:
        """Call it before writing there: a sync reports only the errors since."""
        if (device := os.fstat(folder).st_dev) not in self._systems:
            try:
                self._systems[device] = os.open(".", os.O_RDONLY, dir_fd=folder)
            except PermissionError:
                self._systems[device] = None

    def changing(self, folder: int) -> None:
        """Something in a folder is about to change, which `finish` must make durable."""
        self.watch(folder)
        self.has_changed = True

    def add(self, staged: StagedFile, publish: Callable[[], None]) -> None:
        """``staged`` is closed after ``publish``, or without it."""
        self._batch.append((staged, publish))
        self._bytes += staged.size
        _WAITING.add(staged)
        if (
            len(self._batch) >= _BATCH_FILES
            or len(_WAITING) >= self._most_waiting
            or self._bytes >= _BATCH_BYTES
        ):
            self.flush()

    def flush(self) -> None:
        batch, self._batch, self._bytes = self._batch, [], 0
        try:
            if len(batch) > _FEW:
                for staged, _ in batch:
                    staged.entrust_syncing()
                self._sync()
                self.has_changed = True
            for _, publish in batch:
                publish()
        finally:
            for staged, _ in batch:
                staged.close()
                _WAITING.discard(staged)

    def finish(self) -> None:
        try:
            self.flush()
            if self.has_changed:
                self._sync()
        finally:
            while self._systems:
                if (folder := self._systems.popitem()[1]) is not None:
                    os.close(folder)

    def _sync(self) -> None:
        for folder in self._systems.values():
            if folder is None or not hasattr(_LIBC, "syncfs"):
                os.sync()
            elif _LIBC.syncfs(folder):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
