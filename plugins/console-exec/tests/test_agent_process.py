"""What only an agent in a process of its own can show: its terminal, its memory and its death."""

import hashlib
import json
import os
import subprocess
import sys

import pytest

# Runs one exec and prints its result. Its server end counts progress, and keeps only the start of a blob.
AGENT = """
import hashlib, json, os, re, sys, trio
from pathlib import Path
from cheetah_core import Agent, AgentConfig, Blob
from cheetah_core.testing import MemoryTransport

uploads, forks = [], []
os.register_at_fork(before=lambda: forks.append(1))

class Forgetful(MemoryTransport):
    async def upload(self, command_id, read):
        digest, size, head = hashlib.sha256(), 0, b""
        while chunk := await read():
            digest.update(chunk)
            size += len(chunk)
            head += chunk[: 2_000_000 - len(head)]
        uploads.append({"sha256": digest.hexdigest(), "size": size})
        self.blobs[digest.hexdigest()] = head
        return Blob(**uploads[-1])

def peak_mb():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) / 1024

async def main(state, line):
    transport = Forgetful()
    config = AgentConfig(enable=["console-exec"]).allowing(allow=["exec"])
    agent = Agent(config, plugins=[transport], state_dir=Path(state), credential=transport.credential)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(agent.run)
        server = await transport.accept()
        await server.next_message()
        server.send_nowait({"type": "welcome", "name": "test", "heartbeat_ms": 10**9})
        before, streamed, id_ = peak_mb(), 0, hashlib.sha256(line.encode()).hexdigest()[:24]
        server.send_nowait({"type": "command", "id": id_, "action": "exec", "params": {"command": line}})
        while (message := await server.next_message())["type"] != "result":
            if message["type"] == "progress":
                streamed += len(message["event"]["text"])
                server.send_nowait({"type": "progress_ack", "id": id_, "seq": message["seq"]})
        growth = peak_mb() - before
        if blob := message.get("payload_blob"):
            message["payload"] = json.loads(transport.blobs[blob["sha256"]])
        counts = {"growth_mb": growth, "streamed": streamed, "forks": len(forks)}
        print(json.dumps({**message, **counts, "uploads": uploads}))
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


def test_200_megabytes_of_output_are_kept_whole_in_flat_memory(agent):
    line, size = "x" * 99, 200_000_000
    result = run([*agent, f"yes {line} | head -c {size}; echo the end >&2"])
    digest = hashlib.sha256()
    for _ in range(200):
        digest.update(f"{line}\n".encode() * 10_000)
    payload = result["payload"]
    assert (result["status"], payload["truncated"], payload["stderr"]) == ("applied", True, "the end")
    assert payload["stdout_blob"] == {"sha256": digest.hexdigest(), "size": size}
    assert payload["stdout_blob"] in result["uploads"]
    assert result["streamed"] == size + len("the end\n")
    assert result["growth_mb"] < 30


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
