"""The rules that keep outcomes true, against an agent that does exactly what each test says."""

import json
import time

import pytest
from support.deployment import until
from websockets.exceptions import ConnectionClosed

SERVER_TOML = 'agent_lost_after = "4s"\nmax_queued = 5'


def test_a_command_is_committed_as_sent_before_the_agent_sees_it(api):
    agent = api.agent(connected=False)
    command = api.send(agent, queue_ms=60_000)
    assert (command["status"], command["started"]) == ("queued", False)
    agent.connect().expect("command")
    assert (api.outcome(command)["status"], api.outcome(command)["started"]) == ("sent", None)
    agent.say("started", id=command["id"])
    until(lambda: api.outcome(command)["status"] == "running")


def test_no_timer_expires_a_command_that_was_sent(api):
    agent, away = api.agent(), api.agent(connected=False)
    command = api.send(agent, queue_ms=1000)
    assert api.final(api.send(away, queue_ms=1000)) == (
        "expired",
        "agent_offline",
    )  # So the sweeper has been by.
    assert api.outcome(command)["status"] == "sent"
    agent.serve()
    assert api.final(command) == ("applied", None)


def test_a_command_for_an_offline_agent_expires_at_once_unless_it_may_queue(api):
    outcome = api.send(api.agent(connected=False))
    assert (outcome["status"], outcome["started"], outcome["error"]["code"]) == (
        "expired",
        False,
        "agent_offline",
    )


def test_only_the_agent_can_say_that_a_sent_command_was_cancelled(api):
    agent = api.agent()
    command = api.send(agent)
    assert api("POST", f"/v1/commands/{command['id']}/cancel")["status"] == "sent"
    agent.expect("command")
    assert agent.expect("cancel")["id"] == command["id"]
    agent.finish(command, "applied")
    outcome = api.outcome(command)
    assert (outcome["status"], outcome["cancel_requested"]) == ("applied", True)


def test_a_command_cancelled_in_the_queue_is_never_delivered(api):
    agent = api.agent(connected=False)
    command = api.send(agent, queue_ms=60_000)
    assert api("POST", f"/v1/commands/{command['id']}/cancel")["status"] == "cancelled"
    agent.connect().assert_idle()


def test_a_command_in_the_inventory_is_not_delivered_again(api):
    agent = api.agent()
    command = api.send(agent)
    agent.disconnect()
    agent.connect([command]).assert_idle()
    agent.finish(command, payload={"n": 1})
    assert api.record(command)["payload"] == {"n": 1}


def test_a_command_that_never_arrived_is_delivered_again_with_its_secrets(api):
    agent = api.agent()
    command = api.send(agent, params={"password": "hunter2"})
    agent.reboot()
    assert agent.connect().serve()["params"] == {"password": "hunter2"}
    assert api.final(command) == ("applied", None)


def test_a_command_that_never_arrived_expires_once_its_window_has_passed(api):
    agent = api.agent()
    command = api.send(agent, queue_ms=1000)
    agent.expect("command")
    assert api.final(api.send(api.agent(connected=False), queue_ms=1000))[0] == "expired"
    agent.disconnect()
    agent.connect().assert_idle()
    assert api.final(command) == ("expired", "not_delivered")


def test_a_command_missing_from_a_different_journal_is_unknown(api):
    agent = api.agent()
    command = api.send(agent)
    agent.disconnect()
    agent.connect(journal_id="ab").assert_idle()
    assert api.final(command) == ("unknown", "interrupted")


def test_a_read_only_command_missing_after_a_reboot_is_unknown(api):
    agent = api.agent()
    command = api.send(agent, "look")
    agent.reboot()
    agent.connect().assert_idle()
    assert api.final(command) == ("unknown", "interrupted")


def test_a_cancel_waits_for_the_agent_and_is_repeated_at_each_reconciliation(api):
    agent = api.agent()
    command = api.send(agent)
    agent.disconnect()
    api("POST", f"/v1/commands/{command['id']}/cancel")
    for _ in range(2):
        assert agent.connect([command]).expect("cancel")["id"] == command["id"]
        agent.disconnect()


def test_a_cancel_forbids_redelivery(api):
    agent = api.agent()
    command = api.send(agent)
    agent.disconnect()
    api("POST", f"/v1/commands/{command['id']}/cancel")
    agent.connect().assert_idle()
    assert api.final(command) == ("cancelled", "cancelled")


def test_a_lost_agents_commands_are_unknown_until_it_returns_and_never_redelivered(api):
    agent = api.agent()
    ran, never_arrived = api.send(agent), api.send(agent, params={"password": "x"}, queue_ms=600_000)
    agent.disconnect()
    assert api.final(ran) == api.final(never_arrived) == ("unknown", "agent_lost")
    agent.connect([ran]).finish(ran, payload={"late": True})
    agent.assert_idle()
    assert (api.record(ran)["status"], api.record(ran)["payload"]) == ("applied", {"late": True})
    assert api.final(never_arrived) == ("expired", "not_delivered")


