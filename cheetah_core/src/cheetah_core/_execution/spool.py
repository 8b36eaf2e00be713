"""Recorded output that waits on the agent's disk for the server to return."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from ..protocol.streams import STORED_HEAD_BYTES, Piece, pack, stored_size, unpack
from ..support import sync_dir

_OVERFLOW, _REST = "output", "output.rest"


class Spool:
    """A queue in a file, which is made when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self.is_used = False
        self._folder = folder
        self._file: IO[bytes] | None = None
        self._front = self._back = 0
        self._is_kept = False

    def __bool__(self) -> bool:
        return self._front < self._back

    def push(self, piece: Piece) -> bool:
        """Returns False if the disk has no room for it."""
        stored = pack([piece])
        try:
            if self._file is None:
                self._file = self._create(_OVERFLOW)
            has_fitted = os.pwrite(self._file.fileno(), stored, self._back) == len(stored)
        except OSError:
            return False
        self._back += len(stored) if has_fitted else 0
        return has_fitted

    def pop(self) -> Piece | None:
        if not (self and self._file):
            return None
        descriptor = self._file.fileno()
        size = stored_size(os.pread(descriptor, STORED_HEAD_BYTES, self._front))
        (piece,) = unpack(os.pread(descriptor, size, self._front))
        self._front += size
        if not (self or self._is_kept):
            self._front = self._back = self._file.truncate(0)
        return piece

    def freeze(self) -> None:
        """What is in the file now stays there, for `keep`."""
        self._is_kept = True

    def keep(self, rest: Sequence[Piece]) -> None:
        """Make the queue durable, with the pieces that are in memory. Blocks, and raises `OSError`."""
        with self._create(_REST) as file:
            if file.write(stored := pack(rest)) != len(stored):
                raise OSError("the disk is full")
            os.fsync(file.fileno())
        if self._file:
            self._file.truncate(self._back)
            os.fsync(self._file.fileno())
        sync_dir(self._folder)
        sync_dir(self._folder.parent)

    def reopen(self) -> list[Piece]:
        """Take up what `keep` left, and return its ``rest``. Raises `OSError` or `Refused`."""
        rest = list(unpack((self._folder / _REST).read_bytes()))
        self.is_used = self._is_kept = True
        if (self._folder / _OVERFLOW).exists():
            self._file = (self._folder / _OVERFLOW).open("r+b", buffering=0)
            self._back = self._file.seek(0, os.SEEK_END)
        return rest

    def close(self) -> None:
        self._front = self._back
        if self._file:
            self._file.close()

    def _create(self, name: str) -> IO[bytes]:
        self.is_used = True
        self._folder.mkdir(mode=0o700, exist_ok=True)
        return open(
            os.open(self._folder / name, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600), "r+b", buffering=0
        )
