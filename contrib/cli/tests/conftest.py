import fcntl
import io
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from contextlib import contextmanager, suppress
from importlib.metadata import entry_points
from types import SimpleNamespace

import pytest
from support.deployment import CHEETAH, Deployment, cheetah

(SCRIPT,) = entry_points(group="console_scripts", name="cheetah")


@pytest.fixture(scope="session")
def shared_fleet(tmp_path_factory):
    """``web-1`` and ``web-2`` allow everything and know their ``$NAME``. ``web-3`` is offline."""
    with Deployment(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_server(
            config='[[approvals]]\ncallers = ["intern", "intern-copier"]\nactions = ["exec", "receive_file"]\n'
        )
        for name in ("web-1", "web-2"):
            policy = ("--allow", "*", "--root", fleet.root, "--origin", "http://127.0.0.1:*")
            fleet.start_agent(name, *policy, labels={"role": "web"}, env={"NAME": name}, wait=False)
        cheetah(fleet.folder / "away", "enroll", "--name", "web-3", input=fleet.join_string(role="spare"))
        for agent in fleet.agents.values():
            agent.expect("connected as")
        yield fleet


@pytest.fixture
def fleet(shared_fleet, home):
    """The shared deployment, with this test's home logged in to it."""
    shared_fleet.login.save(home / "login.json")
    return shared_fleet


@contextmanager
def _as_descriptor_0(data):
    with open(os.memfd_create("stdin"), "r+b", buffering=0) as file, open(os.dup(0), "rb") as before:
        os.pwrite(file.fileno(), data, 0)
        os.dup2(file.fileno(), 0)
        try:
            yield
        finally:
            os.dup2(before.fileno(), 0)


@pytest.fixture
def cli(capfdbinary, monkeypatch, tmp_path):
    """Runs the real script's entry point in this process, which saves starting one."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["cheetah", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended, _as_descriptor_0(stdin):
            SCRIPT.load()()
        raw, err = capfdbinary.readouterr()
        assert (ended.value.code or 0) == status, err.decode(errors="replace")
        out = raw.decode(errors="replace")
        parsed = json.loads(out) if "--json" in arguments and out else None
        return SimpleNamespace(raw=raw, out=out, err=err.decode(errors="replace"), json=parsed)

    return run


@pytest.fixture
def start():
    """Starts the script as a process, for tests of signals and pipes."""

    @contextmanager
    def start(*arguments, launcher=("env", "--default-signal"), **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        with subprocess.Popen(
            [*launcher, CHEETAH, *map(str, arguments)], stdin=subprocess.DEVNULL, **options
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


@pytest.fixture
def on_terminal(start):
    """Runs the script on a terminal of 80 columns, and returns all that it wrote there."""

    def run(*arguments):
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        env = {**os.environ, "TERM": "xterm", "COLUMNS": "80"}
        written = b""
        with start(*arguments, stdout=theirs, stderr=theirs, env=env), open(ours, "rb", 0) as screen:
            os.close(theirs)
            with suppress(OSError):
                while chunk := screen.read(65536):
                    written += chunk
        return written.decode()

    return run
