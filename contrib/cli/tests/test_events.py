import json
import signal


def test_events_are_lines_for_people_or_of_json(cli, fleet):
    assert any("agent.online" in line and "web-1" in line for line in cli("events").out.splitlines())
    sent = cli("run", "ping", "--on", "web-1", "--json").json
    printed = fleet.cli("events", "--type", "command.*", "--type", "job.*", "--json").stdout
    *_, last = events = [json.loads(line) for line in printed.splitlines()]
    assert {event["type"] for event in events} <= {"command.ended", "job.ended"}
    assert (last["agent"], last["data"]["id"]) == ("web-1", sent["id"])
    assert cli("events", "--after", last["cursor"], "--type", "command.*").out == ""
    assert "cursor" in cli("events", "--after", "yesterday", status=2).err


def test_following_prints_each_as_it_happens(cli, fleet, start):
    cli("run", "ping", "--on", "web-1")
    *_, before, last = fleet.client().events()
    with start("events", "--follow", "--after", before.cursor, "--json") as process:
        assert json.loads(process.stdout.readline())["cursor"] == last.cursor
        sent = cli("run", "ping", "--on", "web-2", "--json").json
        assert json.loads(process.stdout.readline())["data"]["id"] == sent["id"]
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
