"""A result's secret reaches its caller, and is then nowhere."""

import json

import pytest
from support.deployment import until

from cheetah_core.protocol import MASK

SECRET = "open-sesame"
LOGIN = {"properties": {"name": {}, "password": {"x-private": True}}}
OFFER = {
    "name": "change",
    "summary": "",
    "metadata": {},
    "traits": {"secret_result": True},
    "result_schema": {"properties": {"pad": {}, "logins": {"type": "array", "items": LOGIN}}},
}


def result(password, padding=0):
    return {"pad": "x" * padding, "logins": [{"name": "ann", "password": password}]}


@pytest.mark.parametrize("padding", [0, 300_000], ids=["inline", "blob"])
def test_only_its_caller_gets_it_and_only_until_it_has(shared, api, padding):
    agent, owner = api.agent(connected=False).connect(actions=[OFFER]), api.user()
    command = owner.send(agent)
    agent.expect("command")
    if padding:
        agent.finish(
            command, payload_blob=agent.upload(command, json.dumps(result(SECRET, padding)).encode())
        )
    else:
        agent.finish(command, payload=result(SECRET))

    def seen(user):
        record = user("GET", f"/v1/history/{command['id']}", keep=True)
        socket = user.socket()
        socket.send(json.dumps({"ref": 1, "op": "wait", "id": command["id"]}))
        assert json.loads(socket.recv(30))["record"] == record
        return record["payload"], record["secrets"], record["blobs"]

    assert seen(api) == (result(MASK, padding), "masked", [])
    api("POST", f"/v1/commands/{command['id']}/received", status=403)
    assert seen(owner) == (result(SECRET, padding), "included", [])
    owner("POST", f"/v1/commands/{command['id']}/received")
    assert seen(owner) == seen(api) == (result(MASK, padding), "masked", [])
    stored = [path for path in (shared.home / "server").rglob("*") if path.is_file()]
    assert stored and not [path for path in stored if SECRET.encode() in path.read_bytes()]


def test_reading_the_record_counts_and_an_upgrade_on_the_way_uncovers_nothing(api):
    agent = api.agent(connected=False).connect(actions=[OFFER])
    command = api.send(agent)
    agent.expect("command")
    agent.reboot()
    agent.connect([command], actions=[{**OFFER, "traits": {}, "result_schema": {}}])
    agent.finish(command, payload=result(SECRET))
    assert api.record(command)["payload"] == result(SECRET)
    until(lambda: api.record(command)["payload"] == {"pad": MASK, "logins": MASK})


def test_one_that_is_never_read_is_erased_in_time(deployment, start):
    api = start(config='[retention]\nsensitive = "1ms"')
    agent = api.agent(connected=False).connect(actions=[OFFER])
    command = api.send(agent)
    agent.serve(payload=result(SECRET))
    deployment.servers[0].stop()
    deployment.servers[0].start()
    until(lambda: api("GET", f"/v1/history/{command['id']}", keep=True)["payload"] == result(MASK))
