"""A job with 250 KB of params to a large fleet, while another caller pings a real agent."""

import hashlib
import json
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import psycopg
from support.deployment import Service
from support.fleet import enroll_many

from cheetah_sdk import Step

from .rig import open_deployment, start_nodes, tracebacks

TEXT_BYTES = 250_000
STORED_BYTES_EACH = 5000
STORED_BYTES = 8_000_000
MEMORY_BYTES = 150_000_000


def _stored_bytes(deployment, database):
    if database is None:
        return sum(path.stat().st_size for path in (deployment.home / "server").glob("cheetah.db*"))
    with psycopg.connect(database) as connection:
        return connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]


def run(count, *, database=None, slowest_ping_s=None):
    with ExitStack() as stack:
        deployment = open_deployment(stack)
        servers = start_nodes(deployment, database)
        deployment.start_agent("real", config="enable = []")
        enrolled = enroll_many(deployment, [f"sim-{number:04}" for number in range(count)], kind="sim")
        roster = deployment.folder / "roster.json"
        spread = [(servers[n % len(servers)].url, each.token) for n, each in enumerate(enrolled.values())]
        roster.write_text(json.dumps(spread))
        program = (sys.executable, Path(__file__).with_name("simulated.py"))
        stack.callback(Service(deployment.folder, [roster], "all connected", program=program).start().kill)

        client, text = deployment.client(), os.urandom(TEXT_BYTES // 2).hex()
        nodes = [psutil.Process(server.process.pid) for server in servers]
        stored, memory = _stored_bytes(deployment, database), [node.memory_info().rss for node in nodes]
        began, pings, grown = time.monotonic(), [], 0
        job = client.start_job("kind=sim", [Step("take", {"text": text})])
        while not client.request("GET", f"/v1/jobs/{job.id}", query={"since": 10**9})["finished_at"]:
            for _ in range(5):
                sent = time.monotonic()
                client.call("real", "ping").raise_for_status()
                pings.append(time.monotonic() - sent)
                grown = max(grown, *(n.memory_info().rss - rss for n, rss in zip(nodes, memory, strict=True)))
                time.sleep(0.02)
        took_s, stored = time.monotonic() - began, _stored_bytes(deployment, database) - stored

        right = {"sha256": hashlib.sha256(text.encode()).hexdigest(), "count": 1}
        answers = {r.agent: (r.status, r.payload, r.params == {"text": text}) for r in job.records()}
        problems = [
            f"{name} answered {answers.get(name)}"
            for name in enrolled
            if answers.get(name) != ("applied", right, True)
        ]
        if stored > STORED_BYTES + STORED_BYTES_EACH * count:
            problems.append(f"the database grew by {stored:,} bytes")
        if grown > MEMORY_BYTES:
            problems.append(f"a node's memory grew by {grown:,} bytes")
        if slowest_ping_s and max(pings) > slowest_ping_s:
            problems.append(f"a ping took {max(pings):.1f} s")
        summary = {
            "agents": len(answers),
            "seconds": round(took_s, 1),
            "MB stored": round(stored / 1e6, 1),
            "MB of memory": round(grown / 1e6),
            "slowest ping, ms": round(max(pings, default=0) * 1000),
        }
        return problems + tracebacks(deployment), summary
