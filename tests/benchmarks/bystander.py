"""A caller that pings one agent twenty times a second, and prints when each call ended and how long it took.

Its arguments are a login's file and the agent's name. An answer that the agent is offline counts as an answer.
"""

import sys
import time
from pathlib import Path

from cheetah_core import Credential, Unreachable
from cheetah_sdk import Client


def is_answered(client, agent):
    try:
        client.call(agent, "ping")
    except Unreachable:
        return False
    return True


if __name__ == "__main__":
    login = Credential.load(Path(sys.argv[1]))
    with Client(login.url, login.token) as client:
        while True:
            started = time.monotonic()
            while not is_answered(client, sys.argv[2]):
                time.sleep(0.05)
            print(time.monotonic(), time.monotonic() - started, flush=True)
            time.sleep(0.05)
