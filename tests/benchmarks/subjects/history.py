"""A page of 50 from ``GET /v1/history`` at 1,000,000 commands, beside the same page at 10,000, on each database.

Two servers run side by side and are asked in turn. The clock covers the SDK's REST request on a warm connection
and the decoding of its JSON. Every page must hold exactly the expected commands, in order. Only one that has to
sift may be short, and then it must be their beginning and have a cursor.

The databases are filled directly with copies of rows that a real server wrote for real commands: successes,
failures and denials, with their params and payloads. The copies are spread over 100 agents, 10 callers and 90
days. A tenth have a tag and a fifth belong to jobs of 100 commands, though the jobs have no rows of their own.
The tag, job and times that are asked for lie far back, and the deep cursor is nine tenths of the way down.
"""

import sqlite3
import time
from contextlib import AsyncExitStack, closing
from functools import partial
from itertools import islice

import psycopg
from support.deployment import Deployment
from support.programs import open_postgres

from cheetah_sdk import AsyncClient, SendOptions

from ..measure import interleave, timed
from ..report import Goal, Row
from ..rig import AGENT, connect, open_rig

PAGE = 50
SPAN_MS = 90 * 86_400_000
# Each kind of command, with its share in a hundred.
MIX = (
    (43, "exec", {"command": "uname -a; df -h ."}, None),
    (20, "ping", {}, None),
    (10, "write_file", {"path": "app.conf", "content": "workers = 4\n" * 20}, None),
    (15, "read_file", {"path": "app.conf"}, None),
    (5, "exec", {"command": "true"}, SendOptions(capture={"dom_content": True})),
    (2, "exec", {"command": "echo quota exceeded >&2; exit 3"}, None),
    (3, "read_file", {"path": "absent.conf"}, None),
    (2, "delete_file", {"path": "app.conf"}, None),
)
SLOTS = [kind for kind, (share, *_) in enumerate(MIX) for _ in range(share)]
TIMES = ("deadline", "created_at", "sent_at", "started_at", "finished_at")

# The copy with the number i, once in SQL and once in Python. The last caller never pings.
_MIXED = "(i * 2654435761 % 4294967296)"
_SLOT, _AGENT = f"{_MIXED} / 7 % 100", f"{_MIXED} / 1024 % 100"
_COLUMNS = {
    "seq": "i + 1",
    "id": "'1' || (100000000000 + i) || '00000000000'",
    "agent": f"'web-' || ({_AGENT})",
    "agent_id": f"'id-' || ({_AGENT})",
    "caller": f"'user-' || ({_MIXED} / 131072 % CASE action WHEN 'ping' THEN 9 ELSE 10 END)",
    "job_id": "CASE WHEN i % 500 < 100 THEN '2' || (100000000000 + i / 500) || '00000000000' END",
}


def _id(kind, number):
    return f"{kind}{100000000000 + number}00000000000"


