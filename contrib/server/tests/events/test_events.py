"""The server's own events, and reading by cursor, on each database."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from support.deployment import Deployment, until

SERVER_TOML = """
agent_lost_after = "1s"

[[approvals]]
on = "tier=prod"
"""


def _endings(events):
    return [(event["data"]["id"], event["data"]["status"]) for event in events]


def test_an_agent_and_a_command_are_told_of_in_order_without_params_or_payload(api):
    follower = api.follower()
    agent = api.agent()
    command = api.send(agent, params={"text": "in"})
    agent.serve(payload={"text": "out"}, exit_code=3)
    agent.disconnect()
    online, ended, offline = follower.read()
    assert [(each["type"], each["agent"], each["data"]) for each in (online, offline)] == [
        ("agent.online", agent.name, {}),
        ("agent.offline", agent.name, {}),
    ]
    record = api.record(command)
    assert ended == {
        "cursor": ended["cursor"],
        "type": "command.ended",
        "agent": agent.name,
        "time": record["finished_at"],
        "data": {
            "id": command["id"],
            "action": "change",
            "caller": record["caller"],
            "job_id": None,
            "status": "applied",
            "exit_code": 3,
            "partial": False,
            "provisional": False,
            "replaces": None,
        },
    }
    assert api("GET", "/v1/events", after=online["cursor"])["events"] == [ended, offline]
    assert follower.read() == []


def test_a_reconnection_that_nobody_could_notice_is_no_event(api):
    agent = api.agent()
    follower = api.follower(type="agent.*")
    agent.connect().assert_idle()
    assert follower.read() == []
    api("DELETE", f"/v1/agents/{agent.name}")
    assert [event["type"] for event in follower.read()] == ["agent.offline"]


def test_every_way_to_end_is_one_event(api):
    follower, user, leaver = api.follower(type="command.ended"), api.user(), api.user()
    away, guarded, forgetful, doomed = (
        api.agent(connected=False),
        api.agent(tier="prod"),
        api.agent(),
        api.agent(),
    )
    expected = {}

    def ends(status, command):
        expected[command["id"]] = status
        return command

    ends("expired", api.send(away))
    ends("denied", api.user(actions=["look"]).send(away))
    ends("expired", api.send(away, queue_ms=1))
    api("POST", f"/v1/commands/{ends('cancelled', api.send(away, queue_ms=60_000))['id']}/cancel")
    api("POST", f"/v1/commands/{ends('denied', user.send(guarded))['id']}/reject")
    ends("denied", leaver.send(away, queue_ms=60_000))
    api("DELETE", f"/v1/tokens/{leaver.name}")
    repeated = ends("failed", api.send(forgetful))
    forgetful.expect("command")
    result = f'{{"type": "result", "id": "{repeated["id"]}", "status": "failed", "started": true}}'
    forgetful.socket.send(f"{result}\n{result}")
    assert api.final(repeated)[0] == "failed"
    ends("unknown", api.send(forgetful))
    forgetful.journal_id = "0"
    forgetful.connect()
    ends("unknown", api.send(doomed))
    api("DELETE", f"/v1/agents/{doomed.name}")
    api("POST", "/v1/dry-run", {"on": away.name, "steps": [{"action": "change"}]})

    assert sorted(_endings(follower.take(len(expected)))) == sorted(expected.items())
    assert follower.read() == []


def test_an_outcome_that_replaces_unknown_says_so(api):
    agent = api.agent()
    follower, command = api.follower(type="command.*"), api.send(agent)
    agent.expect("command")
    agent.disconnect()
    (first,) = follower.take(1)
    agent.connect([command]).finish(command)
    (second,) = follower.take(1)
    assert [
        [each["data"][key] for key in ("id", "status", "provisional", "replaces")] for each in (first, second)
    ] == [
        [command["id"], "unknown", True, None],
        [command["id"], "applied", False, "unknown"],
    ]


def test_requests_for_approval_and_the_end_of_a_job(api):
    agent, user = api.agent(tier="prod"), api.user()
    follower = api.follower(type=["approval.*", "job.ended", "command.ended"])
    command = user.send(agent)
    job = user("POST", "/v1/jobs", {"on": agent.name, "steps": [{"action": "change"}]})
    api("POST", f"/v1/jobs/{job['id']}/approve")
    agent.serve()
    held_command, held_job, step, ended = follower.take(4)
    assert [(each["type"], each["agent"], each["data"]) for each in (held_command, held_job, ended)] == [
        (
            "approval.requested",
            agent.name,
            {"id": command["id"], "kind": "command", "action": "change", "caller": user.name},
        ),
        ("approval.requested", None, {"id": job["id"], "kind": "job", "action": None, "caller": user.name}),
        ("job.ended", None, {"id": job["id"], "caller": user.name, "status": "succeeded"}),
    ]
    assert step["data"]["job_id"] == job["id"]


def test_a_scoped_token_sees_its_own_commands_and_its_own_agents(api):
    scoped = api.user(on="zone=a")
    follower, viewer = scoped.follower(limit=1), api.user("viewer").follower()
    inside, _ = api.agent(zone="a"), api.agent(zone="b")
    api.send(inside)
    inside.serve()
    own = scoped.send(inside)
    inside.serve()
    online, ended = follower.take(2)
    assert (online["agent"], ended["data"]["id"], follower.read()) == (inside.name, own["id"], [])
    assert len([event for event in viewer.read() if event["type"] != "agent.offline"]) == 4
    api.user("metrics")("GET", "/v1/events", status=403)


def test_a_page_is_short_only_at_the_end_however_much_the_filter_leaves_out(api):
    follower, socket, away = api.follower(type="*.online", limit=2), api.socket(), api.agent(connected=False)
    names = []
    for _ in range(3):
        names.append(api.agent().name)
        socket.send(
            "\n".join([f'{{"ref":1,"op":"send","request":{{"agent":"{away.name}","action":"x"}}}}'] * 250)
        )
        answered = 0
        while answered < 250:
            answered += len(socket.recv(30, decode=True).split("\n"))
    assert [[event["agent"] for event in follower.read()] for _ in range(3)] == [names[:2], names[2:], []]


def test_those_who_wait_are_woken_unless_their_token_was_revoked(api):
    away, user = api.agent(connected=False), api.user()
    followers = [api.as_(api.token).follower(type="command.ended") for _ in range(3)]
    with ThreadPoolExecutor() as threads:
        waits = [threads.submit(each.take, 1) for each in followers]
        revoked = threads.submit(user.follower(type="command.ended").take, 1)
        api("DELETE", f"/v1/tokens/{user.name}")
        command = api.send(away)
        assert [_endings(wait.result()) for wait in waits] == [[(command["id"], "expired")]] * 3
        with pytest.raises(AssertionError, match="revoked"):
            revoked.result()


@pytest.mark.parametrize(
    "query", ["after=", "after=7", "after=%00", "type=", "type=a%00", "limit=0", "types=x"]
)
def test_a_bad_query_is_refused(api, query):
    assert api("GET", f"/v1/events?{query}", status=400)["error"]["code"] == "invalid_request"


def _is_expired(api, cursor):
    response = api.http.get("/v1/events", params={"after": cursor})
    return response.status_code == 410 and response.json()["error"]["code"] == "cursor_expired"


def test_a_cursor_expires_only_if_events_after_it_are_gone_or_with_a_restore(
    deployment, start, new_database, tmp_path
):
    arguments = new_database()
    api = start(*arguments)
    server, away, at_the_start = deployment.servers[0], api.agent(connected=False), api.follower()
    for _ in range(3):
        api.send(away)
    unfinished = api.send(away, queue_ms=600_000)
    old = api("GET", "/v1/events")["events"]
    deployment.cli("server", "backup", tmp_path / "backup", *arguments)

    server.stop()
    (deployment.home / "server.toml").write_text('[retention]\nevents = "1ms"')
    server.start()
    until(lambda: not api("GET", "/v1/events")["events"])
    assert all(
        _is_expired(api, cursor) for cursor in (at_the_start.cursor, old[0]["cursor"], old[1]["cursor"])
    )
    new = api.send(away)
    assert _endings(api("GET", "/v1/events", after=old[2]["cursor"])["events"]) == [(new["id"], "expired")]

    with Deployment(tmp_path / "restored") as restored:
        arguments = new_database()
        token = restored.cli("server", "restore", tmp_path / "backup", *arguments).stdout.strip()
        api = api.as_(token, restored.start_server(*arguments).url)
        assert all(_is_expired(api, event["cursor"]) for event in old)
        assert _endings(api("GET", "/v1/events")["events"]) == [*_endings(old), (unfinished["id"], "unknown")]


def test_a_cursor_expires_when_the_database_is_rolled_back_by_hand(deployment, start, tmp_path):
    api = start()
    server, away, folder = deployment.servers[0], api.agent(connected=False), deployment.home / "server"
    server.stop()
    shutil.copytree(folder, tmp_path / "snapshot")
    server.start()
    api.send(away)
    cursor = api.follower().cursor
    server.stop()
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "snapshot", folder)
    server.start()
    for _ in range(2):
        assert _is_expired(api, cursor)
        api.send(away)


def test_a_cursor_waits_for_an_open_transaction_that_has_an_event_and_for_no_other(
    deployment, start, postgres, tmp_path
):
    stores = ["--database", url := postgres.new_database(), "--blobs", tmp_path / "blobs"]
    api = start(*stores)
    away, follower = api.agent(connected=False), start(*stores).follower()
    cancel = "UPDATE commands SET status = 'cancelled', unsettled = false, finished_at = 1 WHERE id = %s"
    with psycopg.connect(url) as unrelated, psycopg.connect(url) as stalled:
        unrelated.execute("CREATE TABLE report AS SELECT * FROM events")
        for finish, kept in ((stalled.commit, True), (stalled.rollback, False)):
            slow, before = api.send(away, queue_ms=600_000), api.send(away)
            stalled.execute(cancel, [slow["id"]])
            after = api.send(away)
            assert _endings(follower.read()) == [(before["id"], "expired")]
            assert follower.read(10) == []
            finish()
            expected = [(slow["id"], "cancelled")] * kept + [(after["id"], "expired")]
            assert _endings(follower.take(len(expected))) == expected
