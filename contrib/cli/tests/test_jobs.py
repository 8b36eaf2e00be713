import re
import signal

import pytest
from support.deployment import until

STEPS = """\
[[steps]]
action = "exec"
params = { command = "test $NAME = web-1 -o -e fixed" }
timeout = "30s"

[[steps]]
action = "exec"
params = { command = "echo reloaded" }
"""


def test_output_is_prefixed_and_printed_once_equal_results_are_grouped_and_the_offline_are_listed(fleet, cli):
    done = cli("exec", "--on", "web-*", "--shell", "--", "echo same; printf 'no end' >&2", status=1)
    assert sorted(done.out.splitlines()[:2]) == ["web-1 | same", "web-2 | same"]
    assert "web-2 | no end\n" in done.err
    assert "\nweb-1, web-2: applied\n\n" in done.out
    assert (done.out.count("same"), done.out.count("no end")) == (2, 0)
    assert "\nweb-3: offline\n" in done.out
    assert "2 succeeded, 1 failed" in done.out


def test_the_threshold_leaves_the_rest_unstarted(fleet, cli):
    job = cli("exec", "--on", "role=web", "--batch", 1, "--max-failures", 1, "--json", "false", status=1).json
    assert [agent["state"] for agent in job["agents"]] == ["failed", "skipped"]
    assert [record["started"] for record in job["records"]] == [True, False]


def test_steps_are_run_attached_to_and_retried_where_they_failed(fleet, cli, tmp_path):
    (tmp_path / "steps.toml").write_bytes(b"\xef\xbb\xbf" + STEPS.replace("\n", "\r\n").encode())
    job = cli("jobs", "run", "steps.toml", "--on", "role=web", "--detach").out.strip()
    attached = cli("jobs", "attach", job, status=1).out
    assert "web-1 | reloaded" in attached
    assert "web-2: step 1 of 2, exec: applied, exit code 1" in attached
    assert job in cli("jobs").out
    (fleet.root / "fixed").touch()
    assert re.findall(r"\S+(?= \| reloaded)", cli("jobs", "retry", job).out) == ["web-2"]

    (tmp_path / "steps.toml").write_text(STEPS.replace("timeout", "timout"))
    assert "timeout" in cli("jobs", "run", "steps.toml", "--on", "role=web", status=2).err


def test_ctrl_c_cancels_the_whole_job(fleet, start):
    with start("exec", "--on", "role=web", "--batch", 1, "--shell", "--", "echo up; sleep 300") as process:
        assert process.stdout.readline() == b"web-1 | up\n"
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=30)
    assert process.returncode == 1
    assert re.search(rb"Job \w+ cancelled", out)
    assert b"web-2 | up" not in out


def test_ctrl_c_cancels_a_job_though_nobody_reads_the_output(fleet, start):
    with start("exec", "--on", "role=web", "--batch", 1, "--shell", "--", "seq 99999; sleep 300") as process:
        assert process.stdout.readline() == b"web-1 | 1\n"
        path = f"/v1/jobs/{process.stderr.readline().split()[2].decode()}"
        process.send_signal(signal.SIGINT)
        until(lambda: fleet.request("GET", path)["status"] == "cancelled")


@pytest.mark.parametrize("how", ["closed pipe", "hangup"])
def test_a_caller_that_leaves_a_job_says_that_it_goes_on(fleet, cli, start, tmp_path, how):
    line = f"until [ -e {tmp_path}/go ]; do echo up; sleep .02; done"
    (tmp_path / "steps.toml").write_text(f'[[steps]]\naction = "exec"\nparams.command = "{line}"')
    with start("jobs", "run", tmp_path / "steps.toml", "--on", "role=web") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGHUP) if how == "hangup" else process.stdout.close()
        assert process.wait(30) == 1
        said = process.stderr.read().decode()
    (tmp_path / "go").touch()
    assert "Traceback" not in said
    assert "2 succeeded" in cli("jobs", "attach", re.search(r"job (\w+) goes on", said)[1]).out


def test_programs_are_cancelled_once_nothing_reads_their_output(fleet, start):
    with start("exec", "--on", "role=web", "--", "yes") as process:
        assert process.stdout.readline().endswith(b" | y\n")
        process.stdout.close()
        assert process.wait(30) == 1
        job = re.search(r"job (\w+) is cancelled", process.stderr.read().decode())[1]
    until(lambda: fleet.request("GET", f"/v1/jobs/{job}")["status"] == "cancelled")


def test_a_dry_run_gives_reasons_and_runs_nothing(fleet, cli):
    assert cli("exec", "--on", "role=web", "--dry-run", "--", "touch", "dry").out.count("allow ") >= 2
    assert not (fleet.root / "dry").exists()
    assert "policy.roots" in cli("run", "list_dir", "path=/", "--on", "web-1", "--dry-run", status=1).out


def test_a_held_command_or_job_needs_someone_else(fleet, cli, monkeypatch):
    with monkeypatch.context() as intern:
        intern.setenv("CHEETAH_TOKEN", fleet.token("intern"))
        sent = cli("exec", "--on", "web-1", "--detach", "--", "true")
        command, job = sent.out.strip(), cli("exec", "--on", "role=web", "--detach", "--", "true").out.strip()
        rejected = cli("exec", "--on", "role=web", "--detach", "--", "true").out.strip()
        assert f"cheetah approve {command}" in sent.err
        assert "someone else" in cli("approve", command, status=1).err
    assert cli("approve", command, "--reject").out == f"{command} is denied.\n"
    assert cli("approve", rejected, "--reject").out == f"{rejected} is denied.\n"
    cli("approve", job)
    assert "2 succeeded" in cli("jobs", "attach", job).out
