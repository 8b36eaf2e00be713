"""Unfinished files, kept so that a process which is killed leaves none behind.

A part has no name where the file system allows that. Any name that it is given is noted first, in a
folder of links, which `remove_leftovers` reads at the next start.
"""

import errno
import hashlib
import os
import re
import shutil
import stat
from contextlib import suppress
from functools import cache
from io import BufferedRandom, FileIO
from pathlib import Path

_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL
_BUFFER_BYTES = 4096
_NO_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK)
PART_NAME = re.compile(r"\.cheetah-[0-9a-f]{16}\.part(ial)?")


@cache
def _has_proc() -> bool:
    """Only through /proc can a file with no name be given one."""
    return os.path.isdir("/proc/self/fd")


class Part:
    """A new file in the open ``folder``, whose path is ``where``. Closing it before `put` removes it."""

    def __init__(self, folder: int, where: str, notes: Path | None, mode: int, *, named: bool) -> None:
        self._folder = folder
        self._where = where
        self._notes = notes
        self._name: str | None = None
        descriptor = None
        if not named and hasattr(os, "O_TMPFILE") and _has_proc():
            with suppress(OSError):  # If the folder itself is at fault, the other way fails too.
                descriptor = os.open(".", os.O_RDWR | os.O_TMPFILE, mode, dir_fd=folder)
        if descriptor is None:
            try:
                descriptor = os.open(self._new_name(), _CREATE, mode, dir_fd=folder)
            except OSError:
                self._drop_name()
                raise
        self.file = BufferedRandom(FileIO(descriptor, "r+"), _BUFFER_BYTES)

    def put(self, final: str, *, overwrite: bool) -> bool:
        """Give it the name ``final``. False means that only a part made with ``named`` can have it."""
        if self._name is None:
            nameless = f"/proc/self/fd/{self.file.fileno()}"
            if not overwrite:
                return self._link(nameless, final)
            if not self._link(nameless, self._new_name()):
                return False
        assert self._name is not None
        if overwrite:
            os.rename(self._name, final, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        elif not self._link(self._name, final):
            # With no hard links, as on FAT, an empty file claims the name for an instant.
            os.close(os.open(final, _CREATE, 0o600, dir_fd=self._folder))
            try:
                os.rename(self._name, final, src_dir_fd=self._folder, dst_dir_fd=self._folder)
            except OSError:
                os.unlink(final, dir_fd=self._folder)
                raise
        self._drop_name()
        return True

    def close(self) -> None:
        with suppress(OSError):  # What cannot be flushed is being thrown away.
            self.file.close()
        self._drop_name()

    def _link(self, source: str, name: str) -> bool:
        try:
            os.link(
                source,
                name,
                src_dir_fd=self._folder,
                dst_dir_fd=self._folder,
                follow_symlinks=source.startswith("/"),
            )
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            return False
        return True

    def _new_name(self) -> str:
        self._name = f".cheetah-{os.urandom(8).hex()}.part"
        if self._notes:
            with suppress(OSError):  # A full state folder is no reason to refuse a write elsewhere.
                (self._notes / self._name).symlink_to(self._where)
        return self._name

    def _drop_name(self) -> None:
        name, self._name = self._name, None
        if name:
            with suppress(OSError):
                _remove(name, self._folder, self._notes and self._notes / name)


def partial_name(final: str) -> str:
    return f".cheetah-{hashlib.sha256(os.fsencode(final)).hexdigest()[:16]}.partial"


class Partial(Part):
    """The one part that is meant to be left behind, under a name that the next try at ``final`` finds.

    An earlier try may still be waiting for a caller that was killed. The later one then takes the name, with a copy
    of what is there. Raises `OSError` if that is not this user's own, and `ImportError` where there are no locks.
    """

    def __init__(self, folder: int, where: str, notes: Path | None, final: str) -> None:
        self._folder, self._where, self._notes = folder, where, notes
        self._name = self._shared = partial_name(final)
        self.file, is_locked = self._open(os.O_CREAT)
        if not is_locked:
            with self.file as earlier:
                os.unlink(self._shared, dir_fd=folder)
                self.file, is_locked = self._open(_CREATE)
                try:
                    if not is_locked:
                        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
                    shutil.copyfileobj(earlier, self.file)
                    self.file.seek(0)
                except OSError:
                    self.close()
                    raise

    def _open(self, flags: int) -> tuple[BufferedRandom, bool]:
        import fcntl

        descriptor = os.open(
            self._shared, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | flags, 0o600, dir_fd=self._folder
        )
        try:
            is_locked = False
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_locked = True
            status = os.fstat(descriptor)
            is_own = stat.S_ISREG(status.st_mode) and (status.st_uid, status.st_nlink) == (os.geteuid(), 1)
            if not (is_own and self._is_named(descriptor, self._shared)):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
            return os.fdopen(descriptor, "r+b"), is_locked
        except OSError:
            os.close(descriptor)
            raise

    def _is_named(self, descriptor: int, name: str) -> bool:
        with suppress(OSError):
            return os.path.samestat(
                os.fstat(descriptor), os.stat(name, dir_fd=self._folder, follow_symlinks=False)
            )
        return False

    def put(self, final: str, *, overwrite: bool) -> bool:
        if self._name == self._shared:
            if not self._is_named(self.file.fileno(), self._shared):
                return False
            # Only under a name of its own can nobody swap it between the check and the rename.
            with suppress(FileNotFoundError):
                os.rename(
                    self._shared, own := self._new_name(), src_dir_fd=self._folder, dst_dir_fd=self._folder
                )
            if not self._is_named(self.file.fileno(), own):
                return False
        return super().put(final, overwrite=overwrite)

    def leave(self) -> None:
        """Let it outlast `close`, unless it is empty."""
        if self._name == self._shared and self.file.seek(0, os.SEEK_END):
            self._name = None

    def close(self) -> None:
        if self._name == self._shared and not self._is_named(self.file.fileno(), self._shared):
            self._name = None
        self._drop_name()  # While the lock still says whose it is.
        super().close()


def _remove(part: str | Path, folder: int | None, note: Path | None) -> None:
    """The note outlives a part that cannot be removed now."""
    if os.access(part, os.F_OK, dir_fd=folder, effective_ids=True):
        os.unlink(part, dir_fd=folder)
    if note:
        note.unlink()


def remove_leftovers(notes: Path) -> None:
    """Remove the parts that ``notes`` lists. No living process may be using that folder."""
    for note in notes.iterdir():
        with suppress(OSError):
            _remove(note.readlink() / note.name, None, note)
