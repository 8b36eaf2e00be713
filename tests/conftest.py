import os

import pytest
from support.deployment import Deployment


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test sees the developer's own login or state."""
    for name in [name for name in os.environ if name.startswith("CHEETAH_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("CHEETAH_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path / "deployment") as deployment:
        yield deployment
