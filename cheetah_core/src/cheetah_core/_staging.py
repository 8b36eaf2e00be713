"""Atomic publication: a file gets its final name whole and durable, or not at all."""

import errno
import hashlib
import os
import posixpath
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from ._paths import path_from_text
from ._state import start_writeback

_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class StagedFile:
    """A temporary file beside its destination, made by `Files.stage`. Every method blocks.

    Closing it before `publish` removes it, and leaves any older file as it was.
    """

    def __init__(self, folder: int, path: str, check: Callable[[str], object]) -> None:
        self.path = path
        self.size = 0
        self._check = check
        self._hash = hashlib.sha256()
        self._name = f".cheetah-{os.urandom(8).hex()}.part"
        # Its owner's alone from the start: whoever opened it even once could read all that follows.
        self._file = os.fdopen(os.open(self._name, _CREATE, 0o600, dir_fd=folder), "wb")
        self._folder = os.dup(folder)

    @property
    def sha256(self) -> str:
        """The digest of what has been written."""
        return self._hash.hexdigest()

    def write(self, data: bytes) -> None:
        self._file.write(data)
        start_writeback(self._file.fileno(), self.size, len(data))
        self._hash.update(data)
        self.size += len(data)

    def sync(self) -> None:
        """Flush to disk. `publish` does it too, but is then quick."""
        self._file.flush()
        os.fsync(self._file.fileno())

    def publish(self, *, name: str | None = None, mode: int | None = None, overwrite: bool = True) -> str:
        """Give the file its final name, or another ``name`` in the same folder, and return its path.

        A replaced file's owner is kept, and its mode too unless ``mode`` is given. Without
        ``overwrite``, a taken name raises `FileExistsError` and another may be tried.
        """
        folder, planned = posixpath.split(self.path)
        if name is not None and (name in ("", ".", "..") or "/" in name):
            raise ValueError(f"{name!r} is not a file name")
        path = posixpath.join(folder, name or planned)
        self._check(path)
        final = path_from_text(name or planned)
        self._take_on_attributes(final, mode, overwrite)
        self.sync()
        if overwrite:
            os.rename(self._name, final, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        else:
            os.link(self._name, final, src_dir_fd=self._folder, dst_dir_fd=self._folder)
            os.unlink(self._name, dir_fd=self._folder)
        self.sync_folder(self._folder)
        self.path = path
        return path

    def _take_on_attributes(self, final: str, mode: int | None, overwrite: bool) -> None:
        descriptor = self._file.fileno()
        with suppress(FileNotFoundError):
            old = os.stat(final, dir_fd=self._folder, follow_symlinks=False)
            if overwrite and stat.S_ISREG(old.st_mode):
                # A rename needs only the folder's permission, which must not outrank the file's own.
                if not os.access(final, os.W_OK, dir_fd=self._folder, effective_ids=True):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
                new = os.fstat(descriptor)
                if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                    try:
                        os.fchown(descriptor, old.st_uid, old.st_gid)
                    except PermissionError:
                        why = "the agent cannot give a replacement this file's owner and group"
                        raise PermissionError(errno.EPERM, why) from None
                mode = stat.S_IMODE(old.st_mode) if mode is None else mode
        os.fchmod(descriptor, self._default_mode() if mode is None else mode)

    def _default_mode(self) -> int:
        """What the umask and the folder's default ACL give a new file, found by making an empty one."""
        name = f"{self._name}.mode"
        probe = os.open(name, _CREATE, 0o666, dir_fd=self._folder)
        try:
            return stat.S_IMODE(os.fstat(probe).st_mode)
        finally:
            os.close(probe)
            os.unlink(name, dir_fd=self._folder)

    @staticmethod
    def sync_folder(folder: int) -> None:
        """Make the names in a folder durable. One that may be written but not read cannot be synced."""
        with suppress(PermissionError):
            descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def close(self) -> None:
        if self._file.closed:
            return
        # What close() fails to flush is being thrown away.
        with suppress(OSError):
            self._file.close()
        with suppress(FileNotFoundError):
            os.unlink(self._name, dir_fd=self._folder)
        os.close(self._folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
