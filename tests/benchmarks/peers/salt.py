"""A Salt master, minion and caller. The settings are Salt's own but for addresses, paths and some grains.

Left to itself, Salt listens on every interface and its grains ask DNS about this machine.
"""

import getpass
import json
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.deployment import PATIENCE_S, free_port

from .common import LOOPBACK, daemon, until_listening, why_absent

_PROGRAM = Path(__file__).with_name("salt_program.py")


def absent(options):
    install = "pip install salt (into another virtualenv if you give its bin folder as --salt-bin)"
    return why_absent(options, "Salt", {install: (options.salt_bin / "salt-master").exists()})


class Salt:
    def __init__(self, options, folder, stack):
        # Isolated, or this very file would be imported as the salt package.
        self._program = [options.salt_bin / "python", "-I", _PROGRAM]
        self._folder = folder
        publish_port, return_port = free_port(), free_port()
        self._configure("master", publish_port, interface=LOOPBACK, ret_port=return_port, auto_accept=True)
        self._configure("minion", publish_port, master=LOOPBACK, master_port=return_port)
        master = stack.enter_context(self._launch("master", "master"))
        for port in (publish_port, return_port):
            until_listening(master, port)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self._caller = stack.enter_context(self._launch("caller", "master", **pipes))
        self._minion_stack = stack.enter_context(ExitStack())
        self._start_minion(every_s=0.2)

    def _configure(self, role, publish_port, **addresses):
        home = self._folder / role
        home.mkdir(parents=True)
        settings = {
            "id": role,
            "user": getpass.getuser(),
            "root_dir": str(home),
            "publish_port": publish_port,
            "ipv6": False,
            "enable_fqdns_grains": False,
            "enable_gpu_grains": False,
            "metadata_server_grains": False,
        }
        (home / role).write_text(json.dumps(settings | addresses))

    def _launch(self, role, home, **streams):
        argv = [*self._program, role, "-c", self._folder / home]
        return daemon(argv, self._folder / f"{role}.log", **streams)

    def _ask(self, *request):
        print(json.dumps(request), file=self._caller.stdin)
        answer = self._caller.stdout.readline()
        assert answer, "Salt's caller has exited"
        return json.loads(answer)

    def _start_minion(self, every_s):
        started = time.perf_counter()
        self.minion = self._minion_stack.enter_context(self._launch("minion", "minion"))
        self._ask("until_answered", every_s)
        return time.perf_counter() - started

    async def restart(self, every_s):
        self.minion.terminate()  # Killed outright, it leaves a pid file that can turn the next one away.
        self.minion.wait(PATIENCE_S)
        self._minion_stack.close()
        return self._start_minion(every_s)

    async def ping(self):
        return self._ask("ping")

    async def ping_rate(self, in_flight, seconds):
        return self._ask("ping_rate", in_flight, seconds)


@contextmanager
def open_salt(options, folder):
    """Yields None if the peer is absent."""
    with ExitStack() as stack:
        yield None if absent(options) else Salt(options, folder / "salt", stack)
