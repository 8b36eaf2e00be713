"""An agent that is full, and what still gets through to it."""

from cheetah_sdk import SendOptions


def test_commands_that_wait_for_a_target_take_no_credit(api):
    agent = api.agent(connected=False).connect(credits=2)
    sent = [api.send(agent) for _ in range(6)]
    for command in sent[:4]:
        assert agent.expect("command")["id"] == command["id"]
        agent.say("waiting", id=command["id"])
    assert [agent.expect("command")["id"] for _ in range(2)] == [each["id"] for each in sent[4:]]
    agent.finish(sent[0])  # It had none to give back.
    assert api.send(agent)["status"] == "queued"


def test_a_renewal_goes_ahead_of_the_queue(api):
    agent = api.agent(connected=False).connect(credits=1)
    running, queued, renewal = api.send(agent), api.send(agent), api.send(agent, "renew_lease")
    assert [agent.expect("command")["id"] for _ in range(2)] == [running["id"], renewal["id"]]
    agent.finish(renewal)
    assert api.outcome(queued)["status"] == "queued"


def test_the_holder_of_a_lease_is_served_however_many_wait(deployment):
    deployment.start_server()
    settings = 'enable = ["console-flows"]\nmax_commands = 8'
    deployment.start_agent("a", "--allow", "plugin:console-flows", config=settings)
    client, flow = deployment.client(check=True), {"flow_id": 1}
    with client.lease("a", flow, ttl_ms=600_000) as held:
        waiting = [client.send("a", "list_flows", {}, SendOptions(target=flow)) for _ in range(300)]
        assert held.send("list_flows").wait(20).status == "applied"
        (line,) = client.call("a", "get_state").payload["leases"]
        assert line["waiting"] == 300
    assert {command.wait().status for command in waiting} == {"applied"}
