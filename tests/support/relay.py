"""A TCP relay on loopback that can cut its connections, or stop forwarding without closing them."""

import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    """With ``proxy``, it is an HTTP proxy that tunnels every CONNECT to its one server.

    All connections share ``bytes_per_s`` in each direction, if it is set.
    """

    def __init__(self, url, *, proxy=False):
        parts = urlsplit(url)
        self._server = (parts.hostname, parts.port)
        self._proxy = proxy
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._clients, self._frozen = set(), set(), set()
        self.url = f"{'http' if proxy else parts.scheme}://127.0.0.1:{self._listener.getsockname()[1]}"
        self.refusing = False
        self.bytes_per_s = None
        self._lines = {True: threading.Lock(), False: threading.Lock()}
        self.tunnels = []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self):
        self._frozen.clear()
        for each in list(self._sockets):
            self._end(each)

    def freeze(self, *, only_towards_server=False):
        """The open connections go silent. New ones work."""
        self._frozen |= self._sockets & self._clients if only_towards_server else self._sockets

    def _end(self, end):
        self._sockets.discard(end)
        self._clients.discard(end)
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self._sockets.add(near)
                self._clients.add(near)
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        try:
            if self.refusing:
                raise ConnectionRefusedError
            if self._proxy:
                self.tunnels.append(near.recv(65536).split()[1].decode())
                near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            far = socket.create_connection(self._server)
        except (OSError, IndexError):
            return self._end(near)
        self._sockets.add(far)
        threading.Thread(target=self._pump, args=(far, near), daemon=True).start()
        return self._pump(near, far)

    def _pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(16384 if self.bytes_per_s else 65536):
                if rate := self.bytes_per_s:
                    with self._lines[source in self._clients]:
                        time.sleep(len(data) / rate)
                if source not in self._frozen:
                    sink.sendall(data)
        if source not in self._frozen:
            self._end(source)
            self._end(sink)
