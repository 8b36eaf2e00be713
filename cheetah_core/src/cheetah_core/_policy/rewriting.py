"""Two ways to change a file's content and nothing else: dress a new file as it, or write into it."""

import errno
import os
import stat
import struct
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import IO

_CHUNK_BYTES = 1024 * 1024
_EXISTING = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
# These vouch for the old content, so the kernel drops or renews them at any write.
_OF_THE_CONTENT = {"security.capability", "security.ima", "security.evm"}
_FS_IOC_GETFLAGS = 0x80006601 | struct.calcsize("l") << 16
_CHATTR_FLAGS = 0x008080FF  # Those that chattr sets on a file, and not those that say how it is laid out.
_LOCKS = [threading.Lock() for _ in range(64)]


def sync_file(descriptor: int) -> None:
    """``fsync``, which has nothing to do in /proc or for a folder on some network file systems."""
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise


def set_mode(descriptor: int, mode: int) -> None:
    """Only a change needs the owner's rights, or a file system that has modes."""
    if stat.S_IMODE(os.fstat(descriptor).st_mode) != mode:
        os.fchmod(descriptor, mode)


def dress_as(new: int, folder: int, name: str, mode: int | None) -> bool:
    """Give ``new`` all that the file ``name`` has beside its content. False if that cannot be done."""
    try:
        with open(os.open(name, os.O_RDONLY | _EXISTING, dir_fd=folder), "rb", buffering=0) as file:
            old, wanted, flags = os.fstat(file.fileno()), _attributes(file.fileno()), _flags(file.fileno())
        if old.st_nlink > 1 or flags != _flags(new):
            return False
        status, inherited = os.fstat(new), _attributes(new)
        if (status.st_uid, status.st_gid) != (old.st_uid, old.st_gid):
            os.fchown(new, old.st_uid, old.st_gid)
        for key in inherited.keys() - wanted.keys():  # Such as the folder's default ACL.
            os.removexattr(new, key)
        for key, value in wanted.items() - inherited.items():
            os.setxattr(new, key, value)
        set_mode(new, stat.S_IMODE(old.st_mode) if mode is None else mode)
    except OSError:
        return False
    return True


def _attributes(descriptor: int) -> dict[str, bytes]:
    """The extended attributes, which on Linux include ACLs and security labels."""
    try:
        keys = os.listxattr(descriptor) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.EOPNOTSUPP:
            raise
        return {}
    return {key: os.getxattr(descriptor, key) for key in keys if key not in _OF_THE_CONTENT}


def _flags(descriptor: int) -> int:
    try:
        import fcntl  # Here, since a caller downloads through this module, also where there is none.

        answer = fcntl.ioctl(descriptor, _FS_IOC_GETFLAGS, bytes(8))
    except (ImportError, OSError):
        return 0
    return int.from_bytes(answer[:4], sys.byteorder) & _CHATTR_FLAGS


def write_in_place(
    content: IO[bytes], folder: int, name: str, mode: int | None, scratch: Callable[[], IO[bytes]]
) -> None:
    """Copy ``content`` into the file ``name``. If that fails, the file is put back as it was."""
    size = content.seek(0, os.SEEK_END)
    readable = os.access(name, os.R_OK, dir_fd=folder, effective_ids=True)
    with ExitStack() as stack:
        descriptor = os.open(name, os.O_WRONLY | _EXISTING, dir_fd=folder)
        stack.callback(os.close, descriptor)
        stack.enter_context(_LOCKS[os.fstat(descriptor).st_ino % len(_LOCKS)])
        old = os.fstat(descriptor)
        if not stat.S_ISREG(old.st_mode):
            raise OSError(errno.EINVAL, "it is no longer a regular file")
        undo = stack.enter_context(ExitStack())
        if mode is not None:
            set_mode(descriptor, mode)
            undo.callback(set_mode, descriptor, stat.S_IMODE(old.st_mode))
        if not old.st_blocks and not os.fstatvfs(descriptor).f_blocks:
            # As in /proc and /sys, where nothing is stored and each write is a request to the kernel.
            _copy(content, descriptor, 0, size)
        else:
            shared, backup = min(size, old.st_size), None
            if readable:
                backup = stack.enter_context(scratch())
                with open(os.open(name, os.O_RDONLY | _EXISTING, dir_fd=folder), "rb") as file:
                    while chunk := file.read(min(_CHUNK_BYTES, shared - backup.tell())):
                        backup.write(chunk)
                backup.flush()
            _overwrite(content, descriptor, size, old.st_size, backup)
        undo.pop_all()


def _overwrite(content: IO[bytes], target: int, size: int, old_size: int, backup: IO[bytes] | None) -> None:
    shared = min(size, old_size)
    try:
        # What needs new space goes first, so that a full disk shows before any old byte is touched.
        os.lseek(target, shared, os.SEEK_SET)
        _copy(content, target, shared, size)
        sync_file(target)
    except OSError:
        os.ftruncate(target, old_size)
        raise
    try:
        os.lseek(target, 0, os.SEEK_SET)
        _copy(content, target, 0, shared)
        sync_file(target)
    except OSError as error:
        # Holes, and file systems that copy on write, need space even for this.
        if not _restore(backup, target, old_size):
            raise OSError(error.errno, f"{error.strerror}, and the file is left partly written") from None
        raise
    os.ftruncate(target, size)
    sync_file(target)


def _restore(backup: IO[bytes] | None, target: int, old_size: int) -> bool:
    try:
        touched = os.lseek(target, 0, os.SEEK_CUR)
        os.ftruncate(target, old_size)
        if backup is None:
            return not touched
        os.lseek(target, 0, os.SEEK_SET)
        _copy(backup, target, 0, touched)
        sync_file(target)
    except OSError:
        return False
    return True


def _copy(source: IO[bytes], target: int, start: int, end: int) -> None:
    """Write a range of ``source`` where ``target`` stands."""
    while start < end:
        source.seek(start)
        written = os.write(target, source.read(min(_CHUNK_BYTES, end - start)))
        if not written:
            raise OSError(errno.EIO, "the file takes no more")
        start += written
