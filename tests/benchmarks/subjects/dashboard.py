"""Each page of the dashboard with 5,000 agents and 1,000,000 commands, on each database.

The clock covers one request on a warm connection, up to the page's last byte. Each page must hold what is expected
of it. History is filled as for the subject `history`. The rest are copies of rows that the server wrote: an event
for each command, an audit entry for every tenth, 10,000 old jobs, and 50 of three steps on every agent. In those,
the last agents by name have failed. A job for every agent and 60 commands wait for approval.
"""

import time
from contextlib import ExitStack
from functools import partial

import psycopg
import sqlalchemy as sa
from selectolax.lexbor import LexborHTMLParser
from support.dashboard import Session
from support.deployment import Deployment
from support.programs import open_postgres
from support.scripted import Api

from cheetah_server._store.sql.tables import agents, audit, commands, events, job_agents, jobs

from ..measure import interleave
from ..report import Goal, Row
from .history import SPAN_MS, _fill, _id, _real_rows, _sqlite

STEPS = [
    {"name": name, "action": "exec", "params": {"command": f"./{name} 1.4.2"}}
    for name in ("fetch", "switch", "health")
]
FACTS = {
    "hostname": "web",
    "os": "debian",
    "os_version": "12",
    "arch": "x86_64",
    "cpus": 8,
    "memory_mib": 16384,
}
OLD_JOBS, LARGE_JOBS = 10_000, 50
JOB = _id(3, OLD_JOBS + LARGE_JOBS - 1)


def _copy_agents(connection, size):
    model = connection.execute(agents.select()).one()._asdict()
    connection.execute(agents.delete())
    copies = [
        model
        | {"id": f"id-{n}", "name": f"web-{n}", "hash": str(n), "node": "other" if n % 10 else None}
        | {"labels": {"role": "web", "zone": "abc"[n % 3]}, "facts": FACTS | {"hostname": f"web-{n}"}}
        for n in range(size)
    ]
    connection.execute(agents.insert(), copies)
    return sorted(copies, key=lambda agent: agent["name"])


