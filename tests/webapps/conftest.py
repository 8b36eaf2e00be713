import shutil

import pytest
from support.deployment import Deployment
from support.programs import require

from .applications import Applications

AGENT = "web"


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("webapps")) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def applications(workplace):
    with Applications(workplace.folder, workplace.root) as applications:
        yield applications


@pytest.fixture(scope="module")
def agent_config():
    """Its agent.toml, for a module to override."""


@pytest.fixture(scope="module")
def client(workplace, applications, agent_config):
    """Of a server whose one agent has a browser, and may use the applications."""
    require(shutil.which("chromium"), "Chromium (Debian: apt install chromium)")
    workplace.start_server()
    origins = [word for origin in applications.origins for word in ("--origin", origin)]
    allow = "plugin:browser-control,plugin:browser-capture,capture"
    workplace.start_agent(AGENT, "--allow", allow, "--root", workplace.root, *origins, config=agent_config)
    return workplace.client()
