"""20,000 simulated agents on one server with SQLite, or as many as the limit on open files leaves room for.

They run in four processes on the server's machine, and each says the hello of a real agent with all our plugins.
Their rows are written directly, so enrolment is not timed. All dial at the same moment. Then they idle for three
heartbeats, get one ping each from one async SDK client and one each as a job, and come back after the server is
stopped and started. That last clock starts when the new server listens, and includes the agents' own random pauses of
up to 30 s.

The server's CPU time is given beside each, since it depends less on what else the cores do. Throughout, another
process pings a real agent.
"""

import asyncio
import json
import os
import resource
import signal
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import sqlalchemy as sa
from support.deployment import Service

from cheetah_core.protocol import PROTOCOL, frames
from cheetah_sdk import Step
from cheetah_server._access.tokens import digest
from cheetah_server._store.sql.tables import agents, descriptions

from ..measure import peak, resident
from ..report import Goal, Row
from ..rig import AGENT, open_rig

PROCESSES = 4
SPARE_FILES = 100
PATIENCE_S = 1200


def _enroll(deployment, tokens):
    """Returns the real agent's hello."""
    file = deployment.home / "server" / "cheetah.db"
    with sa.create_engine(f"sqlite:///{file}", poolclass=sa.NullPool).begin() as connection:
        facts, description = (
            connection.scalar(sa.select(each)) for each in (agents.c.facts, descriptions.c.body)
        )
        same = {"realm": "", "labels": {"role": "web"}, "epoch": 0, "enrolled_at": 0}
        rows = [
            same | {"id": os.urandom(12).hex(), "name": name, "hash": digest(tokens[name])} for name in tokens
        ]
        connection.execute(agents.insert(), rows)
    opening = {
        "type": frames.Hello.type,
        "protocol": PROTOCOL,
        "journal_id": "1",
        "boot_id": "1",
        "credits": 64,
    }
    return opening | description | {"facts": facts}


def _start(stack, deployment, program, *arguments, ready):
    path = Path(__file__).parents[1] / program
    service = Service(deployment.folder, arguments, ready, program=(sys.executable, path)).start()
    stack.callback(service.kill)
    return service


async def _until_connected(crowds, since):
    async with asyncio.timeout(PATIENCE_S):
        for crowd, line in zip(crowds, since, strict=True):
            while "all connected\n" not in crowd.log[line:]:
                assert crowd.process.poll() is None, crowd.log
                await asyncio.sleep(0.05)


class _Phases:
    def __init__(self, server, bystander):
        self._server, self._bystander, self.rows = server, bystander, []

    def _cpu_s(self):
        return sum(psutil.Process(self._server.process.pid).cpu_times()[:2])

    async def idle_alone(self, work, seconds):
        self._bystander.process.send_signal(signal.SIGSTOP)
        cpu_s = self._cpu_s()
        await asyncio.sleep(seconds)
        self.rows.append(Row(work, "s", [self._cpu_s() - cpu_s]))
        self._bystander.process.send_signal(signal.SIGCONT)

    @contextmanager
    def timing(self, work):
        cpu_s, started = self._cpu_s(), time.monotonic()
        yield
        seconds, cpu_s = time.monotonic() - started, self._cpu_s() - cpu_s
        print(f"{work}: {seconds:.1f} s, {cpu_s:.1f} s of CPU", file=sys.stderr)
        self._bystander.expect(r"\d", since=len(self._bystander.log))  # The call that is under way counts.
        calls = [[*map(float, line.split())] for line in self._bystander.log if line[0].isdigit()]
        waits = [min(took, ended - started) for ended, took in calls if ended > started]
        self.rows += [
            Row(work, "s", [seconds]),
            Row(f"{work}, server's CPU", "s", [cpu_s]),
            Row(f"{work}, another caller's ping", "ms", waits),
            Row(f"{work}, the slowest of those", "ms", [max(waits)]),
        ]


async def run(options, folder, *, count=20_000):
    room = resource.getrlimit(resource.RLIMIT_NOFILE)[1] - SPARE_FILES
    count, idle_s = (400, 3) if options.quick else (min(count, room), 30)
    tokens = {f"agent-{number:05}": f"cha_{os.urandom(32).hex()}" for number in range(count)}
    async with open_rig(folder) as rig:
        deployment, client, server = rig.deployment, rig.client, rig.deployment.servers[0]
        server.stop()
        roster = {"url": server.url, "hello": _enroll(deployment, tokens)}
        server.start()
        await rig.until_answered()
        with ExitStack() as stack:
            crowds = []
            for number in range(PROCESSES):
                file = folder / f"{number}.json"
                file.write_text(json.dumps(roster | {"tokens": [*tokens.values()][number::PROCESSES]}))
                crowds.append(
                    _start(stack, deployment, "crowd.py", file, f"127.{1 + number}.0.1", ready="waiting")
                )
            bystander = _start(
                stack, deployment, "bystander.py", deployment.home / "login.json", AGENT, ready=r"^\d"
            )
            phases, empty, fleet = (
                _Phases(server, bystander),
                resident(server.process.pid),
                f"{count:,} agents",
            )

            with phases.timing(f"{fleet} connect"):
                for crowd in crowds:
                    crowd.process.send_signal(signal.SIGUSR1)
                await _until_connected(crowds, [0] * PROCESSES)
            with phases.timing(f"{fleet} idle"):
                await asyncio.sleep(idle_s / 3)
            await phases.idle_alone(f"{fleet} idle with no caller for {idle_s} s, server's CPU", idle_s)
            idle = resident(server.process.pid)
            with phases.timing(f"One ping to each of {fleet}"):
                records = await asyncio.gather(*(client.call(name, "ping") for name in tokens))
            assert [record.raise_for_status().agent for record in records] == list(tokens)
            with phases.timing(f"A job of one ping on {fleet}"):
                job = await (await client.start_job("agent-*", [Step("ping")])).wait()
            assert job["counts"]["succeeded"] == count, job["counts"]
            dropped = sum("disconnected" in line and "agent-" in line for line in server.log)
            highest, since, started = (
                peak(server.process.pid),
                [len(each.log) for each in crowds],
                time.monotonic(),
            )
            assert server.stop() == 0
            stopping_s = time.monotonic() - started
            server.start()
            with phases.timing(f"{fleet} come back after a restart"):
                await _until_connected(crowds, since)
            assert sum([agent.online for agent in await client.agents() if agent.name in tokens]) == count
    for row in phases.rows:
        yield row
    yield Row(f"The server stops with {fleet}", "s", [stopping_s])
    yield Row(
        f"Server memory with {fleet}", "MB", [idle], note=f"Connections lost before the restart: {dropped:,}."
    )
    yield Row(f"Server memory with {fleet}, at its highest", "MB", [highest])
    yield Row(f"Server memory for each of {fleet}", "KB", [(idle - empty) / count], goal=Goal("under", 100))
