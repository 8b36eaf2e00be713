"""`restart_agent` checks the process that would take the agent's place."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.deployment import CHEETAH, cheetah, free_port

from cheetah_core import Credential

PLUGIN = """
import socket, subprocess
from contextlib import asynccontextmanager, nullcontext
from cheetah_core import Model, NoParams, Secret, action, hookimpl

class Settings(Model):
    login: Secret[str]

@asynccontextmanager
async def open_plugin(settings, host):
    with socket.socket(socket.AF_UNIX) as only_one:
        if not host.is_check:
            only_one.bind("only-one")
        yield

@action(summary="Run a program carelessly.")
def careless(ctx, params: NoParams):
    return {"seen": subprocess.getoutput("echo $ACME_LOGIN"), "size": len(ctx.settings.login)}

@hookimpl
def cheetah_register_actions():
    return [careless]
"""
FAILING_TASK = """
import trio

@asynccontextmanager
async def open_plugin(settings):
    async def log_in():
        await trio.sleep(0.01)
        raise PermissionError(settings.login)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(log_in)
        yield
        nursery.cancel_scope.cancel()
"""
BROKEN_TRANSPORT = """
from cheetah_core import Unreachable
from cheetah_transport_websocket import _endpoint

async def send(self, frame):
    raise Unreachable("the way is shut")

_endpoint._Connection.send = send
"""


def test_only_an_agent_that_would_start_again_leaves(deployment, tmp_path):
    (site := tmp_path / "site" / "acme-1.dist-info").mkdir(parents=True)
    (site / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (site / "entry_points.txt").write_text("[cheetah.plugins]\nacme = acme\n")
    (module := site.with_name("acme.py")).write_text(PLUGIN)
    (link := tmp_path / "cheetah").symlink_to(CHEETAH)
    deployment.start_server()
    agent = deployment.start_agent(
        "a",
        *("--allow", "restart_agent,careless"),
        config='enable = ["acme"]\nplugins.acme.login = { env = "ACME_LOGIN" }',
        env={"PYTHONPATH": str(site.parent), "ACME_LOGIN": "open-sesame"},
        program=[link],
    )
    client = deployment.client()

    def refusal():
        record = client.call("a", "restart_agent")
        assert (record.status, record.error.code) == ("failed", "check_failed")
        return record.error.message

    def point(target):
        link.unlink()
        link.symlink_to(target)

    module.write_text(PLUGIN + FAILING_TASK)
    assert "plugin acme (acme 1) failed: PermissionError('********')" in refusal()
    module.write_text(PLUGIN)

    module.write_text(PLUGIN + BROKEN_TRANSPORT)
    assert "did not reach the server: the way is shut" in refusal()
    module.write_text(PLUGIN)

    point(other := tmp_path / "other")
    assert "cheetah: No such file" in refusal()
    other.touch(0o755)
    # The script is the same but for its interpreter, so only running it by its name can tell.
    other.write_text(Path(CHEETAH).read_text().replace("\n", " -S\n", 1))
    assert "No module named 'cheetah_core'" in refusal()
    other.write_text(f"#!{sys.executable}\n")
    assert "no report" in refusal()
    point(CHEETAH)

    assert client.call("a", "careless").payload == {"seen": "", "size": len("open-sesame")}
    assert (client.call("a", "restart_agent").status, agent.wait()) == ("applied", 75)
    assert sum("connected as" in line for line in agent.log) == 1


def test_a_check_tries_each_address_and_credential_and_only_reports_a_server_that_is_away(deployment):
    server = deployment.start_server()
    agent = deployment.start_agent("a", config="enable = []")
    agent.stop()
    stored = Credential.load(file := agent.home / "agents/a/credential.json")
    stored.save(file.with_suffix(".next"))
    Credential(stored.url, "cha_replaced").save(file)
    nowhere = ("agent", "--check", "--server", f"http://127.0.0.1:{free_port()}")
    assert "\nserver     not reached: " in cheetah(agent.home, *nowhere).stdout
    assert "\nserver     reached\n" in cheetah(agent.home, *nowhere, "--server", server.url).stdout
    assert sum("agent a connected" in line for line in server.log) == 1


@pytest.mark.parametrize(
    ("url", "format", "words"), [("acme://x", 1, "no installed transport"), ("https://x", 99, "format 99")]
)
def test_a_check_finds_what_only_the_start_would_have(home, url, format, words):
    (state := home / "agents/a").mkdir(parents=True)
    (home / "agent.toml").write_text("enable = []")
    (state / "credential.json").write_text(f'{{"url": "{url}", "token": "t"}}')
    with closing(sqlite3.connect(state / "journal.db")) as journal:
        journal.execute(f"PRAGMA user_version = {format}")
    assert words in cheetah(home, "agent", "--check", status=2).stderr


HOLDER = """
import socket
from contextlib import asynccontextmanager
import trio
from cheetah_core import Model

class Settings(Model):
    address: str = ""
    later: bool = False

@asynccontextmanager
async def open_plugin(settings):
    with socket.socket(socket.AF_UNIX) as only_one:
        async def bind():
            only_one.bind(settings.address)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(bind) if settings.later else await bind()
            yield
"""


def test_a_plugin_that_knows_nothing_of_checks_may_find_its_own_port_taken_but_not_anothers(
    deployment, tmp_path
):
    (site := tmp_path / "site" / "acme-1.dist-info").mkdir(parents=True)
    (site / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (site / "entry_points.txt").write_text(
        "[cheetah.plugins]\nsoon = acme\nlater = acme\nleaning = leaning\n"
    )
    site.with_name("acme.py").write_text(HOLDER)
    site.with_name("leaning.py").write_text("requires = ['soon']")
    config = """
        enable = ["leaning", "later"]
        plugins.soon = { address = "one" }
        plugins.later = { address = "two", later = true }
    """
    deployment.start_server()
    agent = deployment.start_agent(
        "a", "--allow", "restart_agent", config=config, env={"PYTHONPATH": str(site.parent)}
    )
    client = deployment.client()
    (agent.home / "agent.toml").write_text(config.replace('"one"', '"two"'))
    assert "soon (acme 1) failed to open: OSError" in client.call("a", "restart_agent").error.message
    (agent.home / "agent.toml").write_text(config)
    assert (client.call("a", "restart_agent").error, agent.wait()) == (None, 75)
