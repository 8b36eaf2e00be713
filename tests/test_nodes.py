"""Several servers on one PostgreSQL database and one blob store."""

import os

import pytest
from support.deployment import cheetah, until
from support.programs import open_s3
from support.scripted import Api

from cheetah_sdk import SendOptions


@pytest.fixture
def two_nodes(deployment, postgres):
    def start(*arguments, blobs=None, env=None):
        shared = ("--database", postgres.new_database(), "--blobs", blobs or deployment.folder / "blobs")
        return [deployment.start_server(*shared, *arguments, env=env) for _ in range(2)]

    return start


def test_a_caller_on_one_node_drives_an_agent_on_another_which_then_fails_over(deployment, two_nodes):
    first, second = two_nodes("--tls")
    addresses = ("--server", second.url, "--server", first.url)
    agent = deployment.start_agent("a", "--allow", "exec", *addresses)
    second.expect("agent a connected")
    client = deployment.client(check=True)
    endless = client.send("a", "exec", {"command": "echo live; sleep 300"})
    assert next(endless.progress())["text"] == "live\n"
    endless.cancel()
    assert endless.wait().status == "cancelled"
    assert [record.agent for record in client.fan_out("*", "ping")] == ["a"]

    survivor = client.send(
        "a", "exec", {"command": "echo up; until [ -e go ]; do sleep 0.02; done; echo once >> lines"}
    )
    next(survivor.progress())
    second.kill()
    first.expect("agent a connected")
    (deployment.root / "go").touch()
    assert survivor.result().exit_code == 0
    assert (deployment.root / "lines").read_text() == "once\n"
    assert agent.process.poll() is None


def test_a_connection_that_another_node_replaced_can_neither_deliver_nor_write(deployment, two_nodes):
    first, second = two_nodes()
    api = Api(first.url, deployment.login.token)
    with api.stack:
        agent = api.agent()
        held = api.send(agent)
        agent.expect("command")
        stale = agent.socket
        agent.api = api.as_(agent.api.token, second.url)
        assert agent.hello(boot_id="ab")["code"] == "identity_in_use"
        agent.connect([held])
        fresh = api.send(agent)  # The first node still believes that it has the agent.
        assert agent.serve()["id"] == fresh["id"]
        assert list(stale) == []

        stale = agent.socket
        agent.api = api.as_(agent.api.token, first.url)
        agent.connect([held])
        stale.send(f'{{"type": "result", "id": "{held["id"]}", "status": "expired", "started": false}}')
        assert list(stale) == []
        assert api.outcome(held)["status"] == "sent"


def test_a_revocation_on_one_node_cuts_connections_on_the_other(deployment, two_nodes):
    _, second = two_nodes()
    agent = deployment.start_agent("a", "--server", second.url)
    deployment.request("DELETE", "/v1/agents/a")
    assert agent.wait() == 2


def test_a_node_with_another_blob_store_does_not_start(deployment, postgres):
    database = ("--database", postgres.new_database())
    deployment.start_server(*database)
    refusal = cheetah(deployment.folder / "other", "server", "--listen", "127.0.0.1:0", *database, status=2)
    assert "same --blobs" in refusal.stderr


def test_blobs_cross_nodes_through_s3(deployment, two_nodes, tmp_path):
    with open_s3() as (bucket, env):
        mistyped = ("server", "--listen", "127.0.0.1:0", "--blobs", "s3://blobz/cheetah")
        assert "blob store" in cheetah(tmp_path / "other", *mistyped, env=env, status=1).stderr
        _, second = two_nodes(blobs=bucket, env=env)
        deployment.start_agent("a", "--allow", "plugin:console-fs", "--root", ".", "--server", second.url)
        client = deployment.client(check=True)
        for name, content in (("large", os.urandom(20_000_000)), ("empty", b"")):
            (tmp_path / name).write_bytes(content)
            client.upload("a", tmp_path / name, name)
            client.download("a", name, tmp_path / "back")
            assert (tmp_path / "back").read_bytes() == content
        record = client.call("a", "read_file", {"path": "large", "encoding": "base64", "length": 3_000_000})
        assert len(record.payload["content"]) == 4_000_000
    assert not list(deployment.folder.glob("server*/server/blobs/*"))


def test_a_database_outage_is_a_clear_error_and_loses_nothing(deployment, postgres):
    server = deployment.start_server("--database", postgres.new_database())
    agent = deployment.start_agent("a", "--allow", "exec")
    client, api = deployment.client(), Api(server.url, deployment.login.token)
    command = client.send(
        "a", "exec", {"command": "echo up; until [ -e go ]; do sleep 0.02; done; echo kept"}
    )
    next(command.progress())
    postgres.stop()
    try:
        with api.stack:
            assert api("GET", "/v1/agents", status=503)["error"]["code"] == "database_unavailable"
        (deployment.root / "go").touch()
        agent.expect(f"{command.id}: applied")
        assert (
            "database"
            in deployment.cli("server", "--listen", "127.0.0.1:0", *server.arguments[3:], status=1).stderr
        )
    finally:
        postgres.start()
    assert command.result().payload["stdout"] == "up\nkept"
    until(lambda: client.call("a", "ping", None, SendOptions(queue_ms=30_000)).status == "applied")
    assert "Traceback" not in "".join(server.log)
