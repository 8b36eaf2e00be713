"""A page of 50 from ``GET /v1/history`` at 1,000,000 commands, against the same page at 10,000.

Two servers on SQLite run side by side and are asked in turn. The clock covers the SDK's REST request on a warm
connection and the decoding of its JSON. Every page must hold exactly the expected commands, in order.

The databases are filled directly with copies of rows that a real server wrote for real commands: successes,
failures and denials, with their params and payloads. The copies are spread over 100 agents, 10 callers and 90
days. A tenth have a tag and a fifth belong to jobs of 100 commands, though the jobs have no rows of their own.
The tag, job and times that are asked for lie far back, and the deep cursor is nine tenths of the way down.
"""

import random
import sqlite3
import time
from collections import defaultdict, deque
from contextlib import AsyncExitStack, closing
from functools import partial

from support.deployment import Deployment

from cheetah_core.protocol import encode
from cheetah_sdk import SendOptions

from ..measure import interleave, timed
from ..report import Goal, Row
from ..rig import AGENT, connect, open_rig

PAGE = 50
SPAN_MS = 90 * 86_400_000
# Each kind of command, with its share in a hundred.
MIX = (
    (45, "exec", {"command": "uname -a; df -h ."}, None),
    (20, "ping", {}, None),
    (10, "write_file", {"path": "app.conf", "content": "workers = 4\n" * 20}, None),
    (15, "read_file", {"path": "app.conf"}, None),
    (5, "exec", {"command": "true"}, SendOptions(capture={"dom_content": True})),
    (3, "read_file", {"path": "absent.conf"}, None),
    (2, "delete_file", {"path": "app.conf"}, None),
)


def _database(deployment):
    return closing(sqlite3.connect(deployment.home / "server" / "cheetah.db"))


async def _real_rows(folder):
    async with open_rig(folder, "--allow", "exec,write_file,read_file") as rig:
        ids = [(await rig.client.call(AGENT, *command)).id for _, *command in MIX]
    with _database(rig.deployment) as database:
        database.row_factory = sqlite3.Row
        rows = {row["id"]: dict(row) for row in database.execute("SELECT * FROM commands")}
    return [rows[command_id] for command_id in ids]


def _job_id(number):
    return f"{number:024x}"


def _commands(models, count, start_ms):
    """Rows for the commands table, oldest first, each with its ``tag``."""
    chance = random.Random(0)
    for index, model in enumerate(chance.choices(models, [share for share, *_ in MIX], k=count)):
        created_at, agent = start_ms + index * SPAN_MS // count, chance.randrange(100)
        times = ("deadline", "created_at", "sent_at", "started_at", "finished_at")
        row = model | {key: model[key] and model[key] - model["created_at"] + created_at for key in times}
        row |= {
            "seq": index + 1,
            "id": f"{created_at:011x}{chance.getrandbits(52):013x}",
            "agent": f"web-{agent}",
            "agent_id": f"{agent:024x}",
            "caller": f"user-{chance.randrange(10)}",
            "job_id": _job_id(index // 500) if index % 500 < 100 else None,
            "tag": f"release-{index // 1000}" if index % 10 == 0 else None,
        }
        if row["tag"]:
            row["options"] = encode({"tags": [row["tag"]]})
        yield row


def _cases(start_ms):
    """Each page's query, and a test for the rows that it selects. ``cursor`` is a time until it is looked up."""
    middle, deep = start_ms + SPAN_MS // 2, start_ms + SPAN_MS // 10
    return {
        "unfiltered": ({}, lambda row: True),
        "by agent": ({"agent": "web-7"}, lambda row: row["agent"] == "web-7"),
        "by action": ({"action": "write_file"}, lambda row: row["action"] == "write_file"),
        "by status": ({"status": "failed"}, lambda row: row["status"] == "failed"),
        "by caller": ({"caller": "user-3"}, lambda row: row["caller"] == "user-3"),
        "by tag": ({"tag": "release-1"}, lambda row: row["tag"] == "release-1"),
        "by job": ({"job": _job_id(1)}, lambda row: row["job_id"] == _job_id(1)),
        "with a DOM": ({"dom": True}, lambda row: row["wants_dom"]),
        "since": ({"since": middle}, lambda row: row["created_at"] >= middle),
        "until": ({"until": middle}, lambda row: row["created_at"] < middle),
        "deep cursor": ({"cursor": deep}, lambda row: row["created_at"] < deep),
    }


def _fill(deployment, columns, rows, cases):
    """Returns the ids on each case's page, oldest first."""
    pages = defaultdict(lambda: deque(maxlen=PAGE))
    insert = f"INSERT INTO commands ({', '.join(columns)}) VALUES (:{', :'.join(columns)})"
    with _database(deployment) as database, database:
        database.execute("PRAGMA cache_size = -500000")
        for row in rows:
            database.execute(insert, row)
            if row["tag"]:
                database.execute(
                    "INSERT INTO tags (tag, created_at, seq) VALUES (:tag, :created_at, :seq)", row
                )
            for name, (_, selects) in cases.items():
                if selects(row):
                    pages[name].append(row["id"])
    return pages


async def _cursor_below(client, time_ms):
    """The server's own cursor for what is older than the command created at this time."""
    query = {"until": time_ms + 1, "limit": 1}
    return (await client.request("GET", "/v1/history", query=query))["next_cursor"]


async def _fetch(client, query, expected):
    seconds, page = await timed(client.request("GET", "/v1/history", query=query))
    assert len(expected) == PAGE and [row["id"] for row in reversed(page["commands"])] == list(expected), (
        query
    )
    return seconds


async def run(options, folder):
    many, few, rounds = (30_000, 10_000, 1) if options.quick else (1_000_000, 10_000, 10)
    models, start_ms = await _real_rows(folder), time.time_ns() // 1_000_000 - SPAN_MS
    cases, trials = _cases(start_ms), defaultdict(list)
    async with AsyncExitStack() as stack:
        for count in (many, few):
            deployment = stack.enter_context(Deployment(folder / str(count)))
            server = deployment.start_server()
            server.stop()
            pages = _fill(deployment, list(models[0]), _commands(models, count, start_ms), cases)
            server.start()
            client = await stack.enter_async_context(connect(deployment))
            for name, (query, _) in cases.items():
                if "cursor" in query:
                    query = {"cursor": await _cursor_below(client, query["cursor"])}
                trials[name].append(partial(_fetch, client, query, pages[name]))
        for name, pair in trials.items():
            large, small = await interleave(*pair, rounds=rounds, each=20, warm_up=5)
            yield Row(f"History of {many:,}, {name}", "ms", large, f"of {few:,}", small, Goal("at most", 2))
