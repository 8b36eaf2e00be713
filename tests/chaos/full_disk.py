"""Fills a small disk with history while commands run, lets another program take the rest, and turns retention on.

The disk holds the SQLite file and the blobs, or with PostgreSQL the blobs alone.
"""

import itertools
import os
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

from support.deployment import CHEETAH, Service, free_port, until
from support.mounts import on_small_disk

from cheetah_core import Credential, Unreachable
from cheetah_sdk import SendOptions

from .rig import open_deployment, tracebacks

MEGABYTES = 96
RUNNING = 6
OUTPUT = 'echo "$CHEETAH_COMMAND_ID" >> ran; head -c {} /dev/urandom | base64 -w0'


def _start_server(stack, deployment, database):
    """Returns the disk's path from outside. Another process holds the disk, so that it outlasts the server."""
    home = deployment.home
    line = [*on_small_disk(home, MEGABYTES), "sh", "-c", "echo; exec cat"]
    holder = stack.enter_context(subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    holder.stdout.readline()
    inside = ("nsenter", "--target", str(holder.pid), "--user", "--mount", "--preserve-credentials", CHEETAH)
    arguments = [
        "server",
        "--listen",
        f"127.0.0.1:{free_port()}",
        *(("--database", database) if database else ()),
    ]
    deployment.servers.append(Service(home, arguments, "listening on", program=inside).start())
    disk = Path(f"/proc/{holder.pid}/root{home}")
    Credential.load(disk / "login.json").save(home / "login.json")
    return disk


def _fill_with_history(client, is_sqlite):
    """Returns the ids of the commands that were taken, and the refusal."""
    taken = []
    for size in itertools.islice(itertools.cycle((150_000, 900_000) if is_sqlite else (900_000,)), 1000):
        try:
            taken.append(client.call("a", "exec", {"command": OUTPUT.format(size)}).raise_for_status().id)
        except Unreachable as refusal:
            return taken, refusal
    return taken, None


def run(*, database=None):
    problems = []
    with ExitStack() as stack:
        deployment = open_deployment(stack)
        disk = _start_server(stack, deployment, database)
        deployment.start_agent("a", "--allow", "exec", config='enable = ["console-exec"]')
        client = deployment.client()
        gated = {
            "command": f"until [ -e go ]; do sleep 0.1; done; {OUTPUT.format(210_000)}",
            "timeout_ms": None,
        }
        running = [client.send("a", "exec", gated) for _ in range(RUNNING)]

        taken, refusal = _fill_with_history(client, database is None)
        if refusal is None or refusal.code != "disk_full":
            problems.append(f"new work was not refused for want of space: {refusal}")
        (deployment.root / "go").touch()
        for command in running:
            command.wait(60)
            if len((command.result().payload or {}).get("stdout", "")) != 280_000:
                problems.append(f"the result of {command.id}, which was running, is not whole")
        if sorted((deployment.root / "ran").read_text().split()) != sorted(
            [*taken, *(c.id for c in running)]
        ):
            problems.append("what ran is not what was accepted")

        (server,) = deployment.servers
        (disk / "server.toml").write_text('[retention]\nhistory = "1ms"')
        server.kill()
        with suppress(OSError), open(disk / "other", "wb", buffering=0) as other:
            while other.write(bytes(4096)):
                pass
        server.start()

        def takes_work():
            with suppress(Unreachable):
                return client.call("a", "ping", {}, SendOptions(queue_ms=30_000)).status == "applied"

        try:
            until(lambda: not list(client.history.list(action="exec", limit=1)), "retention to end")
            until(takes_work, "new work to be taken")
        except AssertionError as error:
            problems.append(str(error))
        free = os.statvfs(disk)
        summary = {"taken": len(taken), "MiB free at the end": free.f_bavail * free.f_frsize >> 20}
        return problems + tracebacks(deployment), summary
