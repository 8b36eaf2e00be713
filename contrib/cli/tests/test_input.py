"""``cheetah exec`` in a pipeline."""

import hashlib
import json
import os
import random
import subprocess

import pytest
from support.deployment import CHEETAH, PATIENCE_S, environment

ON = ("exec", "--on", "web-1")
DATA = random.Random(2).randbytes(20_000_000)
DIGEST = hashlib.sha256(DATA).hexdigest()


@pytest.fixture
def sh(fleet, home, tmp_path):
    def run(line, **options):
        env = environment(home, PATH=f"{os.path.dirname(CHEETAH)}:{os.defpath}")
        done = subprocess.run(
            line, shell=True, env=env, cwd=tmp_path, capture_output=True, timeout=PATIENCE_S, **options
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    return run


def test_piped_input_reaches_the_program_and_ends(sh):
    assert sh("printf x | cheetah exec --on web-1 -- wc -c") == "1\n"
    assert sh("cheetah exec --on web-1 --no-keep -- cat | sha256sum", input=DATA).split()[0] == DIGEST


def test_an_embedded_run_takes_input_too(sh):
    assert sh("echo embedded | cheetah exec --local -- cat") == "embedded\n"


@pytest.mark.parametrize("loop", ["{} < hosts", "cat hosts | {}"])
@pytest.mark.parametrize("on", ["$host", "$host*"])
def test_input_that_is_not_read_stays_for_the_next_reader(sh, tmp_path, loop, on):
    (tmp_path / "hosts").write_text("web-1\nweb-2\n")
    out = sh(loop.format(f'while read host; do cheetah exec --on "{on}" -- printenv NAME; done'))
    assert "web-1\n" in out and "web-2\n" in out


def test_input_that_is_read_is_used_up(sh):
    assert sh("echo once | { cheetah exec --on web-1 -- head -1; cat; }") == "once\n"


@pytest.mark.parametrize("on", ["web-1", "role=web"])
def test_an_idle_pipe_delays_nothing_and_what_comes_late_arrives(fleet, home, on):
    line = [CHEETAH, "exec", "--on", on, "--shell", "--", "echo ready; sha256sum"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(line, env=environment(home), **pipes) as process:
        assert process.stdout.readline().endswith(b"ready\n")
        out, _ = process.communicate(DATA, PATIENCE_S)
    prefixes = [""] if on == "web-1" else ["web-1 | ", "web-2 | "]
    assert process.returncode == 0
    assert all(f"{prefix}{DIGEST}".encode() in out for prefix in prefixes)


def test_a_job_gives_a_file_to_each_agent_in_turn(fleet, cli):
    job = cli("exec", "--on", "role=web", "--batch", 1, "--json", "--", "sha256sum", stdin=DATA).json
    assert [record["payload"]["stdout"].split()[0] for record in job["records"]] == [DIGEST] * 2


def test_no_input_and_detaching(fleet, cli):
    assert cli(*ON, "-n", "--", "wc", "-c", stdin=b"kept").out == "0\n"
    assert "--stdin" in cli(*ON, "--detach", "--", "cat", stdin=b"x", status=2).err
    command = cli(*ON, "--detach", "--stdin", "--shell", "--", "sha256sum; exit 3", stdin=DATA).out.strip()
    assert cli("attach", command, status=3).out.split()[0] == DIGEST


def test_output_that_is_not_kept_is_not_in_history(fleet, cli):
    assert cli(*ON, "--no-keep", "--tag", "unkept", "--", "cat", stdin=b"private").out == "private"
    (listed,) = fleet.request("GET", "/v1/history?tag=unkept")["commands"]
    record = fleet.request("GET", f"/v1/history/{listed['id']}")
    assert "private" not in json.dumps(record) and record["streams"]["stdout"]["size"] == 7
    assert "--no-keep" in cli("exec", "--on", "role=web", "--no-keep", "--", "true", status=2).err


def test_sensitive_output_is_erased_once_it_has_all_been_shown(fleet, cli):
    secret = DATA[::-1][:100_000]
    assert cli(*ON, "--sensitive", "--tag", "shown", "--", "cat", stdin=secret).raw == secret
    (listed,) = fleet.request("GET", "/v1/history?tag=shown")["commands"]
    assert fleet.request("GET", f"/v1/history/{listed['id']}?keep=true")["erased"]
    assert not [path for path in fleet.home.rglob("*") if path.is_file() and secret[:32] in path.read_bytes()]