def test_the_delivery_deadline_is_on_the_agents_own_clock(api):
    agent = api.agent(connected=False).connect(clock_ms=-5_000_000)
    api.send(agent, queue_ms=100_000)
    assert 90_000 < agent.serve()["deliver_by_ms"] + 5_000_000 < 160_000
    agent.say("heartbeat", clock_ms=7_000_000)
    agent.expect("heartbeat")
    api.send(agent)
    assert 20_000 < agent.serve()["deliver_by_ms"] - 7_000_000 < 90_000


def test_nothing_is_delivered_before_the_inventory(api):
    agent = api.agent(connected=False)
    assert agent.hello()["type"] == "welcome"
    command = api.send(agent)
    assert command["status"] == "queued"
    agent.say("inventory", ids=[])
    agent.expect("ready")
    assert agent.serve()["id"] == command["id"]


def test_a_newer_connection_of_the_same_process_replaces_the_older(api):
    agent = api.agent()
    old = agent.socket
    agent.connect().assert_idle()
    with pytest.raises(ConnectionClosed):
        old.recv(30)


def test_a_result_is_taken_once_and_acknowledged_each_time(api):
    agent = api.agent()
    command = api.send(agent)
    agent.serve(payload={"first": True})
    agent.finish(command, "failed", error={"code": "x", "message": "second thoughts"})
    assert (api.record(command)["status"], api.record(command)["payload"]) == ("applied", {"first": True})


def test_commands_flow_on_credits_in_order_and_the_queue_is_bounded(api):
    agent = api.agent(connected=False).connect(credits=2)
    commands = [api.send(agent) for _ in range(5)]
    refusal = api("POST", "/v1/commands", {"agent": agent.name, "action": "change"}, status=429)
    assert refusal["error"]["code"] == "queue_full"
    held = [agent.expect("command"), agent.expect("command")]
    assert [api.outcome(command)["status"] for command in commands] == ["sent"] * 2 + ["queued"] * 3
    for index in range(3):
        agent.finish(held[index])
        held.append(agent.expect("command"))
    assert [command["id"] for command in held] == [command["id"] for command in commands]


def test_a_draining_agent_is_sent_nothing_more(api):
    agent = api.agent()
    agent.say("draining")
    agent.say("heartbeat", clock_ms=0)
    agent.expect("heartbeat")
    command = api.send(agent, queue_ms=60_000)
    agent.reboot()
    assert api.outcome(command)["status"] == "queued"
    assert agent.connect().serve()["id"] == command["id"]


def test_an_idempotency_key_belongs_to_its_caller_and_covers_secret_params(api):
    agent, other = api.agent(), api.user()
    request = {"params": {"text": "a", "password": "one"}, "idempotency_key": f"key {time.time()}"}
    first = api.send(agent, **request)
    agent.serve()
    again = api.send(agent, **{**request, "params": {"password": "one", "text": "a"}})
    assert (again["id"], again["status"]) == (first["id"], "applied")
    changed = {"agent": agent.name, "action": "change", **request, "params": {"text": "a", "password": "two"}}
    assert api("POST", "/v1/commands", changed, status=409)["error"]["code"] == "conflict"
    agent.assert_idle()
    assert other.send(agent, **request)["id"] != first["id"]


def test_a_command_sent_twice_under_one_id_is_delivered_once(api):
    agent, socket = api.agent(), api.socket()
    request = {"id": f"{time.time_ns():024x}", "agent": agent.name, "action": "change"}
    socket.send("\n".join(json.dumps({"ref": ref, "op": "call", "request": request}) for ref in (1, 2)))
    agent.serve()
    replies = []
    while len(replies) < 2:
        replies += map(json.loads, socket.recv(30).split("\n"))
    assert [reply["record"]["status"] for reply in replies] == ["applied", "applied"]
    agent.assert_idle()


def test_progress_that_is_sent_again_is_stored_once(api):
    agent = api.agent()
    command = api.send(agent)
    agent.expect("command")
    for seq in (0, 50):
        agent.say("progress", id=command["id"], seq=seq, event={"at": seq})
    agent.expect("progress_ack")
    agent.disconnect()
    agent.connect([command])
    for seq in (0, 50, 100):
        agent.say("progress", id=command["id"], seq=seq, event={"at": seq})
    agent.finish(command)
    page = api("GET", f"/v1/commands/{command['id']}/progress")
    assert page == {"events": [{"at": 0}, {"at": 50}, {"at": 100}], "after": 100, "done": True}


