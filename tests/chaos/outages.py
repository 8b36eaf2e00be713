"""Sends commands that each append their id to a file, while servers and agents are killed and links are cut.

A follower reads events all the while.
"""

import asyncio
import itertools
import random
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress

from support.deployment import CHEETAH, until
from support.relay import Relay

from cheetah_sdk import AsyncClient, SendOptions

from .follower import Follower
from .rig import open_deployment, start_nodes, tracebacks

AGENTS = ("a", "b")
FAULTS = ("kill_agent", "kill_server", "cut_link", "stall_then_kill")
AT_ONCE = 24
APPEND = {"command": 'echo "$CHEETAH_COMMAND_ID" >> ran'}

# An agent that believes it has a journal, and writes nothing to it.
FORGETFUL = """
from cheetah_core._delivery.journal import Journal
from cheetah_core.cli import main
async def nothing(*_): pass
Journal.start = Journal.finish = nothing
main()
"""


class Saboteur(threading.Thread):
    """Causes a fault ``every`` results after the last, so that each finds commands in flight."""

    def __init__(self, deployment, relays, kinds, every, seed):
        super().__init__(daemon=True)
        self.faults = Counter()
        self.deaths = {name: [] for name in AGENTS}
        self._deployment, self._relays, self._every = deployment, relays, every
        self._kinds = kinds
        self._random = random.Random(seed)
        self._due = threading.Semaphore(0)
        self._results = 0
        self._finished = False

    def count_result(self):
        self._results += 1
        if self._results == self._every:
            self._due.release()

    def finish(self):
        self._finished = True
        self._due.release()
        self.join()

    def run(self):
        while True:
            for fault in self._random.sample(self._kinds, len(self._kinds)):
                self._due.acquire()
                if self._finished:
                    return
                getattr(self, f"_{fault}")()
                self.faults[fault] += 1
                self._results = 0

    def _kill_agent(self, name=None):
        name = name or self._random.choice(AGENTS)
        self._deployment.agents[name].kill()
        self.deaths[name].append(time.time() * 1000)
        self._cut_link(name)
        self._deployment.agents[name].start()

    def _kill_server(self):
        server = self._random.choice(self._deployment.servers)
        server.kill()
        server.start()

    def _cut_link(self, name=None):
        for relay in self._relays[name or self._random.choice(AGENTS)]:
            relay.cut()

    def _stall_then_kill(self):
        """Commands arrive and run, and nothing of that is heard before their agent dies."""
        name = self._random.choice(AGENTS)
        agent = self._deployment.agents[name]
        for relay in self._relays[name]:
            relay.freeze(only_towards_server=True)
        since = len(agent.log)

        def one_ran_unheard():
            arrived = {line.split()[4] for line in agent.log[since:] if ": exec " in line}
            return any(
                line.split()[4] in arrived for line in agent.log[since:] if line.endswith(": applied\n")
            )

        with suppress(AssertionError):  # Perhaps none is sent to it just now.
            until(one_ran_unheard, patience_s=2)
        self._kill_agent(name)


async def _send_all(deployment, count, saboteur):
    # However fast the machine, the run does not end before a full round of faults.
    numbers = itertools.takewhile(
        lambda n: n < count or saboteur.faults.total() < len(FAULTS), itertools.count()
    )
    outcomes = []

    async def work(client):
        for number in numbers:
            # Every tenth is denied by local policy, and so must leave no line.
            action, params = (
                ("write_file", {"path": "ran", "content": ""}) if number % 10 == 9 else ("exec", APPEND)
            )
            options = SendOptions(queue_ms=300 if number % 7 == 6 else 120_000)
            outcomes.append(await client.call(AGENTS[number % len(AGENTS)], action, params, options))
            saboteur.count_result()

    async def on_node(server):
        async with AsyncClient(server.url, deployment.login.token, retry_s=120) as client:
            await client.agents()
            connected.append(client)
            if len(connected) == len(deployment.servers):
                saboteur.start()
            await asyncio.gather(*(work(client) for _ in range(AT_ONCE // len(deployment.servers))))

    connected = []
    await asyncio.gather(*map(on_node, deployment.servers))
    return outcomes


def _violations(records, stored, lines, deaths):
    ran = Counter(lines)
    for command_id in stored.keys() ^ {record.id for record in records}:
        yield f"{command_id} was accepted and is not in history, or the other way round"
    for command_id in ran.keys() - stored.keys():
        yield f"{command_id} ran, and is not in history"
    for record in records:
        times, status = ran[record.id], stored.get(record.id, {}).get("status")
        if times > 1:
            yield f"{record.id} ran {times} times"
        if status != record.status and record.status != "unknown":
            yield f"{record.id} was reported {record.status}, and history says {status}"
        if status == "applied" and times == 0:
            yield f"{record.id} is applied, and did not run"
        if status in ("expired", "denied") and times:
            yield f"{record.id} is {status}, and ran"
        if status not in ("applied", "expired", "denied", "unknown"):
            yield f"{record.id} is {status}"
        if status == "unknown" and not any(
            record.sent_at <= at <= record.finished_at for at in deaths[record.agent]
        ):
            yield f"{record.id} is unknown, though its agent did not die with it in flight"


def run(count, *, database=None, journal=True, faults=FAULTS, every=100, seed=1):
    """Returns what was untrue, and a summary. With a PostgreSQL ``database`` there are two nodes."""
    with ExitStack() as stack:
        deployment = open_deployment(stack)
        servers = start_nodes(deployment, database)
        relays = {name: [stack.enter_context(Relay(server.url)) for server in servers] for name in AGENTS}
        program = (CHEETAH,) if journal else (sys.executable, "-c", FORGETFUL)
        for index, name in enumerate(AGENTS):
            addresses = [
                word for relay in relays[name][:: -1 if index else 1] for word in ("--server", relay.url)
            ]
            deployment.start_agent(
                name,
                "--allow",
                "exec",
                *addresses,
                program=program,
                config='enable = ["console-exec", "console-fs"]',
            )
        saboteur = Saboteur(deployment, relays, faults, every, seed)
        follower = Follower(deployment, seed)
        follower.start()
        stack.callback(follower.close)
        try:
            records = asyncio.run(asyncio.wait_for(_send_all(deployment, count, saboteur), 200 + count / 5))
        finally:
            saboteur.finish()
        stored = {command["id"]: command for command in deployment.client().history.list()}
        lines = (deployment.root / "ran").read_text().split()
        problems = list(_violations(records, stored, lines, saboteur.deaths))
        problems += follower.violations(stored)
        problems += tracebacks(deployment)
    statuses = Counter(command["status"] for command in stored.values())
    return problems, {"lines": len(lines), "events": len(follower.seen), **statuses, **saboteur.faults}
