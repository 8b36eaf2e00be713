"""The native-messaging host: passes messages between Chrome, on stdin and stdout, and an agent's socket.

It is run as a file, with the standard library alone. It waits for as long as there is no agent, since
the open port keeps the extension awake. It exits with the agent, and the extension then starts another.
"""

import os
import select
import socket
import sys
import threading
from contextlib import suppress

_RETRY_S = 0.5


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


def main(path: str) -> None:
    if (agent := _connect(path)) is None:
        return
    threading.Thread(target=_to_browser, args=[agent], daemon=True).start()
    with suppress(OSError):
        while data := os.read(sys.stdin.fileno(), 1 << 18):
            agent.sendall(data)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
