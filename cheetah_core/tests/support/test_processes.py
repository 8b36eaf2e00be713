"""`cheetah_core.support.processes`, with real programs."""

import errno
import logging
import os
import signal
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
import trio
import trio.testing

from cheetah_core.support.processes import (
    Mark,
    _ending,
    end_leftovers,
    inherited_environment,
    log_withheld,
    start,
)


def new_mark():
    return Mark("CHEETAH_COMMAND_ID", os.urandom(12).hex())


async def shell(line):
    """The program, and the first line that it prints."""
    argv = ["bash", "-c", line]
    child = await start(new_mark(), argv, cwd="/", env=dict(os.environ), stdout=subprocess.PIPE)
    return child, await trio.to_thread.run_sync(child.stdout.readline)


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


@pytest.fixture
def scans(monkeypatch):
    """Counts the scans, and holds each until ``gate`` is set."""

    class Held(_ending._Scan):
        count, gate = 0, threading.Event()

        def __init__(self, since):
            Held.count += 1
            Held.gate.wait()
            super().__init__(since)

    monkeypatch.setattr(_ending, "_Scan", Held)
    yield Held
    Held.gate.set()


async def test_many_endings_halt_before_any_scan_and_then_share_a_few(scans):
    children = [(await shell("echo; exec sleep 300"))[0] for _ in range(64)]
    for child in children:
        child.begin_ending(10)
    with trio.fail_after(20):
        while {state(child.pid) for child in children} != {"T"}:
            await trio.sleep(0.01)
    scans.gate.set()
    for child in children:
        with closing(child):
            assert (await child.end(), child.status) == ([], -signal.SIGTERM)
    assert scans.count < 16


async def test_a_scan_that_outlasts_every_wait_still_leads_to_term(scans, monkeypatch):
    monkeypatch.setattr(_ending, "_GIVE_UP_S", 0)
    child, _ = await shell("echo; exec sleep 300")
    with closing(child):
        threading.Timer(0.4, scans.gate.set).start()
        assert (await child.end(0.3), child.status) == ([], -signal.SIGTERM)


async def test_a_child_that_shed_every_mark_is_found_by_its_parent():
    child, pid = await shell("ulimit -Sx unlimited; env -i setsid sh -c 'echo $$; exec sleep 300' & wait")
    with closing(child):
        assert (await child.end(2), state(int(pid))) == ([], "Z")


async def test_when_no_scan_is_possible_the_group_dies_and_nothing_is_claimed(monkeypatch):
    def out_of_descriptors(since):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(_ending, "_Scan", out_of_descriptors)
    monkeypatch.setattr(_ending, "_GIVE_UP_S", 0.1)
    child, _ = await shell("trap '' TERM; echo; exec sleep 300")
    with closing(child):
        assert await child.end(0.05) == [child.pid]
        await child.wait()
        assert child.status == -signal.SIGKILL


async def test_leftovers_with_either_stored_mark_are_ended_in_a_few_scans(scans):
    marks = [new_mark() for _ in range(64)]
    left = [
        subprocess.Popen(
            ["prlimit", f"--locks={int(id_[-15:], 16) | 1 << 60}:", "sh", "-c", "echo; exec sleep 300"],
            stdout=subprocess.PIPE,
        )
        if number % 2
        else subprocess.Popen(
            ["sh", "-c", "echo; exec sleep 300"], env={"CHEETAH_COMMAND_ID": id_}, stdout=subprocess.PIPE
        )
        for number, (_, id_) in enumerate(marks)
    ]
    for process in left:
        with process.stdout:
            process.stdout.readline()
    async with trio.open_nursery() as nursery:
        for mark in marks:
            nursery.start_soon(end_leftovers, mark, 10)
        await trio.testing.wait_all_tasks_blocked()
        scans.gate.set()
    assert {process.poll() for process in left} == {-signal.SIGTERM}
    assert scans.count < 16


WITHHELD = {
    **dict.fromkeys(("AWS_SECRET_ACCESS_KEY", "GITHUB_TOKEN", "PGPASSWORD", "MYSQL_PWD", "SSHPASS"), "x"),
    **dict.fromkeys(("OPENAI_API_KEY", "STRIPE_KEY", "npm_config__authToken", "DB_PASS", "TOKEN2"), "x"),
    "DATABASE_URL": "postgresql://app:p/w@db/app",
    "REDIS_URL": "redis://:1234@cache",
    "JDBC": "jdbc:postgresql://db/app?user=app&password=x",
}
PASSED = {
    **dict.fromkeys(("TOKENIZERS_PARALLELISM", "SSH_AUTH_SOCK", "OLDPWD", "SSH_ASKPASS", "KEYMAP"), "x"),
    "REPOSITORY": "ssh://git@host:22/a.git",
    "PACKAGE": "https://host:8443/@scope/name",
}


def test_secrets_are_withheld_and_named_unless_asked_for(monkeypatch, caplog):
    monkeypatch.setattr(os, "environ", {**WITHHELD, **PASSED, "CHEETAH_TOKEN": "x", "NOTIFY_SOCKET": "x"})
    login = {"HOME", "LOGNAME", "PATH", "USER"}
    assert inherited_environment([]).keys() == PASSED.keys() | login
    assert inherited_environment(["*"]).keys() == WITHHELD.keys() | PASSED.keys() | login
    assert inherited_environment(["AWS_*"]).keys() == PASSED.keys() | login | {"AWS_SECRET_ACCESS_KEY"}
    caplog.set_level(logging.INFO, "cheetah")
    log_withheld([], "a.inherit_env")
    assert caplog.messages[0].endswith(f"a.inherit_env: {', '.join(sorted(WITHHELD))}")
