"""The socket at which the extension's host calls in, and the browser behind that host, as Linux tells it."""

import os
import select
import socket
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import trio

from cheetah_core.support import open_lock, private_dir

_MAX_SOCKET_PATH = 100


@contextmanager
def open_private_socket(path: Path) -> Iterator[trio.SocketListener]:
    """Listen where only this user can connect. Raises `BlockingIOError` if another process does."""
    with ExitStack() as stack:
        private_dir(path.parent).chmod(0o700)
        stack.enter_context(open_lock(path.with_suffix(".lock")))
        path.unlink(missing_ok=True)
        stack.callback(path.unlink, missing_ok=True)
        address = str(path)
        if len(os.fsencode(path)) > _MAX_SOCKET_PATH:
            folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, folder)
            address = f"/proc/self/fd/{folder}/{path.name}"
        listening = stack.enter_context(socket.socket(socket.AF_UNIX))
        listening.bind(address)
        path.chmod(0o600)
        listening.listen()
        yield trio.SocketListener(trio.socket.from_stdlib_socket(listening))


class HostParent:
    """The browser that started the host at the other end of a Unix socket.

    The host cannot be relied on to report the browser's death, which often takes it along. A browser
    that cannot be seen, as from another PID namespace, never exits and has no files.
    """

    def __init__(self, stream: trio.SocketStream) -> None:
        self._pid, self._handle = 0, -1
        with suppress(OSError):
            credentials = stream.socket.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            status = Path(f"/proc/{struct.unpack('3i', credentials)[0]}/stat").read_bytes()
            self._pid = int(status.rpartition(b")")[2].split()[1])
            self._handle = os.pidfd_open(self._pid)

    @property
    def exited(self) -> bool:
        if self._handle < 0:
            return False
        watch = select.poll()
        watch.register(self._handle)
        return bool(watch.poll(0))

    async def wait(self) -> None:
        await (trio.lowlevel.wait_readable(self._handle) if self._handle >= 0 else trio.sleep_forever())

    def open_files(self) -> set[Path]:
        found = set()
        with suppress(OSError):
            for link in Path(f"/proc/{self._pid}/fd").iterdir():
                with suppress(OSError):
                    found.add(link.readlink())
        return found

    def close(self) -> None:
        handle, self._handle = self._handle, -1
        if handle >= 0:
            os.close(handle)
