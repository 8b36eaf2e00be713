"""Real agents and servers over links that break."""

import shutil
import signal
import sys

import psutil
import pytest
from support.deployment import Service, cheetah, until
from support.fleet import agents_in_this_process
from support.relay import Relay

from cheetah_sdk import SendOptions

QUICK = 'heartbeat = "1s"\nagent_lost_after = "1s"'
EXEC = ("--allow", "exec")
PATIENT = SendOptions(queue_ms=60_000)


def _shell(line):
    return {"command": line, "timeout_ms": None}


def _started(client, agent, line):
    """A command that has begun, and goes on once the file ``go`` exists."""
    command = client.send(agent, "exec", _shell(f"echo $$; until [ -e go ]; do sleep 0.02; done; {line}"))
    return command, int(next(command.progress())["text"])


def test_fifty_agents_all_return_after_a_restart_and_not_in_step(deployment):
    server = deployment.start_server()
    with agents_in_this_process(deployment, 50):
        server.kill()
        server.start()
        client = deployment.client()
        records = list(client.fan_out("*", "ping", None, PATIENT))
        assert [record.status for record in records] == ["applied"] * 50
        assert len({agent.seen_at // 10 for agent in client.agents()}) > 5


def test_a_second_process_with_one_identity_is_refused_and_evicts_nobody(deployment):
    deployment.start_server()
    first = deployment.start_agent("twin", *EXEC)
    same_folder = cheetah(first.home, "agent", status=2)
    assert "another process" in same_folder.stderr
    copy = cheetah(shutil.copytree(first.home, deployment.folder / "copy"), "agent", *EXEC, status=2)
    assert "already connected as twin" in copy.stderr
    deployment.client().call("twin", "exec", _shell("echo line >> lines")).raise_for_status()
    assert (deployment.root / "lines").read_text() == "line\n"
    assert sum("connected as" in line for line in first.log) == 1


def test_both_ends_notice_a_relay_that_stops_forwarding(deployment):
    server = deployment.start_server(config=QUICK)
    with Relay(server.url) as relay:
        agent = deployment.start_agent("a", *EXEC, "--server", relay.url)
        client = deployment.client()
        relay.refusing = True
        relay.freeze()
        command = client.send("a", "exec", _shell("echo line >> lines"))
        agent.expect("the server has been silent")
        server.expect("agent a disconnected: it has been silent")
        relay.refusing = False
        until(lambda: client.agents()[0].online)
        client.call("a", "exec", _shell("echo next >> lines")).raise_for_status()
    # The swallowed one is sent again, unless the agent was away for long enough to be given up.
    until(lambda: command.wait().status != "unknown")
    expected = {"applied": ["line", "next"], "expired": ["next"]}[command.wait().status]
    assert sorted((deployment.root / "lines").read_text().split()) == expected


SKEWED = """
import sys, time
shift_s, real = float(sys.argv.pop(1)), time.time_ns
time.time_ns = lambda: real() + int(shift_s * 1e9)
time.time = lambda: time.time_ns() / 1e9
from cheetah_core.cli import main
main()
"""


def test_an_agents_wall_clock_decides_nothing(deployment):
    deployment.start_server()
    client = deployment.client()
    for name, shift_s in (("ahead", 600), ("behind", -600)):
        agent = deployment.start_agent(name, *EXEC, program=(sys.executable, "-c", SKEWED, str(shift_s)))
        record = client.call(name, "ping", None, SendOptions(queue_ms=5000)).raise_for_status()
        assert (record.payload["timestamp"] - record.created_at) / 1000 == pytest.approx(shift_s, abs=60)
        agent.process.send_signal(signal.SIGSTOP)
    stalled = [
        client.send(name, "exec", _shell("touch ran"), SendOptions(queue_ms=1000))
        for name in deployment.agents
    ]
    deployment.start_agent("away").stop()
    assert (
        client.call("away", "ping", None, SendOptions(queue_ms=2500)).status == "expired"
    )  # So that long has passed.
    for name in ("ahead", "behind"):
        deployment.agents[name].process.send_signal(signal.SIGCONT)
    assert [(c.wait().status, c.wait().error.code) for c in stalled] == [("expired", "delivery_late")] * 2
    assert not (deployment.root / "ran").exists()


def test_a_result_outlasts_the_servers_absence_and_the_agents_restart(deployment):
    server = deployment.start_server()
    agent = deployment.start_agent("a", *EXEC)
    client = deployment.client()
    command, _ = _started(client, "a", "head -c 3000000 /dev/zero | tr '\\0' x")
    server.kill()
    (deployment.root / "go").touch()
    agent.expect(f"{command.id}: applied")
    agent.stop()
    agent.start(wait=False)
    server.start()
    record = command.result().raise_for_status()
    assert client.history.read_blob(record.id, record.payload["stdout_blob"]["sha256"]).endswith(
        b"x" * 3_000_000
    )


def test_offline_killed_and_cut_off_are_three_different_answers(deployment):
    server = deployment.start_server(config=QUICK)
    client = deployment.client()
    with Relay(server.url) as relay:
        agent = deployment.start_agent("a", *EXEC, "--server", relay.url)
        killed, pid = _started(client, "a", "touch never")
        agent.kill()
        until(lambda: not client.agents()[0].online)
        offline = client.call("a", "ping")
        assert (offline.status, offline.started, offline.error.code) == ("expired", False, "agent_offline")
        assert (killed.wait().status, killed.wait().error.code) == ("unknown", "agent_lost")
        assert psutil.pid_exists(pid)
        agent.start()
        until(lambda: killed.wait().error.code == "interrupted")
        assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE

        cut_off, _ = _started(client, "a", "echo finished")
        relay.refusing = True
        relay.cut()
        (deployment.root / "go").touch()
        assert cut_off.wait().status == "unknown"
        relay.refusing = False
        until(lambda: cut_off.wait().status == "applied")
    assert cut_off.result().payload["stdout"].endswith("finished")
    assert not (deployment.root / "never").exists()


def test_an_agent_drains_on_sigterm_and_restart_agent_answers_before_it_exits(deployment):
    deployment.start_server()
    agent = deployment.start_agent("a", *EXEC, "--allow", "restart_agent")
    client = deployment.client()
    command, _ = _started(client, "a", "echo drained")
    agent.process.terminate()
    agent.expect("stopping: 1 running")
    (deployment.root / "go").touch()
    assert (command.result().status, agent.wait()) == ("applied", 0)
    agent.start()
    assert (client.call("a", "restart_agent").status, agent.wait()) == ("applied", 75)


NAMED = """
import socket
real = socket.getaddrinfo
def only_loopback(host, *rest, **more):
    assert host in ("127.0.0.1", b"127.0.0.1"), f"{host} was dialled without the proxy"
    return real(host, *rest, **more)
socket.getaddrinfo = only_loopback
from cheetah_core.cli import main
main()
"""


def test_agents_and_callers_go_through_an_http_proxy(deployment):
    server = deployment.start_server("--tls", config='allowed_hosts = ["cheetah.test"]')
    (deployment.root / "big").write_text("x" * 2_000_000)
    with Relay(server.url, proxy=True) as proxy:
        env = {"https_proxy": proxy.url, "no_proxy": "[::1],fd00::/8", "ALL_PROXY": "socks5://127.0.0.1:1"}
        program, url = (sys.executable, "-c", NAMED), "https://cheetah.test:8470"
        deployment.start_agent(
            "a", "--allow", "read_file", "--root", ".", "--server", url, env=env, program=program
        )
        login = {**env, "CHEETAH_URL": url, "CHEETAH_TOKEN": deployment.login.token}
        caller = Service(
            deployment.folder, ["run", "read_file", "path=big", "--on", "a"], "", env=login, program=program
        )
        assert caller.start().wait() == 0, caller.log
    assert set(proxy.tunnels) == {"cheetah.test:8470"}
    assert len(proxy.tunnels) >= 6  # Each side: the CA, the WebSocket and the blob.


def test_enrolment_is_once_and_a_revoked_agent_stops(deployment):
    deployment.start_server("--tls")
    home, join = deployment.folder / "machine", deployment.join_string(role="web")
    cheetah(home, "enroll", "--name", "web-1", input=f"\ufeff{join}\r\n")
    assert "used up" in cheetah(deployment.folder / "other", "enroll", input=join, status=1).stderr
    assert {path.stat().st_mode & 0o077 for path in (home, *home.rglob("*"))} == {0}
    agent = deployment.agents["web-1"] = Service(
        home, ["agent", "--join", join], "connected as web-1"
    ).start()
    assert deployment.client().agent("web-1").labels == {"role": "web"}
    deployment.request("DELETE", "/v1/agents/web-1")
    assert agent.wait() == 2
    assert "revoked" in agent.log[-1]
    forged = deployment.join_string()[:-64] + "0" * 64
    assert "does not have the CA" in cheetah(home, "enroll", input=forged, status=1).stderr


def test_an_enrolment_that_was_killed_can_be_repeated(deployment):
    deployment.start_server()
    home, line = deployment.folder / "agent", ["agent", "--join", deployment.join_string(), "--name", "web-1"]
    dying = "import os; from cheetah_core import Credential, cli\n"
    dying += "Credential.save = lambda *_: os.kill(os.getpid(), 9); cli.main()"
    assert Service(home, line, None, program=(sys.executable, "-c", dying)).start(wait=False).wait() == -9
    assert [agent.name for agent in deployment.client().agents()] == ["web-1"]
    deployment.agents["web-1"] = Service(home, line, "connected as web-1").start()
