"""Who is at the other end of a loopback connection, as Linux tells it."""

import os
import socket
import struct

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
