"""A program runs as from a fresh login, whatever state `cheetah agent` was started in."""

import signal
import subprocess
import sys

import pytest
from support.deployment import CHEETAH, Deployment, cheetah, until
from support.programs import require

SPOIL = """
import os, resource, signal, sys
for name in "HUP", "INT", "QUIT", "CHLD", "TSTP", "USR1":
    signal.signal(getattr(signal, "SIG" + name), signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR2])
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 4096))
os.umask(0)
os.dup2(1, 9)
os.closerange(0, 3)
del os.environ["HOME"]
os.execv(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start_server()
        yield fleet


def test_nothing_of_the_agents_state_reaches_a_program(fleet, sleepers):
    program = (sys.executable, "-c", SPOIL, CHEETAH)
    agent = fleet.start_agent("spoilt", "--allow", "exec", program=program, wait=False)
    client = fleet.client()
    until(lambda: any(each.name == "spoilt" and each.online for each in client.agents()))
    agent.process.send_signal(signal.SIGHUP)  # Ignored, as under nohup.

    def run(**params):
        return client.call("spoilt", "exec", params).payload

    signals = run(argv=["grep", "^Sig[BI]", "/proc/self/status"])["stdout"]
    assert [int(mask, 16) & 0x7FFFFFFF for mask in signals.split()[1::2]] == [0, 0]
    payload = run(command='umask; ulimit -n; ls /proc/$$/fd; test -d $HOME/ -a -n "$HOME" && exit 3')
    assert (payload["stdout"].split(), payload["exit_code"]) == (["0022", "64", "0", "1", "2"], 3)

    commands = [client.send("spoilt", "exec", {"command": sleepers.line}) for _ in range(40)]
    until(lambda: len(sleepers.alive()) == 40, "more programs than the inherited limit has descriptors for")
    for command in commands:
        command.cancel()
    assert {command.wait(30).status for command in commands} == {"cancelled"}
    assert agent.stop() == 0


def test_an_enrolled_agent_withholds_secrets_and_a_hangup_ends_its_programs(fleet, sleepers):
    config = 'drain_s = 0\n[plugins.console-exec]\ninherit_env = ["NPM_*"]\n'
    env = {"AWS_SECRET_ACCESS_KEY": "hunter2", "NPM_TOKEN": "wanted"}
    agent = fleet.start_agent(
        "plain", "--allow", "exec", config=config, env=env, program=("env", "--default-signal", CHEETAH)
    )
    client = fleet.client()
    printed = client.call("plain", "exec", {"argv": ["env"]}).payload["stdout"]
    assert "NPM_TOKEN=wanted" in printed
    assert "hunter2" not in printed + "".join(agent.log)
    agent.expect("withheld.*AWS_SECRET_ACCESS_KEY")

    command = client.send("plain", "exec", {"command": sleepers.line})
    until(sleepers.alive)
    assert agent.stop(signal.SIGHUP) == 0
    assert (command.wait(30).status, sleepers.alive()) == ("cancelled", [])


def test_as_process_1_it_reaps_orphans_and_exits_2_when_revoked(fleet):
    alone = ["unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"]
    require(subprocess.run([*alone, "true"]).returncode == 0, "util-linux, and allow user namespaces")
    agent = fleet.start_agent("first", "--allow", "exec", program=(*alone, CHEETAH))
    line = "orphan=$(sleep 0.1 >/dev/null & echo $!); while [ -e /proc/$orphan ]; do sleep 0.02; done; exit 3"
    assert fleet.client().call("first", "exec", {"command": line, "timeout_ms": 20_000}).exit_code == 3
    fleet.client().call("first", "exec", {"command": "kill -TERM 1"})
    assert agent.wait() == 0
    agent.start()
    fleet.request("DELETE", "/v1/agents/first")
    assert agent.wait() == 2


def test_a_deleted_working_directory_is_named(home, tmp_path):
    (gone := tmp_path / "gone").mkdir()
    assert (
        "has been deleted"
        in cheetah(home, "agent", "--check", cwd=gone, preexec_fn=gone.rmdir, status=2).stderr
    )
