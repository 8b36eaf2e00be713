import pytest
from support.deployment import Deployment


@pytest.fixture(scope="session")
def fleet(tmp_path_factory):
    """Over TLS. ``web-1`` allows the console actions, and ``web-2`` nothing."""
    with Deployment(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_server("--tls")
        allow = "exec,plugin:console-fs,plugin:console-flows"
        fleet.start_agent("web-1", "--allow", allow, "--root", fleet.root, labels={"role": "web"}, wait=False)
        fleet.start_agent("web-2", labels={"role": "web"})
        fleet.agents["web-1"].expect("connected as")
        yield fleet


@pytest.fixture
def client(fleet):
    with fleet.client() as client:
        yield client


@pytest.fixture
def remote(fleet, tmp_path):
    """An empty folder inside ``web-1``'s root."""
    (fleet.root / tmp_path.name).mkdir()
    return fleet.root / tmp_path.name
