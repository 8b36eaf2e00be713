"""The native-messaging host: passes messages between Chrome, on stdin and stdout, and an agent's socket.

It is run as a file, with the standard library alone. It waits for as long as there is no agent, since
the open port keeps the extension awake. It exits with the agent, and the extension then starts another.
"""

import os
import select
import socket
import sys
import threading
import time
from contextlib import suppress

_RETRY_S = 0.5
_LINGER_S = 1  # Chrome kills a host two seconds after it closes the port.


def _connect(path: str) -> socket.socket | None:
    """None if Chrome hangs up first. The extension says nothing until the agent has."""
    folder, name = os.path.split(path)
    while True:
        agent = socket.socket(socket.AF_UNIX)
        try:
            os.chdir(folder)  # A socket's whole path may be too long for an address.
            agent.connect(name)
            return agent
        except OSError:
            agent.close()
        if select.select([sys.stdin], [], [], _RETRY_S)[0]:
            return None


def _to_browser(agent: socket.socket) -> None:
    with suppress(OSError):
        while data := agent.recv(1 << 18):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        os._exit(0)


def _to_agent(agent: socket.socket) -> None:
    """Whole messages only, so that one of our own can follow the last."""
    while len(header := sys.stdin.buffer.read(4)) == 4:
        size = int.from_bytes(header, sys.byteorder)
        if len(body := sys.stdin.buffer.read(size)) == size:
            agent.sendall(header + body)


def main(path: str) -> None:
    browser = os.getppid()
    if (agent := _connect(path)) is None:
        return
    threading.Thread(target=_to_browser, args=[agent], daemon=True).start()
    with suppress(OSError):
        _to_agent(agent)
        # The port closes alike for a stopped worker and a closed browser. Only the second orphans us.
        deadline = time.monotonic() + _LINGER_S
        while os.getppid() == browser and time.monotonic() < deadline:
            time.sleep(0.02)
        if os.getppid() != browser:
            news = b'{"method":"Host.orphaned"}'
            agent.sendall(len(news).to_bytes(4, sys.byteorder) + news)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
