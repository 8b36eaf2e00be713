"""Blocking HTTPS through a proxy. urllib's own way speaks in clear even to an https:// proxy."""

import base64
import http.client
import io
import socket
import ssl
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

T = TypeVar("T")

_READ_BYTES = 256 * 1024


class TunnelHandler(urllib.request.HTTPSHandler):
    """``proxy`` is a URL with a port. ``proxy_tls`` verifies it, and ``tls`` the server behind it."""

    def __init__(self, tls: ssl.SSLContext, proxy: str, proxy_tls: ssl.SSLContext | None) -> None:
        super().__init__(context=tls)
        self._tls, self._proxy, self._proxy_tls = tls, urlsplit(proxy), proxy_tls

    def https_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        def connection(host: str, **options: Any) -> http.client.HTTPConnection:
            made = http.client.HTTPSConnection(host, context=self._tls, **options)
            made.sock = self._dig(made.host, made.port, req.timeout)
            return made

        return self.do_open(connection, req)

    def _dig(self, host: str, port: int, timeout_s: float | None) -> "_Inner":
        proxy, target = self._proxy, f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"
        if proxy.username is not None:
            login = unquote(f"{proxy.username}:{proxy.password}").encode()
            head += f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}\r\n"
        with ExitStack() as stack:
            outer = stack.enter_context(
                socket.create_connection((proxy.hostname, proxy.port or 0), timeout_s)
            )
            if self._proxy_tls:
                outer = stack.enter_context(
                    self._proxy_tls.wrap_socket(outer, server_hostname=proxy.hostname)
                )
            outer.sendall(f"{head}\r\n".encode())
            with closing(http.client.HTTPResponse(outer, method="CONNECT")) as answer:
                answer.begin()
            if answer.status // 100 != 2:
                raise OSError(f"the proxy answered with HTTP {answer.status}")
            inner = _Inner(outer, self._tls, host)
            stack.pop_all()
        return inner


class _Inner:
    """TLS over a socket that may itself speak TLS, with as much of a socket's manner as http.client needs."""

    def __init__(self, outer: socket.socket, tls: ssl.SSLContext, host: str) -> None:
        self._outer, self._incoming, self._outgoing = outer, ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = tls.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._drive(self._tls.do_handshake)

    def sendall(self, data: bytes) -> None:
        self._drive(lambda: self._tls.write(data))

    def recv(self, size: int) -> bytes:
        with suppress(ssl.SSLEOFError):  # HTTP's own framing tells whether a body is whole.
            return self._drive(lambda: self._tls.read(size))
        return b""

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self.recv, self._outer.makefile("rb", 0)))

    def close(self) -> None:
        self._outer.close()

    def _drive(self, step: Callable[[], T]) -> T:
        while True:
            try:
                result = step()
            except ssl.SSLWantReadError:
                pass  # What follows is outside this block, so that its errors do not name this one as cause.
            else:
                self._flush()
                return result
            self._flush()
            if data := self._outer.recv(_READ_BYTES):
                self._incoming.write(data)
            else:
                self._incoming.write_eof()

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._outer.sendall(self._outgoing.read())


class _Reader(io.RawIOBase):
    """A response outlives its connection's `close`, and ``hold`` keeps the socket open for that long."""

    def __init__(self, recv: Callable[[int], bytes], hold: io.RawIOBase) -> None:
        self._recv, self._hold = recv, hold

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._recv(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._hold.close()
        super().close()
