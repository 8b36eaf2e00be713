"""Today's agent, on the state that the released one left, and ahead of its server."""

import json
from types import SimpleNamespace

import psutil
import pytest

from cheetah_sdk import SendOptions
from release.mixed import COUNT, RELEASED, TODAYS, Mixed, assert_counted, run


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def new_flows(client, agent):
    return [client.call(agent, "create_flow").raise_for_status().payload["id"] for _ in range(3)]


@pytest.fixture(scope="module")
def upgraded(new_database, tmp_path_factory):
    """While the server was away, one agent finished a command and stopped, and one was killed in its own."""
    with Mixed(tmp_path_factory.mktemp("site"), new_database()) as site:
        site.serve(RELEASED)
        stopped, killed = site.enrol(RELEASED, "stopped"), site.enrol(RELEASED, "killed")
        with site.client() as client:
            flows = new_flows(client, "stopped")
            lines = {"stopped": f"{site.gate('finished')}; {COUNT}", "killed": site.gate("running")}
            finished, running = (
                client.send(name, "exec", {"command": line, "timeout_ms": None}).id
                for name, line in lines.items()
            )
        site.arrivals("finished")
        [pid] = site.arrivals("running")
        site.stop_server()
        site.open_gate("finished")
        stopped.expect(f"command {finished}: applied")
        stopped.stop()
        killed.kill()
        assert is_running(pid)

        site.serve(TODAYS)
        for name in lines:
            site.restart(TODAYS, name)
        yield SimpleNamespace(
            site=site, client=site.client(), flows=flows, finished=finished, running=running
        )


def test_a_result_that_was_never_acknowledged_is_delivered_whole(upgraded):
    assert_counted(upgraded.client, upgraded.client.command(upgraded.finished).result())
    assert len(upgraded.site.arrivals("finished")) == 1


def test_a_command_that_the_agent_died_in_is_unknown_and_is_not_run_again(upgraded):
    record = upgraded.client.command(upgraded.running).result()
    assert (record.status, record.error.code, record.started) == ("unknown", "interrupted", True)
    upgraded.client.call("killed", "exec", {"argv": ["true"]}).raise_for_status()
    [pid] = upgraded.site.arrivals("running")
    assert not is_running(pid)


def test_no_flow_gets_an_id_that_the_released_agent_could_have_dealt(upgraded):
    client = upgraded.client
    first = new_flows(client, "stopped")
    upgraded.site.restart(TODAYS, "stopped")
    dealt = first + new_flows(client, "stopped")
    # The release counted up from 2 in each run, and kept no note of how far.
    assert upgraded.flows == [2, 3, 4]
    assert min(dealt) >= 10**9 and len(set(dealt)) == 6
    stale = client.call("stopped", "exec", {"argv": ["true"]}, SendOptions(target={"flow_id": 2}))
    assert (stale.error.code, stale.started) == ("target_not_found", False)


def test_an_agent_ahead_of_its_server_says_so_and_connects_once_that_is_upgraded(new_database, tmp_path):
    with Mixed(tmp_path, new_database()) as site:
        site.serve(RELEASED)
        agent = site.enrol(TODAYS, "early", wait=False)
        agent.expect("upgrade the server")
        assert not site.request("GET", "/v1/agents/early")["online"]
        site.serve(TODAYS)
        agent.expect("connected as early")
        assert site.client().call("early", "ping").status == "applied"
        assert "Traceback" not in "".join(agent.log)


def test_an_embedded_run_keeps_the_history_of_the_releases(home):
    for program, word in ((RELEASED, "before"), (TODAYS, "after")):
        assert run(program, home, "exec", "--", "echo", word).stdout == f"{word}\n"
    history = json.loads(run(TODAYS, home, "history", "--json").stdout)["commands"]
    assert [each["params"]["argv"][1] for each in history] == ["after", "before"]
