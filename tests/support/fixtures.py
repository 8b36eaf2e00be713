"""Fixtures for every package's tests."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from .deployment import Deployment, forkers
from .forker import Forker
from .programs import open_postgres, require


@pytest.fixture(scope="session", autouse=True)
def forker():
    forkers.append(Forker())
    yield
    forkers.pop().close()


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the developer's own login or state."""
    for name in [name for name in os.environ if name.startswith("CHEETAH_")]:
        monkeypatch.delenv(name)
    # An earlier test may have run the command line in this process, which then took it for its own.
    monkeypatch.setattr("cheetah_core.support.processes._own.is_ours", False)
    monkeypatch.setattr("cheetah_core.support.processes._environment._taken", set())
    monkeypatch.setattr("cheetah_core.support.processes._environment._removed", {})
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CHEETAH_HOME", str(home))
    return home


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path / "deployment") as deployment:
        yield deployment


@pytest.fixture(scope="session")
def postgres():
    with open_postgres() as postgres:
        yield postgres


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_database(request):
    """Gives the ``cheetah server`` arguments for a fresh database of each kind."""
    if request.param == "sqlite":
        return list
    postgres = request.getfixturevalue("postgres")
    return lambda: ["--database", postgres.new_database()]


@pytest.fixture(scope="module")
def shop():
    """The address of the docs' example shop, for a test that has a browser to open it."""
    require(shutil.which("chromium"), "Chromium (Debian: apt install chromium)")
    handler = partial(SimpleHTTPRequestHandler, directory=Path(__file__).parents[2] / "docs/examples/shop")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
