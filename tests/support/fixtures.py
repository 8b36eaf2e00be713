"""Fixtures for every package's tests."""

import os

import pytest

from .deployment import Deployment
from .programs import open_postgres


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the developer's own login or state."""
    for name in [name for name in os.environ if name.startswith("CHEETAH_")]:
        monkeypatch.delenv(name)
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
