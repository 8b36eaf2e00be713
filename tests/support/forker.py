"""Starts ``cheetah`` by forking a process that has loaded its modules, since loading is most of a test's time.

What it starts is a real process that runs the script's own ``main``. A test about the start itself, or about what
/proc says of it, names its ``program``, and gets an ordinary one.
"""

import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.metadata import entry_points

# An interpreter reads these as it starts.
_FIXED = ("PYTHON", "LANG", "LC_", "TZ", "LD_", "SSL_", "TMPDIR")
_LIBRARIES = """
    alembic.command alembic.config anyio._backends._asyncio httpcore httpx jsonschema psycopg rich.console uvloop
    sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite websockets.asyncio.client websockets.trio.client
    uvicorn.protocols.websockets.auto
"""
_OURS = (
    "cheetah_core",
    "cheetah_server",
    "cheetah_sdk",
    "cheetah_cli",
    "cheetah_local",
    "cheetah_browser_control",
)


def _fixed(env):
    return {name: value for name, value in env.items() if name.startswith(_FIXED)}


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, argv, report):
        self.args, self.returncode, self._report = argv, None, report
        self._reading = threading.Lock()
        self.pid = int(report.readline())

    def wait(self, timeout=None):
        with self._reading:
            if self.returncode is None:
                if not select.select([self._report], [], [], timeout)[0]:
                    raise subprocess.TimeoutExpired(self.args, timeout)
                with self._report:
                    self.returncode = int(self._report.readline())
        return self.returncode

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


class Forker:
    def __init__(self):
        self._env = dict(os.environ)
        self._process = self._socket = None
        self._turn = threading.Lock()

    def suits(self, env):
        return _fixed(env) == _fixed(self._env)

    def start(self, argv, env, cwd, stdin, stdout, stderr):
        """In a session of its own, with these descriptors."""
        order = json.dumps([argv, env, os.fspath(cwd or os.getcwd())]).encode()
        report, theirs = socket.socketpair()
        with self._turn, report, theirs:
            if self._process is None:
                self._socket, end = socket.socketpair(type=socket.SOCK_SEQPACKET)
                with end:
                    self._process = subprocess.Popen(
                        [sys.executable, "-P", __file__], stdin=end, env=self._env
                    )
            socket.send_fds(self._socket, [order], [stdin, stdout, stderr, theirs.fileno()])
            theirs.close()
            return Forked(argv, report.makefile("rb", buffering=0))

    def close(self):
        if self._process:
            self._socket.close()
            self._process.wait()


def _load():
    from cheetah_core import Model

    for name in _LIBRARIES.split():
        importlib.import_module(name)
    for name in _OURS:
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            if ".migrations" not in module.name and ".testing" not in module.name:
                importlib.import_module(module.name)
    for point in entry_points(group="cheetah.plugins"):
        point.load()
    sys.modules["cheetah_server._serving.gate"].rest_app()
    _build_models(Model)
    gc.freeze()


def _build_models(base):
    """What each process would otherwise work out for itself on first use, and then keep."""
    for model in base.__subclasses__():
        model.model_rebuild()
        _build_models(model)


def _serve():
    """Returns only in a new process, with its command line."""
    orders = socket.socket(fileno=os.dup(0))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        order, descriptors, _, _ = socket.recv_fds(orders, 1024 * 1024, 4)
        if not order:
            os._exit(0)
        if not os.fork():
            break
        for descriptor in descriptors:
            os.close(descriptor)
    orders.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    if pid := os.fork():
        os.closerange(0, 3)
        with suppress(OSError):
            os.write(descriptors[3], b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.setsid()
    os.write(descriptors[3], b"%d\n" % os.getpid())
    os.close(descriptors[3])
    argv, env, cwd = json.loads(order)
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    return argv


if __name__ == "__main__":
    _load()
    sys.argv = _serve()
    sys.orig_argv = [sys.executable, *sys.argv]
    sys.modules["cheetah_core.cli._main"].main()
