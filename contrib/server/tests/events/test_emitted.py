"""Events that agents emit, on each database."""

import json

from support.deployment import until

from cheetah_core.protocol import MASK


def _say(agent, events, *, origin="a", first=1, at=0):
    listed = [
        {"seq": seq, "type": kind, "at": at, "data": data} for seq, (kind, data) in enumerate(events, first)
    ]
    agent.say("events", origin=origin, now=0, events=listed)


def _emit(agent, events, **options):
    _say(agent, events, **options)
    assert agent.expect("events_ack")["seq"] == options.get("first", 1) + len(events) - 1


def _told(events):
    return [(event["type"], event["data"]) for event in events]


def test_an_event_is_stored_once_however_often_it_is_sent(api):
    agent = api.agent()
    follower, (a, b, c) = api.follower(type="n.*"), ((f"n.{name}", {"nul": "\0"}) for name in "abc")
    _emit(agent, [a])
    _emit(agent.connect(), [a, b])
    _emit(agent.connect(), [a, b])
    _emit(agent, [c], origin="b")
    events = follower.read()
    assert (_told(events), {event["agent"] for event in events}) == ([a, b, c], {agent.name})


def test_an_event_that_waited_has_the_time_that_it_was_emitted_by_the_servers_clock(api):
    follower = api.follower(type=["late", "agent.online"])
    _emit(api.agent(), [("late", {})], at=-3_600_000)
    online, late = follower.read()
    assert 0 <= late["time"] + 3_600_000 - online["time"] < 600_000


def test_the_server_holds_an_agent_to_the_rules_itself(api):
    agent = api.agent()
    follower, dropped = api.follower(), ("events.dropped", {"source": "noisy", "count": 7})
    bad = [
        ("command.ended", {"id": "0" * 24, "status": "applied"}),
        ("events.dropped", {"count": "many"}),
        ("", {}),
        ("a\0", {}),
        ("large", {"text": "x" * 20_000}),
        ("list", []),
    ]
    _emit(agent, [*bad, dropped, ("link", {"url": "https://me:hunter2@example.com/"})])
    assert _told(each for each in follower.read() if each["agent"] == agent.name) == [
        *[("events.dropped", {"source": "server", "count": 1})] * len(bad),
        dropped,
        ("link", {"url": f"https://me:{MASK}@example.com/"}),
    ]


def test_an_agent_that_floods_is_held_back_and_its_commands_are_not(api):
    agent, calm, flood = api.agent(), api.agent(), [("flood", {})] * 1000
    follower = api.follower(type="calm")
    for first in (1, 1001):
        _emit(agent, flood, first=first)
    heavy = [("flood", {"pad": "x" * 1024})] * 900  # It is some seconds beyond the allowance.
    _say(agent.connect(), heavy, first=2001)
    _say(agent, flood, first=2901)
    assert "out of turn" in agent.expect("error")["message"]
    _emit(calm, [("calm", {})])
    agent.assert_idle()
    assert len(follower.read()) == 1
    agent.disconnect()


def test_a_token_sees_the_events_of_its_agents_and_no_more_than_its_actions_match(api):
    inside, outside = api.agent(team="red"), api.agent(team="blue")
    scopes = [{}, {"on": "team=red"}, {"actions": ["look"]}, {"actions": ["disk.*"], "on": "team=blue"}]
    followers = [api.user(**scope).follower(type=["disk.*", "door.*"]) for scope in scopes]
    for agent in (inside, outside):
        _emit(agent, [("disk.low", {}), ("door.open", {})])
    assert [[(event["agent"], event["type"]) for event in each.read()] for each in followers] == [
        [(agent.name, kind) for agent in (inside, outside) for kind in ("disk.low", "door.open")],
        [(inside.name, "disk.low"), (inside.name, "door.open")],
        [],
        [(outside.name, "disk.low")],
    ]


def test_a_bridges_event_reaches_a_follower_through_the_death_of_its_agent(deployment, start):
    api = start()
    offer = {"jsonrpc": "2.0", "id": 1, "result": {"protocol": 1, "actions": []}}
    event = {"jsonrpc": "2.0", "method": "emit", "params": {"type": "door.open", "data": {"n": 1}}}
    script = (
        f"read _; echo '{json.dumps(offer)}'; until rm go 2>/dev/null; do sleep 0.05; done; "
        f"echo '{json.dumps(event)}'; read _"
    )
    config = f'[plugins.native-bridge.bridges.door]\nprefix = "back_"\ncommand = {json.dumps(["sh", "-c", script])}'
    agent, server = deployment.start_agent("house", config=config), deployment.servers[0]
    follower, log = api.follower(type="back_*"), next(agent.home.rglob("journal.db-wal"))
    server.kill()
    (deployment.root / "go").touch()
    until(lambda: b"door.open" in log.read_bytes())
    agent.kill()
    server.start()
    agent.start()
    assert _told(follower.take(1)) == [("back_door.open", {"n": 1})]
