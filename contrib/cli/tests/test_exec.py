import dataclasses
import fcntl
import os
import random
import signal
import termios

import psutil
import pytest
from support.deployment import free_port, until

from cheetah_core import Credential
from cheetah_sdk import AsyncCommand

ON = ("exec", "--on", "web-1")


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_output_is_byte_exact_at_any_size(fleet, cli):
    (fleet.root / "noise").write_bytes(noise := random.Random(3).randbytes(3_000_000))
    done = cli(*ON, "--shell", "--", "cat noise; printf ' warn \\r\\n\\n' >&2")
    assert (done.raw, done.err) == (noise, " warn \r\n\n")


def test_arguments_input_and_variables_arrive_as_given(fleet, cli):
    assert (
        cli(*ON, "--", "printf", "%s|", "$HOME *", "", "--json?", "bad\udcff").raw
        == b"$HOME *||--json?|bad\xff|"
    )
    assert cli(*ON, "--stdin", "--", "cat", stdin=b"\0\xff\r\n").raw == b"\0\xff\r\n"
    record = cli(*ON, "--json", "--env", "KEY=hunter2", "--shell", "--", 'echo "${#KEY}"').json
    assert record["payload"]["stdout"] == "7"
    assert "hunter2" not in str(record)
    assert cli(*ON, "--sensitive", "--", "echo", "hush").out == "hush\n"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ((*ON, "--shell", "--", "exit 42"), 42, ""),
        ((*ON, "--shell", "--", "kill -KILL $$"), 137, ""),
        ((*ON, "--", "ls -l"), 255, "add --shell"),
        ((*ON, "--timeout", "100ms", "--", "sleep", "300"), 255, "timeout"),
        (("exec", "--on", "web-3", "--", "true"), 255, "offline"),
        (("exec", "--on", "wbe-1", "--", "true"), 2, "did you mean 'web-1'"),
        (("exec", "--on", "role=db", "--", "true"), 2, "no agent matches"),
        ((*ON, "--timeout", "5", "--", "true"), 2, "give a unit"),
    ],
)
def test_exit_statuses(fleet, cli, arguments, status, cause):
    done = cli(*arguments, status=status)
    assert cause in done.err
    assert done.out == ""


def test_nothing_falls_back_to_this_machine(cli, home, tmp_path):
    touch = ("--", "touch", tmp_path / "ran")
    assert "no server is configured" in cli(*ON, *touch, status=2).err
    Credential(f"http://127.0.0.1:{free_port()}", "token").save(home / "login.json")
    assert "--local" in cli("exec", *touch, status=2).err
    assert "Connection refused" in cli(*ON, *touch, status=255).err
    assert "Connection refused" in cli("run", "ping", "--on", "local", status=1).err
    cli("exec", "--on", "", *touch, status=1)
    assert not (tmp_path / "ran").exists()
    cli("exec", "--local", *touch)
    assert (tmp_path / "ran").exists()
    assert "exec touch" in cli("history", "--local").out


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_cancels_the_program(fleet, start, number):
    with start(*ON, "--shell", "--", "sleep 300 & echo $!; wait") as process:
        pid = int(process.stdout.readline())
        process.send_signal(number)
        assert process.wait(30) == 255
        assert b"cancelled" in process.stderr.read()
    assert is_gone(pid)


@pytest.mark.parametrize("verb", ["exec", "run"])
def test_closing_the_terminal_cancels_the_program(fleet, start, tmp_path, verb):
    line = f"echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 300"
    words = ("--shell", "--", line) if verb == "exec" else ("exec", f"command={line}", "timeout_ms=null")
    ours, theirs = os.openpty()
    terminal = {
        "stdout": theirs,
        "stderr": theirs,
        "preexec_fn": lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
    }
    with start(verb, "--on", "web-1", *words, start_new_session=True, **terminal) as process:
        os.close(theirs)
        until((tmp_path / "pid").exists)
        os.close(ours)
        assert process.wait(30) > 0
    until(lambda: is_gone(int((tmp_path / "pid").read_text())))


def test_under_nohup_a_hangup_cancels_nothing(fleet, start, tmp_path):
    line = f"echo up; until [ -e {tmp_path}/go ]; do sleep .02; done"
    with start(*ON, "--shell", "--", line, launcher=["nohup"]) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        (tmp_path / "go").touch()
        assert (process.wait(30), process.stderr.read()) == (0, b"")


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ((*ON, "true"), 255),
        (("run", "exec", "argv=true", "--on", "web-1"), 1),
        (("exec", "--on", "role=web", "true"), 1),
    ],
)
def test_a_missing_exit_code_is_not_success(fleet, cli, monkeypatch, arguments, status):
    result = AsyncCommand.result

    async def without_exit_code(self):
        return dataclasses.replace(await result(self), exit_code=None)

    monkeypatch.setattr(AsyncCommand, "result", without_exit_code)
    done = cli(*arguments, status=status)
    assert "exit code is not known" in done.out + done.err


def test_a_second_ctrl_c_leaves_though_nobody_reads_the_output(fleet, start):
    with start(*ON, "--shell", "--", "echo $$; head -c 1000000 /dev/zero; exec sleep 300") as process:
        pid = int(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        until(lambda: is_gone(pid))
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 255


def test_a_closed_pipe_ends_the_program_quietly(fleet, start):
    with start(*ON, "--shell", "--", "while echo $$; do sleep .02; done") as process:
        pid = int(process.stdout.readline())
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (141, b"")
    assert is_gone(pid)


def test_output_that_cannot_be_written_ends_the_program(fleet, start):
    with (
        open("/dev/full", "wb") as full,
        start(*ON, "--shell", "--", "echo; sleep 300", stdout=full) as process,
    ):
        assert process.wait(30) == 255
        assert b"No space left" in process.stderr.read()
