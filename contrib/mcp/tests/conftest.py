import os

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """No test sees the developer's own login or state."""
    for name in [name for name in os.environ if name.startswith("CHEETAH_")]:
        monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("CHEETAH_HOME", str(home))
    return home
