"""What only an agent in a process of its own can show: its terminal and its death."""

import json
import os
import subprocess
import sys

import pytest

# Runs one exec and prints its result.
AGENT = """
import hashlib, json, os, sys, trio
from pathlib import Path
from cheetah_core import Agent, AgentConfig
from cheetah_core.testing import MemoryTransport

forks = []
os.register_at_fork(before=lambda: forks.append(1))

async def main(state, line):
    transport = MemoryTransport()
    config = AgentConfig(enable=["console-exec"]).allowing(allow=["exec"])
    agent = Agent(config, plugins=[transport], state_dir=Path(state), credential=transport.credential)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(agent.run)
        server = await transport.accept()
        await server.next_message()
        server.send_nowait({"type": "welcome", "name": "test", "heartbeat_ms": 10**9})
        id_ = hashlib.sha256(line.encode()).hexdigest()[:24]
        server.send_nowait({"type": "command", "id": id_, "action": "exec", "params": {"command": line}})
        while (message := await server.next_message())["type"] != "result":
            pass
        print(json.dumps({**message, "forks": len(forks)}))
        nursery.cancel_scope.cancel()

if len(sys.argv) > 3:
    os.setsid()
    os.dup2(os.open(sys.argv[3], os.O_RDWR), 0)  # The first terminal that a session opens becomes its own.
    os.close(os.open("/dev/tty", os.O_RDWR))
trio.run(main, *sys.argv[1:3])
"""


@pytest.fixture
def agent(tmp_path):
    return [sys.executable, "-c", AGENT, str(tmp_path / "state")]


def run(argv):
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True, timeout=100).stdout)


def test_a_program_cannot_wait_on_the_agents_terminal(agent):
    main, terminal = os.openpty()
    try:
        result = run([*agent, "cat; echo cat: $?; read x < /dev/tty", os.ttyname(terminal)])
    finally:
        os.close(main)
        os.close(terminal)
    assert (result["status"], result["payload"]["stdout"]) == ("applied", "cat: 0")
    assert result["payload"]["exit_code"] != 0
    assert "/dev/tty" in result["payload"]["stderr"]


@pytest.mark.parametrize(
    ("signals", "forks"), [([], 0), (["--ignore-signal=HUP"], 1), (["--block-signal=TERM"], 1)]
)
def test_signals_are_reset_and_only_that_costs_a_copy_of_the_agent(agent, signals, forks):
    result = run(
        ["env", "--default-signal", *signals, *agent, "kill -HUP $$" if "HUP" in str(signals) else "kill $$"]
    )
    assert (result["payload"]["exit_code"] > 128, result["forks"]) == (True, forks)


async def test_a_restarted_agent_ends_what_its_crash_left_running(agent, sleepers):
    line = f"(env -i setsid {sleepers.line} &); {sleepers.line}"
    with subprocess.Popen([*agent, line]) as first:
        try:
            await sleepers.until(2)
        finally:
            first.kill()
    assert len(sleepers.alive()) == 2
    result = run([*agent, line])
    assert (result["status"], result["error"]["code"], sleepers.alive()) == ("unknown", "interrupted", [])
