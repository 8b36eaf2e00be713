"""The released agent, which speaks protocol 1, under today's server."""

import os
import random

import psutil
import pytest

from cheetah_sdk import Refused, SendOptions, Step, output_bytes
from release.mixed import COUNT, RELEASED, TODAYS, Mixed, assert_counted


@pytest.fixture(scope="module")
def site(new_database, tmp_path_factory):
    """The agent ``old`` was enrolled by the released server, and ran on through the upgrade."""
    with Mixed(tmp_path_factory.mktemp("site"), new_database()) as site:
        site.serve(RELEASED)
        agent = site.enrol(RELEASED, "old")
        since = len(agent.log)
        site.serve(TODAYS)
        agent.expect("connected as old", since=since)
        yield site


@pytest.fixture(scope="module")
def client(site):
    return site.client()


def test_it_enrols_with_todays_join_string(site, client):
    site.enrol(RELEASED, "late", labels={"role": "web"})
    assert client.call("late", "ping").status == "applied"
    assert client.agent("late").labels == {"role": "web"}


def test_it_starts_again_with_its_old_credential(site, client):
    site.restart(RELEASED, "old")
    assert client.call("old", "ping").status == "applied"


def test_progress_arrives_while_the_program_runs(site, client):
    command = client.send("old", "exec", {"command": f"echo one; {site.gate('talk')}; echo two >&2; exit 3"})
    events = command.progress()
    assert next(events) == {"stream": "stdout", "text": "one\n"}
    site.open_gate("talk")
    assert [(event["stream"], output_bytes(event)) for event in events] == [("stderr", b"two\n")]
    record = command.result()
    assert (record.status, record.exit_code, record.payload["stdout"]) == ("applied", 3, "one")


def test_typed_calls_work_though_it_declares_no_results(client):
    old = client.on("old")
    assert not any("result_schema" in each for each in client.agent("old").actions)
    done = old.exec(argv=["echo", "hi"])
    assert (done.stdout, done.exit_code, done.stdout_blob) == ("hi", 0, None)
    assert old.list_flows().flows[0].name == "default"
    assert old.get_state().targets.keys() >= {"flow_id"}
    with pytest.raises(Refused, match="no param 'terminal'"):
        old.exec(command="true", terminal={})


def test_a_large_result_comes_whole(client):
    assert_counted(client, client.call("old", "exec", {"command": COUNT}))


def test_todays_cp_copies_a_file_both_ways(site, tmp_path):
    content = random.randbytes(3_000_000)
    (tmp_path / "sent").write_bytes(content)
    (tmp_path / "sent").chmod(0o750)
    site.cli("cp", tmp_path / "sent", "old:inbox/")
    site.cli("cp", "old:inbox/sent", f"{tmp_path}/back/")
    assert "upgrade that agent" in site.cli("cp", "old:inbox", tmp_path / "folder", status=1).stderr
    assert "1 updated" in site.cli("cp", tmp_path / "sent", "ol*:by-job").stdout
    for copy in (site.root / "inbox/sent", site.root / "by-job", tmp_path / "back/sent"):
        assert (copy.read_bytes(), os.stat(copy).st_mode & 0o777) == (content, 0o750)


def test_a_cancel_ends_the_program(site, client):
    command = client.send("old", "exec", {"command": site.gate("cancelled")})
    [pid] = site.arrivals("cancelled")
    command.cancel()
    outcome = command.wait()
    assert (outcome.status, outcome.started) == ("cancelled", True)
    assert not psutil.pid_exists(pid)


def test_a_lease_keeps_others_off_until_it_is_released(site, client):
    flow = {"flow_id": 1}
    with client.lease("old", flow) as lease:
        other = client.send("old", "exec", {"command": "echo other >> turns"}, SendOptions(target=flow))
        impatient = client.call("old", "exec", {"argv": ["true"]}, SendOptions(target=flow, timeout_ms=200))
        assert (impatient.status, impatient.started) == ("expired", False)
        lease.call("exec", {"command": "echo holder >> turns"}).raise_for_status()
    other.result().raise_for_status()
    assert (site.root / "turns").read_text() == "holder\nother\n"


@pytest.mark.parametrize("line", ["true", COUNT], ids=["small", "spilled"])
def test_a_job_goes_on_after_exit_0_and_fails_at_exit_3(site, client, line):
    lines = [line, f"{line}; exit 3", "touch too-far"]
    job = client.start_job("old", [Step("exec", {"command": each}) for each in lines])
    assert [record.exit_code for record in job.records()] == [0, 3]
    assert [agent["state"] for agent in job.wait()["agents"]] == ["failed"]
    assert not (site.root / "too-far").exists()


@pytest.mark.parametrize("option", [{"screenshot_full_page": True}, {"screenshot_selector": "h1"}])
def test_it_refuses_a_capture_option_that_it_does_not_know(client, option):
    usual = {"screenshot": True, "screenshot_full_page": False, "screenshot_selector": None}
    assert client.call("old", "exec", {"argv": ["true"]}, SendOptions(capture=usual)).status == "applied"
    record = client.call("old", "exec", {"argv": ["true"]}, SendOptions(capture=usual | option))
    assert (record.error.code, record.started) == ("agent_too_old", False)


@pytest.mark.parametrize(
    ("action", "params"),
    [
        ("click", {"selector": "p", "count": 2}),
        ("click", {"selector": "p", "dialog_text": "yes"}),
        ("type", {"selector": "p", "text": "a", "keys": True}),
        ("scroll", {"selector": "p", "into_view": True}),
        ("create_tab", {"session": "ann"}),
    ],
)
def test_it_refuses_a_browser_param_that_it_does_not_know(client, action, params):
    record = client.call("old", action, params)
    assert (record.error.code, record.started) == ("invalid_param", False)
