"""The names that come and go in one folder, as Linux's inotify reports them."""

import ctypes
import os
import struct
from contextlib import suppress

_MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x40, 0x80, 0x100, 0x200
_WANTED = _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")


class Watch:
    """Raises `OSError` if the system has no watch to give."""

    def __init__(self, folder: int) -> None:
        libc = ctypes.CDLL(None)
        flags = os.O_NONBLOCK | os.O_CLOEXEC
        self._events: int = libc.inotify_init1(flags) if hasattr(libc, "inotify_init1") else -1
        if self._events < 0:
            raise OSError("inotify is not available")
        if libc.inotify_add_watch(self._events, b"/proc/self/fd/%d" % folder, _WANTED) < 0:
            self.close()
            raise OSError("the folder cannot be watched")

    def changes(self) -> set[str] | None:
        """The names that came or went since the last call. None if some were missed."""
        names, data, offset = set(), bytearray(), 0
        with suppress(BlockingIOError):
            while True:
                data += os.read(self._events, 1024 * 1024)
        while offset < len(data):
            _, mask, _, length = _EVENT.unpack_from(data, offset)
            if not mask & _WANTED:  # The queue overflowed, or the folder is gone.
                return None
            offset += _EVENT.size + length
            names.add(os.fsdecode(bytes(data[offset - length : offset]).rstrip(b"\0")))
        return names

    def close(self) -> None:
        os.close(self._events)
