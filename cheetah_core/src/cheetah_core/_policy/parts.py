"""Unfinished files, kept so that a process which is killed leaves none behind.

A part has no name where the file system allows that. Any name that it is given is noted first, in a
folder of links, which `remove_leftovers` reads at the next start.
"""

import errno
import hashlib
import os
import re
import stat
from contextlib import suppress
from pathlib import Path

_CREATE = os.O_RDWR | os.O_CREAT | os.O_EXCL
_NO_LINKS = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK)
PART_NAME = re.compile(r"\.cheetah-[0-9a-f]{16}\.part(ial)?")


class Part:
    """A new file in the open ``folder``, whose path is ``where``. Closing it before `put` removes it."""

    def __init__(self, folder: int, where: str, notes: Path | None, mode: int, *, named: bool) -> None:
        self._folder = folder
        self._where = where
        self._notes = notes
        self._name: str | None = None
        descriptor = None
        # Only through /proc can a file with no name be given one.
        if not named and hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
            with suppress(OSError):  # If the folder itself is at fault, the other way fails too.
                descriptor = os.open(".", os.O_RDWR | os.O_TMPFILE, mode, dir_fd=folder)
        if descriptor is None:
            try:
                descriptor = os.open(self._new_name(), _CREATE, mode, dir_fd=folder)
            except OSError:
                self._drop_name()
                raise
        self.file = os.fdopen(descriptor, "r+b")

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
                follow_symlinks=os.path.isabs(source),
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

    Raises `OSError` if another writer has it, or it is not this user's own, and `ImportError` with no locks.
    """

    def __init__(self, folder: int, where: str, final: str) -> None:
        import fcntl

        self._folder, self._where, self._notes = folder, where, None
        self._name = name = partial_name(final)
        descriptor = os.open(
            name, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder
        )
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            status = os.fstat(descriptor)
            if not (
                stat.S_ISREG(status.st_mode)
                and (status.st_uid, status.st_nlink) == (os.geteuid(), 1)
                and os.path.samestat(status, os.stat(name, dir_fd=folder, follow_symlinks=False))
            ):
                raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        except OSError:
            os.close(descriptor)
            raise
        self.file = os.fdopen(descriptor, "r+b")

    def leave(self) -> None:
        """Let it outlast `close`, unless it is empty."""
        if self.file.seek(0, os.SEEK_END):
            self._name = None

    def close(self) -> None:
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