def _copy(models, i):
    mixed = i * 2654435761 % 4294967296
    model = models[SLOTS[mixed // 7 % 100]]
    return model | {
        "agent": f"web-{mixed // 1024 % 100}",
        "caller": f"user-{mixed // 131072 % (9 if model['action'] == 'ping' else 10)}",
        "job": _id(2, i // 500) if i % 500 < 100 else None,
        "tag": f"release-{i // 1000}" if i % 10 == 0 else None,
    }


def _sqlite(deployment):
    return closing(sqlite3.connect(deployment.home / "server" / "cheetah.db", isolation_level=None))


async def _real_rows(folder):
    async with open_rig(folder, "--allow", "exec,write_file,read_file") as rig:
        ids = [(await rig.client.call(AGENT, *command)).id for _, *command in MIX]
    with _sqlite(rig.deployment) as database:
        database.row_factory = sqlite3.Row
        rows = {row["id"]: dict(row) for row in database.execute("SELECT * FROM commands")}
        flags = [
            each["name"] for each in database.execute("PRAGMA table_info(commands)") if each[2] == "BOOLEAN"
        ]
    return [
        rows[each] | {flag: bool(rows[each][flag]) for flag in flags if rows[each][flag] is not None}
        for each in ids
    ]


def _fill(database, models, count, start_ms):
    """The indexes are made afterwards, which is quicker, and no events are written."""
    is_sqlite, names = isinstance(database, sqlite3.Connection), list(models[0])
    if is_sqlite:
        database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; "
            "PRAGMA temp_store = MEMORY; DROP TRIGGER command_arrives"
        )
        indexes = "SELECT name, sql FROM sqlite_master WHERE type = 'index' AND name LIKE 'commands%'"
    else:
        database.execute("DROP TRIGGER command_arrives ON commands; SET maintenance_work_mem = '1GB'")
        indexes = "SELECT indexname, indexdef FROM pg_indexes WHERE indexname ~ '^commands_(?!pkey|id_key)'"
    indexes = database.execute(indexes).fetchall()
    for name, _ in indexes:
        database.execute(f"DROP INDEX {name}")
    database.execute("CREATE TEMPORARY TABLE models AS SELECT * FROM commands")
    marks = ", ".join("?" if is_sqlite else "%s" for _ in names)
    rows = [list((models[kind] | {"seq": slot}).values()) for slot, kind in enumerate(SLOTS)]
    database.cursor().executemany(f"INSERT INTO models ({', '.join(names)}) VALUES ({marks})", rows)
    database.execute("CREATE INDEX models_by_slot ON models (seq)")
    values = _COLUMNS | {key: f"{key} - created_at + {start_ms} + i * {SPAN_MS // count}" for key in TIMES}
    database.execute(
        f"WITH RECURSIVE numbers (i) AS (SELECT CAST(0 AS BIGINT) UNION ALL SELECT i + 1 FROM numbers "
        f"WHERE i + 1 < {count}) INSERT INTO commands ({', '.join(names)}) "
        f"SELECT {', '.join(values.get(name, name) for name in names)} FROM numbers LEFT JOIN models ON seq = {_SLOT}"
    )
    database.execute(
        "INSERT INTO tags SELECT 'release-' || ((seq - 1) / 1000), created_at, seq FROM commands WHERE seq % 10 = 1"
    )
    for _, definition in indexes:
        database.execute(definition)
    # PostgreSQL would have vacuumed by itself, in 90 days.
    database.execute("PRAGMA journal_mode = WAL" if is_sqlite else "VACUUM ANALYZE")


def _cases(count, start_ms):
    """Each page's query, and the numbers among which its commands are. ``as`` names a scoped token."""

    def at(number):
        return start_ms + number * (SPAN_MS // count)

    every, middle, deep = range(count), count // 2, count // 10
    return {
        "unfiltered": ({}, every),
        "by agent": ({"agent": "web-7"}, every),
        "by action": ({"action": "write_file"}, every),
        "by status": ({"status": "failed"}, every),
        "by caller": ({"caller": "user-3"}, every),
        "by tag": ({"tag": "release-1"}, range(2000)),
        "by job": ({"job": _id(2, 1)}, range(1000)),
        "failed": ({"failed": True}, every),
        "with a DOM": ({"dom": True}, every),
        "with evidence": ({"captured": True}, every),
        "since": ({"since": at(middle)}, range(middle, count)),
        "in a period": ({"since": at(deep), "until": at(middle)}, range(deep, middle)),
        "deep cursor": ({"cursor": f"{at(deep)}-{deep + 1}"}, range(deep)),
        "failed on an agent": ({"failed": True, "agent": "web-7"}, every),
        "failed in a job": ({"failed": True, "job": _id(2, 1)}, range(1000)),
        "by action and tag": ({"action": "exec", "tag": "release-1"}, range(2000)),
        "by agent, caller and evidence": ({"agent": "web-7", "caller": "user-3", "captured": True}, every),
        "scoped": ({"as": "user-3"}, every),
        "scoped, failed on an agent": ({"as": "user-3", "failed": True, "agent": "web-7"}, every),
        "no such agent": ({"agent": "web-x", "status": "applied"}, ()),
        "no failure of an action": ({"failed": True, "action": "ping"}, ()),
        "scoped, none of an action": ({"as": "user-9", "action": "ping"}, ()),
        "search": ({"search": "Quota exceeded"}, every),
        "search, scoped and failed": ({"search": "quota", "as": "user-3", "failed": True}, every),
        "search for nothing": ({"search": "unheard-of"}, ()),
        "search for a key, which is no text": ({"search": "stdout_bytes"}, ()),
    }


def _passes(row, query):
    tests = {
        "as": lambda name: row["caller"] == name,
        "failed": lambda _: row["status"] != "applied" or row["exit_code"],
        "dom": lambda _: row["wants_dom"],
        "captured": lambda _: row["capture"],
        "search": lambda words: words.lower().encode() in row["params"],
        **dict.fromkeys(("since", "until", "cursor"), lambda _: True),
    }
    return all(tests[key](value) if key in tests else row[key] == value for key, value in query.items())


async def _fetch(client, query, expected, short):
    seconds, page = await timed(client.request("GET", "/v1/history", query=query | {"as": None}))
    found = [row["id"] for row in page["commands"]]
    if page["next_cursor"] and len(found) < PAGE:
        assert "search" in query or len(query) > 1, query
        short.add(page["next_cursor"])
        expected = expected[: len(found)]
    assert found == expected, query
    return seconds


async def _trials(stack, folder, postgres, models, count):
    """For each case, its trial and the cursors at which its page fell short."""
    start_ms, url = time.time_ns() // 1_000_000 - SPAN_MS, postgres and postgres.new_database()
    deployment = stack.enter_context(Deployment(folder))
    server = deployment.start_server(*(["--database", url] if url else []))
    server.stop()
    with psycopg.connect(url, autocommit=True) if url else _sqlite(deployment) as database:
        _fill(database, models, count, start_ms)
    server.start()
    clients = {None: await stack.enter_async_context(connect(deployment))}
    for name in ("user-3", "user-9"):
        scoped = AsyncClient(server.url, deployment.token(name, actions=["*"]))
        clients[name] = await stack.enter_async_context(scoped)
    trials = {}
    for name, (query, among) in _cases(count, start_ms).items():
        expected = list(
            islice((_id(1, i) for i in reversed(among) if _passes(_copy(models, i), query)), PAGE)
        )
        trials[name] = partial(_fetch, clients[query.get("as")], query, expected, short := set()), short
    return trials


async def run(options, folder, *, many=1_000_000):
    many, few, rounds = (30_000, 10_000, 1) if options.quick else (many, 10_000, 4)
    models = await _real_rows(folder)
    for database in ("SQLite", "PostgreSQL"):
        async with AsyncExitStack() as stack:
            postgres = stack.enter_context(open_postgres()) if database == "PostgreSQL" else None
            large, small = [
                await _trials(stack, folder / f"{database}-{count}", postgres, models, count)
                for count in (many, few)
            ]
            for name, (trial, short) in large.items():
                ours, theirs = await interleave(trial, small[name][0], rounds=rounds, each=2)
                work = f"History of {many:,} on {database}, {name}{' (a short page)' if short else ''}"
                yield Row(work, "ms", ours, f"of {few:,}", theirs, Goal("under", 300))
