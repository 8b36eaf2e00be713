"""Who is at the other end of a local socket, as Linux tells it."""

import os
import select
import socket
import struct
from contextlib import suppress
from pathlib import Path

import trio

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_REQUEST = 1
_ESTABLISHED = 1
_ANY = 0xFFFFFFFF


def is_own_user(stream: trio.SocketStream) -> bool:
    """Whether this user holds the other end of a TCP connection over IPv4 loopback. See sock_diag(7)."""
    (peer, peer_port), (host, port) = stream.socket.getpeername(), stream.socket.getsockname()
    query = struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, _ANY)
    query += struct.pack("!HH16s16s", peer_port, port, socket.inet_aton(peer), socket.inet_aton(host))
    query += struct.pack("=III", 0, _ANY, _ANY)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(struct.pack("=IHHII", 16 + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0) + query)
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)
    if struct.unpack_from("=4xH", answer) != (_SOCK_DIAG_BY_FAMILY,):
        return False
    # A socket that its owner has closed is reported as root's.
    return struct.unpack_from("=17xB62xI", answer) == (_ESTABLISHED, os.geteuid())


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
