"""A server that is killed while it sets itself up."""

import signal
import sys

import pytest
from support.deployment import Service

from cheetah_core import Credential
from cheetah_sdk import Client

# Dies just before or just after the nth time that it saves a login.
DOOMED = """
import itertools, os, signal, sys
from cheetah_core import Credential
from cheetah_core.cli import main
fatal, moments, save = int(sys.argv.pop(1)), itertools.count(), Credential.save
def moment():
    if next(moments) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
Credential.save = lambda *arguments: (moment(), save(*arguments), moment())
main()
"""


@pytest.mark.parametrize("moment", range(4))
def test_the_admin_login_exists_after_a_kill_during_the_first_start(home, request, moment):
    line = ["server", "--listen", "127.0.0.1:0", "--tls"]
    doomed = Service(home, line, "", program=(sys.executable, "-c", DOOMED, str(moment)))
    assert doomed.start(wait=False).wait() == -signal.SIGKILL
    request.addfinalizer(Service(home, line, "listening on").start().kill)
    login = Credential.load(home / "login.json")
    with Client(login.url, login.token) as client:
        assert [token["role"] for token in client.request("GET", "/v1/tokens")["tokens"]] == ["admin"]
    assert list(home.rglob("*login.json")) == [home / "login.json"]
