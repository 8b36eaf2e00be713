"""Real servers and agents as separate processes on loopback, for tests and benchmarks."""

import itertools
import os
import random
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from cheetah_core import Credential
from cheetah_sdk import Client

CHEETAH = str(Path(sys.executable).with_name("cheetah"))
PATIENCE_S = 60
forkers = []  # One under pytest. Benchmarks and the chaos run start every process afresh.


def until(condition, what="the condition", patience_s=PATIENCE_S):
    """For states that announce themselves to nobody, such as a process being gone."""
    deadline = time.monotonic() + patience_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def _ports():
    """Below those that the kernel hands out, and apart for each test process, so that one stays free."""
    first = 10_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10 * 2000
    yield from (first + number % 2000 for number in itertools.count(random.randrange(2000)))


_PORTS = _ports()


def free_port():
    while True:
        port = next(_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def environment(home, **extra):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CHEETAH_")}
    return {**inherited, "CHEETAH_HOME": str(home), **extra}


def _forker_for(env):
    return next((forker for forker in forkers if forker.suits(env)), None)


def _run_forked(forker, argv, env, cwd=None):
    with open(os.devnull) as nothing, TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        process = forker.start(argv, env, cwd, nothing.fileno(), out.fileno(), err.fileno())
        try:
            status = process.wait(PATIENCE_S)
        finally:
            process.kill()
            process.wait()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(argv, status, out.read(), err.read())


def cheetah(home, *arguments, status=0, env=None, **options):
    """Run the command line to its end. Whatever happens, it shows no traceback."""
    argv, env = [CHEETAH, *map(str, arguments)], environment(home, **(env or {}))
    if (forker := _forker_for(env)) and options.keys() <= {"cwd"}:
        done, options = _run_forked(forker, argv, env, **options), {"text": True}
    else:
        options = {"text": True, "stdin": None if "input" in options else subprocess.DEVNULL, **options}
        done = subprocess.run(argv, env=env, capture_output=True, timeout=PATIENCE_S, **options)
    errors = done.stderr if options["text"] else done.stderr.decode(errors="replace")
    assert "Traceback" not in errors, errors
    assert status is None or done.returncode == status, f"exit status {done.returncode}: {errors}"
    return done


class Service:
    """A long-running ``cheetah`` process, which can be stopped and started again. ``log`` is its stderr."""

    def __init__(self, home, arguments, ready, *, env=None, cwd=None, program=None):
        self.home = home
        self.arguments = [str(argument) for argument in arguments]
        self.log = []
        self.process = None
        self._program, self._ready, self._cwd = program, ready, cwd
        self._env = environment(home, **(env or {}))
        self._news = threading.Condition()

    def start(self, *, wait=True):
        since = len(self.log)
        self._ended = False
        argv, (output, end) = [*(self._program or [CHEETAH]), *self.arguments], os.pipe()
        with open(os.devnull) as nothing, open(end, "w"):
            if not self._program and (forker := _forker_for(self._env)):
                self.process = forker.start(argv, self._env, self._cwd, nothing.fileno(), end, end)
            else:
                self.process = subprocess.Popen(
                    argv,
                    env=self._env,
                    cwd=self._cwd,
                    stdin=nothing,
                    stdout=end,
                    stderr=end,
                    start_new_session=True,
                )
        self._reader = threading.Thread(target=self._read, args=(output,), daemon=True)
        self._reader.start()
        if wait:
            self.expect(self._ready, since=since)
        return self

    def _read(self, output):
        with open(output) as stream:
            for line in stream:
                with self._news:
                    self.log.append(line)
                    self._news.notify_all()
        with self._news:
            self._ended = True
            self._news.notify_all()

    def expect(self, pattern, *, since=0):
        """Wait for a line of the log, from line ``since`` on, and return its match."""

        def found():
            return next(filter(None, (re.search(pattern, line) for line in self.log[since:])), None)

        with self._news:
            self._news.wait_for(lambda: found() or self._ended, PATIENCE_S)
            assert found(), f"no {pattern!r} in the log:\n{''.join(self.log[-40:])}"
            return found()

    def wait(self):
        status = self.process.wait(PATIENCE_S)
        self._reader.join(PATIENCE_S)
        return status

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.wait()

    def kill(self):
        return self.stop(signal.SIGKILL)


class Deployment:
    """Servers and agents under one folder. ``home`` holds the admin's login; ``root`` is for agents' files."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.home = self.folder / "server"
        self.root = self.folder / "root"
        self.root.mkdir(parents=True)
        self.servers = []
        self.agents = {}
        self._clients = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for client in self._clients:
            client.close()
        for service in (*self.agents.values(), *self.servers):
            # Twice, so that an agent does not wait for what it is running.
            service.process.send_signal(signal.SIGINT)
            service.process.send_signal(signal.SIGTERM)
        for service in (*self.agents.values(), *self.servers):
            try:
                service.wait()
            finally:
                service.kill()

    def start_server(self, *arguments, config=None, **options):
        """The first one's home is ``home``. Its ``url`` stays the same across restarts."""
        home = self.folder / f"server-{len(self.servers)}" if self.servers else self.home
        if config is not None:
            home.mkdir(mode=0o700, exist_ok=True)
            (home / "server.toml").write_text(config)
        server = Service(
            home, ["server", "--listen", f"127.0.0.1:{free_port()}", *arguments], "listening on", **options
        )
        self.servers.append(server)
        server.url = server.start().expect(r"listening on ([^\s\"]+)")[1]
        return server

    @property
    def login(self):
        return Credential.load(self.home / "login.json")

    def client(self, token=None, *, url=None, **options):
        """An open client, the admin's by default. It is closed with the deployment."""
        client = Client(url or self.login.url, token or self.login.token, **options)
        self._clients.append(client)
        return client.__enter__()

    def request(self, method, path, body=None):
        with Client(self.login.url, self.login.token) as client:
            return client.request(method, path, body)

    def token(self, name, role="operator", **scope):
        return self.request("POST", "/v1/tokens", {"name": name, "role": role, **scope})["token"]

    def join_string(self, **labels):
        return self.request("POST", "/v1/join-strings", {"labels": labels})["join"]

    def start_agent(self, name, *arguments, labels=None, config=None, wait=True, **options):
        """Enrol and start an agent whose workdir is ``root``. It allows only what ``arguments`` do."""
        home = self.folder / f"agent-{name}"
        if config is not None:
            home.mkdir(mode=0o700, exist_ok=True)
            (home / "agent.toml").write_text(config)
        line = ["agent", "--join", self.join_string(**(labels or {})), "--name", name, *arguments]
        self.agents[name] = agent = Service(home, line, "connected as", cwd=self.root, **options)
        return agent.start(wait=wait)

    def cli(self, *arguments, **options):
        return cheetah(self.home, *arguments, **options)