def test_a_large_payload_comes_back_whole_with_nul_and_odd_names(api):
    agent = api.agent()
    payload = {"text": "a\0b" * 1_000_000, "name": "bad\U0010feff.txt"}
    command = api.send(agent, params={"text": "\0"})
    agent.serve(payload_blob=agent.upload(command, json.dumps(payload).encode()))
    assert (api.record(command)["payload"], api.record(command)["params"]) == (payload, {"text": "\0"})
    small = api.send(agent)
    agent.serve("failed", payload={"text": "\0"}, error={"code": "odd", "message": "\0"})
    assert (api.record(small)["payload"], api.record(small)["error"]["message"]) == ({"text": "\0"}, "\0")


@pytest.mark.parametrize("stored", [None, b'{}, "status": "failed"', b"[]"])
def test_a_payload_that_is_missing_or_no_object_is_reported_lost_under_the_true_status(api, stored):
    agent = api.agent()
    command = api.send(agent)
    agent.serve(payload_blob=agent.upload(command, stored) if stored else {"sha256": "0" * 64, "size": 1})
    record = api.record(command)
    assert (record["status"], record["payload"], record["payload_lost"]) == ("applied", None, True)


@pytest.mark.parametrize(("protocol", "kind", "side"), [(0, "refused", "agent"), (99, "error", "server")])
def test_a_protocol_mismatch_says_which_side_to_upgrade(api, protocol, kind, side):
    answer = api.agent(connected=False).hello(protocol=protocol)
    assert (answer["type"], answer["code"]) == (kind, "protocol_mismatch")
    assert f"upgrade the {side}" in answer["message"]


GARBAGE = [
    "not json",
    "[]",
    "{}",
    '{"type": ["result"]}',
    '{"type": "result"}',
    '{"type": "progress", "id": {}, "seq": 0, "event": 1}',
    '{"type": "heartbeat", "clock_ms": 1e99}',
    '{"type": "state", "targets": {"tab_id": [1]}}',
    '{"type": "inventory", "ids": []}',
    "[" * 100_000,
    json.dumps({"type": "state", "targets": {"x": [{"name": "x" * 2_000_000}]}}),
]


def test_garbage_from_an_agent_gets_an_error_and_harms_none_of_its_commands(api):
    agent = api.agent()
    command = api.send(agent)
    agent.expect("command")
    for line in GARBAGE:
        agent.socket.send(line)
        assert agent.expect("error")["code"] in ("invalid_json", "invalid_request", "too_deep", "too_large")
    agent.finish(command)
    assert api.final(command) == ("applied", None)


def test_an_agent_that_sends_nothing_but_garbage_is_disconnected(api):
    agent = api.agent()
    agent.socket.send("junk\n" * 1000)
    with pytest.raises(ConnectionClosed):
        while True:
            agent.next()


def test_an_agent_cannot_speak_for_another(api):
    victim, intruder = api.agent(), api.agent()
    command = api.send(victim)
    blob = victim.upload(command, b"private")
    for kind, fields in (("started", {}), ("progress", {"seq": 0, "event": {}})):
        intruder.say(kind, id=command["id"], **fields)
        assert intruder.expect("error")["code"] == "not_found"
    intruder.finish(command, payload={"forged": True})
    intruder.expect("error")
    intruder.say("state", agent=victim.name, targets={"tab_id": [{"id": 1}]})
    until(lambda: api("GET", f"/v1/agents/{intruder.name}")["targets"])
    assert api("GET", f"/v1/agents/{victim.name}")["targets"] == {}
    intruder.disconnect()
    intruder.connect([command]).finish(command)
    blobs = f"/v1/agent/commands/{command['id']}/blobs"
    assert intruder.api.http.post(blobs, content=b"x").status_code == 404
    assert intruder.api.http.get(f"{blobs}/{blob['sha256']}").status_code == 404
    own = api.send(intruder)
    assert intruder.api.http.get(f"/v1/agent/commands/{own['id']}/blobs/{blob['sha256']}").status_code == 404
    assert api.outcome(command)["status"] == "sent"
    assert api("GET", f"/v1/commands/{command['id']}/progress")["events"] == []
    assert api("GET", f"/v1/agents/{victim.name}")["targets"] == {}


def test_an_accepted_command_is_still_recognized_when_the_queue_is_full(api):
    agent = api.agent(connected=False)
    sent = [api.send(agent, queue_ms=60_000, idempotency_key=f"{agent.name} {n}") for n in range(5)]
    assert api.send(agent, queue_ms=60_000, idempotency_key=f"{agent.name} 0")["id"] == sent[0]["id"]


def test_progress_of_a_command_that_the_server_does_not_know_does_not_hold_its_handler_up(api):
    agent = api.agent()
    agent.say("progress", id="0" * 24, seq=7, event={})
    assert agent.next() == {"type": "progress_ack", "id": "0" * 24, "seq": 7}
