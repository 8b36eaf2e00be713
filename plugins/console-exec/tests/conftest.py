import os
import signal
from contextlib import suppress

import psutil
import pytest
import trio

from cheetah_core.testing import open_harness


@pytest.fixture
def open_agent(tmp_path):
    def open_agent(**settings):
        settings = {"console-exec": settings}
        return open_harness(plugins=["console-exec"], workdir=tmp_path, roots=[tmp_path], settings=settings)

    return open_agent


@pytest.fixture
async def harness(open_agent):
    async with open_agent(kill_after_s=0.3) as harness:
        yield harness


class Sleepers:
    """Finds the ``sleep`` processes of one test, by a duration that only it uses."""

    def __init__(self):
        self.seconds = f"300.{int.from_bytes(os.urandom(6))}"
        self.line = f"sleep {self.seconds}"

    def alive(self):
        return [p.pid for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == self.line.split()]

    async def until(self, count):
        with trio.fail_after(20):
            while len(self.alive()) < count:
                await trio.sleep(0.01)


@pytest.fixture
def sleepers():
    sleepers = Sleepers()
    yield sleepers
    for pid in sleepers.alive():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