def _copy_jobs(connection, fleet):
    c, model = commands.c, connection.execute(jobs.select()).one()._asdict()
    del model["seq"]
    connection.execute(jobs.insert(), [model | {"id": _id(3, n)} for n in range(OLD_JOBS + LARGE_JOBS)])

    def latest(exit_code, count):
        query = sa.select(c.id).where(c.action == "exec", c.exit_code == exit_code)
        return connection.scalars(query.order_by(c.created_at.desc()).limit(count)).all()

    good, bad, members = latest(0, 3 * len(fleet)), latest(3, len(fleet) // 50), []
    for left, agent in zip(range(len(fleet) - 1, -1, -1), fleet, strict=True):
        member = {
            "job_id": JOB,
            "agent": agent["name"],
            "agent_id": agent["id"],
            "version": 1,
            "reason": None,
        }
        member |= {"state": "succeeded", "commands": good[3 * left : 3 * left + 3]}
        if left < len(bad):
            member["commands"][2] = bad[left]
            member |= {
                "state": "failed",
                "reason": {"step": 2, "code": "step_failed", "message": "it failed"},
            }
        members.append(member)
    connection.execute(job_agents.insert(), members)
    connection.execute(commands.update().where(c.id.in_(good + bad)).values(job_id=JOB))
    names = [column.name for column in job_agents.c if column.name != "job_id"]
    for number in range(OLD_JOBS, OLD_JOBS + LARGE_JOBS - 1):
        same = sa.select(sa.literal(_id(3, number)), *job_agents.c[tuple(names)])
        connection.execute(
            job_agents.insert().from_select(["job_id", *names], same.where(job_agents.c.job_id == JOB))
        )
    return bad[0]


def _copy_logs(connection):
    c = commands.c
    ended = sa.select(sa.literal("command.ended"), c.created_at, c.id, c.agent, c.caller, c.action, c.status)
    names = ["type", "at", "command_id", "agent", "caller", "action", "status"]
    connection.execute(events.insert().from_select(names, ended.order_by(c.seq)))
    details = sa.literal({}, audit.c.details.type)
    approved = sa.select(c.created_at, c.caller, sa.literal("command.approve"), c.id, details)
    names = ["at", "actor", "event", "subject", "details"]
    connection.execute(audit.insert().from_select(names, approved.where(c.seq % 10 == 0).order_by(c.seq)))


def _deploy(stack, folder, url, models, count, size):
    """Returns the admin's view of the server, a failed command's id and a held job's."""
    deployment = stack.enter_context(Deployment(folder))
    config = '[[approvals]]\ncallers = ["intern"]'
    server = deployment.start_server(*(["--database", url] if url else []), config=config)
    api = Api(server.url, deployment.login.token, stack)
    agent = api.agent(connected=False)
    job = api("POST", "/v1/jobs", {"on": "*", "steps": STEPS})
    assert api("GET", f"/v1/jobs/{job['id']}", since=10**9, wait_ms=30_000)["status"] == "failed"
    agent.connect().disconnect()
    server.stop()
    with psycopg.connect(url, autocommit=True) if url else _sqlite(deployment) as database:
        database.execute("DELETE FROM commands")
        _fill(database, models, count, time.time_ns() // 1_000_000 - SPAN_MS)
        file = deployment.home / "server" / "cheetah.db"
        address = url.replace("://", "+psycopg://") if url else f"sqlite:///{file}"
        with sa.create_engine(address, poolclass=sa.NullPool).begin() as connection:
            failed = _copy_jobs(connection, _copy_agents(connection, size))
            _copy_logs(connection)
        if url:
            database.execute(f"SELECT setval(pg_get_serial_sequence('commands', 'seq'), {count})")
            database.execute("VACUUM ANALYZE")
    server.start()
    intern = api.user(name="intern")
    for _ in range(60):
        intern("POST", "/v1/commands", {"agent": "web-1", "action": "change"})
    steps = [{"action": "change", "params": {"text": "{{ agent.name }}"}}]
    return api, failed, intern("POST", "/v1/jobs", {"on": "role=web", "steps": steps, "vars": {}})["id"]


def _pages(failed, held):
    """Each one's address, a selector for what it lists, and how many of those it has."""
    middle, rows = time.time_ns() // 1_000_000 - SPAN_MS // 2, "tbody tr"
    return {
        "agents": ("/", "#agents tbody tr", 50),
        "agents by facts": ("/?on=@os=debian,zone!=a,!web-1&state=online&cursor=100", "#agents tbody tr", 50),
        "agents, misspelt": ("/?on=wbe-17", ".empty", 1),
        "an agent": ("/ui/agents/web-7", rows, 8),
        "history": ("/ui/history", rows, 50),
        "history, failed in a period": (f"/ui/history?failed=true&until={middle}", rows, 50),
        "history, text that is nowhere": ("/ui/history?search=unheard-of", ".empty", 1),
        "a command": (f"/ui/commands/{failed}", "#output .stderr", 1),
        "jobs": ("/ui/jobs", rows, 50),
        "jobs, none of a status": ("/ui/jobs?status=expired", ".empty", 1),
        "a job's grid": (f"/ui/jobs/{JOB}", f"{rows}, .failure", 51),
        "a job's grid, far down": (f"/ui/jobs/{JOB}?state=succeeded&cursor=web-4", rows, 50),
        "a step's groups": (f"/ui/jobs/{JOB}/steps/3", ".group", 3),
        "approvals": ("/ui/approvals", ".held", 50),
        "a held job": (f"/ui/jobs/{held}", rows, 50),
        "approving it": (f"/ui/jobs/{held}/approve", "#absent, #answer", 2),
        "events": ("/ui/events", rows, 50),
        "events, none of an agent": ("/ui/events?agent=nobody", ".empty", 1),
        "events, none of a glob": ("/ui/events?type=*.nothing", ".empty", 1),
        "audit": ("/ui/audit", rows, 50),
        "audit, one subject": (f"/ui/audit?subject={_id(1, 9)}", rows, 1),
        "audit, none of an event": (f"/ui/audit?event=*.nothing&until={middle}", ".empty", 1),
        "tokens": ("/ui/tokens", rows, 2),
    }


async def _fetch(session, address, selector, count):
    started = time.perf_counter()
    response = session.http.get(address)
    seconds = time.perf_counter() - started
    found = len(LexborHTMLParser(response.text).css(selector))
    assert (response.status_code, found) == (200, count), (address, response.status_code, found)
    return seconds


async def run(options, folder):
    count, size, rounds = (40_000, 500, 1) if options.quick else (1_000_000, 5000, 5)
    models = await _real_rows(folder)
    for database in ("SQLite", "PostgreSQL"):
        with ExitStack() as stack:
            url = stack.enter_context(open_postgres()).new_database() if database == "PostgreSQL" else None
            api, *ids = _deploy(stack, folder / database, url, models, count, size)
            session = Session(api)
            for name, page in _pages(*ids).items():
                (samples,) = await interleave(partial(_fetch, session, *page), rounds=rounds, each=2)
                work = f"Dashboard of {size:,} agents and {count:,} commands on {database}, {name}"
                yield Row(work, "ms", samples, goal=Goal("under", 300))
