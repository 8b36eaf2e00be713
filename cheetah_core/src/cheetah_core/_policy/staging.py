"""Publication: nothing reaches a file's name until all of its content is at hand.

The content then takes the name by a rename, which is atomic. Where a rename is impossible, or would change
more than the content, it is copied into the older file.
"""

import errno
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Self

from ..protocol import path_from_text
from ..support import start_writeback
from .parts import Part, Partial
from .rewriting import dress_as, set_mode, sync_file, write_in_place

_IN_MEMORY_BYTES = 4 * 1024 * 1024
_WRITEBACK_BYTES = 4 * 1024 * 1024
_CACHED_BYTES = 256 * 1024 * 1024
_UNSETTLED_BYTES = 32 * 1024 * 1024  # Beyond those.
# What a rename answers for a mount point, or in a folder whose names may not be changed.
_IRREPLACEABLE = (errno.EBUSY, errno.EXDEV, errno.EPERM, errno.EACCES, errno.EROFS)


class StagedFile:
    """A temporary file for one destination, made by `Files.stage`. Every method blocks.

    Closing it before `publish` removes it, and leaves any older file as it was.
    """

    def __init__(
        self,
        folder: int,
        path: str,
        check: Callable[[str], object],
        notes: Path | None,
        *,
        resumable: bool = False,
    ) -> None:
        self.path = path  # Where it is to be published.
        self.size = 0  # The bytes written so far.
        self.in_place = False  # Whether `publish` wrote into the older file.
        self._where, _, self._name = path.rpartition("/")
        self._check = check
        self._notes = notes
        self._hash = hashlib.sha256()
        self._folder = os.dup(folder)
        self._closed = False
        self._part: Part | None = None
        self._file: IO[bytes]
        self._syncs = True
        self._written_back = 0
        self._settled = _CACHED_BYTES
        if resumable:
            with suppress(OSError, ImportError):
                self._part = Partial(self._folder, self._real_where, notes, path_from_text(self._name))
        try:
            self._part = self._part or self._new_part()
            self._file = self._part.file
        except OSError:
            # A folder that takes no new file may still hold one that can be written.
            if not self._may_write(path_from_text(self._name)):
                os.close(self._folder)
                raise
            self._file = self._scratch()

    @property
    def _real_where(self) -> str:
        return path_from_text(self._where or "/")

    @property
    def sha256(self) -> str:
        """The digest of what has been written."""
        return self._hash.hexdigest()

    def take_up(self, most: int) -> int:
        """Count up to ``most`` more bytes that an earlier try left as written, and return how many."""
        self._hash.update(data := self._file.read(most))
        self.size += len(data)
        return len(data)

    def truncate(self, *, to_nothing: bool) -> None:
        """Drop what an earlier try left: all of it, or what was not taken up."""
        if to_nothing:
            self.size, self._hash = 0, hashlib.sha256()
        if self._file.seek(0, os.SEEK_END) != self.size:
            self._file.truncate(self._file.seek(self.size))

    def leave(self) -> None:
        """Close it, and if it is resumable keep what has been written."""
        if isinstance(self._part, Partial) and not self._closed:
            with suppress(OSError):
                self._part.leave()
        self.close()

    def entrust_syncing(self) -> None:
        """The caller syncs the whole file system, before `publish` and after it, having called `flush`."""
        self._syncs = False

    def flush(self) -> None:
        """Hand what is buffered to the operating system."""
        self._file.flush()

    def write(self, data: bytes | memoryview) -> None:
        """Add to the content. It blocks."""
        self._file.write(data)
        self._hash.update(data)
        self.size += len(data)
        if self._part and self.size - self._written_back >= _WRITEBACK_BYTES:
            start_writeback(self._file.fileno(), self._written_back, self.size - self._written_back)
            self._written_back = self.size
            if self.size - self._settled >= _UNSETTLED_BYTES:
                # Others' syncs on this disk then wait behind little, and the cache is not filled with this file.
                sync_file(self._file.fileno())
                start_writeback(self._file.fileno(), 0, self.size)
                self._settled = self.size

    def sync(self) -> None:
        """Flush to disk. `publish` does it too, but is then quick."""
        if self._part and self._syncs:
            self._file.flush()
            sync_file(self._file.fileno())

    def publish(self, *, name: str | None = None, mode: int | None = None, overwrite: bool = True) -> str:
        """Give the file its final name, or another ``name`` in the same folder, and return its path.

        An older file keeps its owner, links, ACL and extended attributes, and its mode unless ``mode`` is
        given. Without ``overwrite``, a taken name raises `FileExistsError` and another may be tried.
        """
        if name is not None and (name in ("", ".", "..") or "/" in name):
            raise ValueError(f"{name!r} is not a file name")
        path = f"{self._where}/{name or self._name}"
        self._check(path)
        final = path_from_text(name or self._name)
        self._file.flush()
        older = 0
        if overwrite or os.access(
            final, os.F_OK, dir_fd=self._folder, effective_ids=True, follow_symlinks=False
        ):
            with suppress(FileNotFoundError):
                older = os.stat(final, dir_fd=self._folder, follow_symlinks=False).st_mode
        if older and not overwrite:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        if not stat.S_ISREG(older):
            self._create(final, self._default_mode() if mode is None else mode, overwrite)
        # A rename needs only the folder's permission, which must not outrank the file's own.
        elif not (self._may_write(final) and self._replace(final, mode)):
            write_in_place(self._file, self._folder, final, mode, self._scratch)
            self.in_place = True
        if self._syncs and not self.in_place:
            self.sync_folder(self._folder)
        self.path, self._name = path, name or self._name
        return path

    def set_time(self, mtime_ns: int) -> None:
        """Once it is published."""
        final = path_from_text(self._name)
        os.utime(final, ns=(mtime_ns, mtime_ns), dir_fd=self._folder, follow_symlinks=False)

    def _create(self, final: str, mode: int, overwrite: bool) -> None:
        part = self._part or self._move_to_named_part()
        while True:
            set_mode(part.file.fileno(), mode)
            self.sync()
            if part.put(final, overwrite=overwrite):
                return
            part = self._move_to_named_part()

    def _replace(self, final: str, mode: int | None) -> bool:
        part = self._part
        while part and dress_as(part.file.fileno(), self._folder, final, mode):
            self.sync()
            try:
                if part.put(final, overwrite=True):
                    return True
                part = self._move_to_named_part()
            except OSError as error:
                if error.errno not in _IRREPLACEABLE:
                    raise
                break
        return False

    def _may_write(self, name: str) -> bool:
        return os.access(name, os.W_OK, dir_fd=self._folder, effective_ids=True)

    def _new_part(self, mode: int = 0o600, *, named: bool = False) -> Part:
        """Its owner's alone from the start: whoever opened it even once could read all that follows."""
        return Part(self._folder, self._real_where, self._notes, mode, named=named)

    def _move_to_named_part(self) -> Part:
        part = self._new_part(named=True)
        try:
            self._file.seek(0)
            shutil.copyfileobj(self._file, part.file)
            part.file.flush()
        except OSError:
            part.close()
            raise
        (self._part or self._file).close()
        self._part, self._file, self._syncs = part, part.file, True
        return part

    def _scratch(self) -> IO[bytes]:
        return tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(self._notes) if self._notes else None)

    def _default_mode(self) -> int:
        """What the umask and the folder's default ACL give a new file, found by making an empty one."""
        # Before Linux 6.0, a file with no name could escape the umask.
        with closing(self._new_part(0o666, named=True)) as probe:
            return stat.S_IMODE(os.fstat(probe.file.fileno()).st_mode)

    @staticmethod
    def sync_folder(folder: int) -> None:
        """Make the names in a folder durable. One that may be written but not read cannot be synced."""
        with suppress(PermissionError):
            descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
            try:
                sync_file(descriptor)
            finally:
                os.close(descriptor)

    def close(self) -> None:
        """Let go of the file. One that was not published never replaces its destination."""
        if not self._closed:
            self._closed = True
            with suppress(OSError):
                (self._part or self._file).close()
            os.close(self._folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
