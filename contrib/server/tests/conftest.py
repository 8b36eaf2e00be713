from contextlib import ExitStack

import pytest
from support.deployment import Deployment
from support.scripted import Api


@pytest.fixture(scope="module")
def shared(request, new_database, tmp_path_factory):
    """One server for a module's tests, on each database, with the module's ``SERVER_TOML``."""
    with Deployment(tmp_path_factory.mktemp("deployment")) as deployment:
        deployment.start_server(*new_database(), config=getattr(request.module, "SERVER_TOML", None))
        yield deployment
        assert "Traceback" not in "".join(deployment.servers[0].log)


@pytest.fixture
def api(shared):
    api = Api(shared.login.url, shared.login.token)
    with api.stack:
        yield api


@pytest.fixture
def start(deployment):
    """Starts the deployment's server, and gives the admin's view of it."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: Api(
            deployment.start_server(*arguments, **options).url, deployment.login.token, stack
        )
