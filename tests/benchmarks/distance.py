"""A relay on loopback that makes its server seem far away."""

import queue
import socket
import threading
import time
from contextlib import suppress

from support.relay import Relay

_READ_BYTES = 1024 * 1024


class Distance(Relay):
    """It delays each way by half of the round trip, and limits no rate. TCP's own handshake is not delayed."""

    def __init__(self, url, round_trip_s):
        self._delay_s = round_trip_s / 2
        super().__init__(url)

    def _pump(self, source, sink):
        in_flight = queue.SimpleQueue()
        threading.Thread(target=self._deliver, args=(in_flight, source, sink), daemon=True).start()
        with suppress(OSError):
            while data := source.recv(_READ_BYTES):
                in_flight.put((time.monotonic() + self._delay_s, data))
        in_flight.put(None)

    def _deliver(self, in_flight, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for due, data in iter(in_flight.get, None):
                time.sleep(max(due - time.monotonic(), 0))
                sink.sendall(data)
        self._end(source)
        self._end(sink)
