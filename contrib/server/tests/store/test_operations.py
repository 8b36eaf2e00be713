"""Running it for years: formats, backups, retention and faults of the machine."""

import json
import resource
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from support.deployment import Deployment, cheetah, until
from support.scripted import Api

from cheetah_server._store.sql.engine import create_engine, migrate
from cheetah_server._store.sql.tables import FORMAT, metadata

FORMATS = Path(__file__).with_name("formats")


def test_the_migrations_build_exactly_the_declared_schema(new_database, tmp_path):
    engine = create_engine((new_database() or [f"sqlite:///{tmp_path}/new.db"])[-1])
    migrate(engine)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == str(FORMAT)
    engine.dispose()


def _what_was_known(found, expected):
    """``found`` without the keys that later versions have added."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: _what_was_known(found[key], value) for key, value in expected.items()}
    if isinstance(found, list) and isinstance(expected, list):
        return [_what_was_known(*pair) for pair in zip(found, expected, strict=True)]
    return found


@pytest.mark.parametrize("stored_format", sorted(path.name for path in FORMATS.iterdir()))
def test_what_each_format_stored_opens_whole(deployment, new_database, tmp_path, stored_format):
    """Each folder is a backup that its release made, with the database as SQL, and what the API said of it."""
    stored, backup = FORMATS / str(stored_format), tmp_path / "backup"
    shutil.copytree(stored / "blobs", backup / "blobs")
    with closing(sqlite3.connect(backup / "cheetah.db")) as database:
        database.executescript((stored / "database.sql").read_text())
    (backup / "COMPLETE").touch()
    expected, arguments = json.loads((stored / "expected.json").read_text()), new_database()
    token = deployment.cli("server", "restore", backup, *arguments).stdout.strip()
    api = Api(deployment.start_server(*arguments).url, token)
    with api.stack:
        for path, answer in expected.items():
            found = api.http.get(path)
            assert _what_was_known(found.json() if isinstance(answer, dict) else found.text, answer) == answer


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "future.db")) as database:
        database.executescript(
            "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('99')"
        )
    before = path.read_bytes()
    refusal = cheetah(
        tmp_path, "server", "--listen", "127.0.0.1:0", "--database", f"sqlite:///{path}", status=2
    )
    assert "format 99" in refusal.stderr
    assert "upgrade the server" in refusal.stderr
    assert path.read_bytes() == before


def test_a_restore_keeps_history_and_credentials_and_delivers_nothing_unfinished(
    deployment, start, new_database, tmp_path
):
    arguments = new_database()
    api = start(*arguments)
    agent, away = api.agent(), api.agent(connected=False)
    done = api.send(agent, tags=["kept"])
    agent.serve(payload_blob=agent.upload(done, b'{"large": true}'))
    running, vanished, queued = api.send(agent), api.send(agent), api.send(away, queue_ms=600_000)
    deployment.cli("server", "backup", tmp_path / "backup", *arguments)
    assert "in use" in deployment.cli("server", "restore", tmp_path / "backup", *arguments, status=2).stderr

    with Deployment(tmp_path / "restored") as restored:
        arguments = new_database()
        token = restored.cli("server", "restore", tmp_path / "backup", *arguments).stdout.strip()
        api = api.as_(token, restored.start_server(*arguments).url)
        assert api.record(done)["payload"] == {"large": True}
        assert {api.final(command) for command in (running, vanished, queued)} == {("unknown", "restored")}
        restored.cli("agents", "resume", "*")
        for each, inventory in ((agent, [running]), (away, [])):
            each.api, each._admin = api.as_(each.api.token), api
            each.connect(inventory).assert_idle()
        agent.finish(running)
        assert [api.final(command)[0] for command in (running, vanished, queued)] == [
            "applied",
            "unknown",
            "unknown",
        ]


def test_retention_removes_only_what_it_is_told_to(deployment, start, new_database):
    api = start(*new_database())
    server, agent = deployment.servers[0], api.agent()
    old, unfinished = api.send(agent, tags=["t"]), api.send(agent)
    agent.upload(old, b"shared")
    shared = agent.upload(unfinished, b"shared")
    agent.expect("command")
    agent.expect("command")
    agent.finish(old, payload_blob=agent.upload(old, b'{"a": 1}'))

    def restart(settings):
        server.stop()
        (deployment.home / "server.toml").write_text(settings)
        server.start()

    def stored():
        with suppress(FileNotFoundError):  # The server is deleting them.
            return {path.read_bytes() for path in (deployment.home / "server" / "blobs").glob("*/*")}

    restart("")
    assert (api.record(old)["payload"], stored()) == ({"a": 1}, {b"shared", b'{"a": 1}'})
    restart('[retention]\nblobs = "1ms"')
    until(lambda: stored() == {b"shared"})
    assert (api.record(old)["status"], api.record(old)["payload_lost"]) == ("applied", True)
    restart('[retention]\nhistory = "1ms"')
    until(lambda: [command["id"] for command in api("GET", "/v1/history")["commands"]] == [unfinished["id"]])
    assert api.http.get(f"/v1/commands/{unfinished['id']}/blobs/{shared['sha256']}").content == b"shared"


def test_a_full_disk_is_a_clear_error_and_acknowledges_nothing(deployment, start):
    api = start()
    agent, pid = api.agent(), deployment.servers[0].process.pid
    command = api.send(agent)
    agent.expect("command")

    def limit_files_to(size):
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files_to(8_000_000)  # Room for the database, and not for the blob.
    upload = agent.api.http.post(f"/v1/agent/commands/{command['id']}/blobs", content=bytes(8_100_000))
    assert (upload.status_code, upload.json()["error"]["code"]) == (503, "blob_store_unavailable")
    assert not list((deployment.home / "server" / "blobs").glob("*/*"))

    limit_files_to(1000)
    agent.say("result", id=command["id"], status="applied", started=True)
    assert list(agent.socket) == []
    refusal = api("POST", "/v1/commands", {"agent": agent.name, "action": "change"}, status=503)
    assert refusal["error"]["code"] == "database_unavailable"

    limit_files_to(resource.RLIM_INFINITY)
    agent.connect([command]).finish(command)
    assert api.final(command) == ("applied", None)


def test_a_locked_database_holds_writes_back_and_not_reads(deployment, start):
    api = start()
    agent, socket = api.agent(), api.socket()
    with closing(sqlite3.connect(deployment.home / "server" / "cheetah.db", timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        socket.send(
            json.dumps({"ref": 1, "op": "send", "request": {"agent": agent.name, "action": "change"}})
        )
        assert api("GET", "/v1/history")["commands"] == []
    assert json.loads(socket.recv(30))["outcome"]["id"] == agent.serve()["id"]


def test_progress_that_could_not_be_stored_takes_what_is_behind_it_along(deployment, start):
    api = start()
    agent = api.agent()
    command = api.send(agent)
    agent.expect("command")
    with closing(sqlite3.connect(deployment.home / "server" / "cheetah.db", timeout=30)) as other:
        other.execute(
            "CREATE TRIGGER fault BEFORE INSERT ON progress WHEN NEW.seq = 0 BEGIN SELECT abs(-1 << 63); END"
        )
        other.execute("BEGIN IMMEDIATE")
        for seq in (0, 50):
            agent.say("progress", id=command["id"], seq=seq, event={"at": seq})
            agent.say("heartbeat", clock_ms=0)
            agent.expect("heartbeat")
        agent.say("result", id=command["id"], status="applied", started=True)
    assert "ack" not in str(list(agent.socket))
    assert api("GET", f"/v1/commands/{command['id']}/progress") == {"events": [], "after": -1, "done": False}


def test_a_caller_that_does_not_read_holds_nobody_up_and_costs_little_memory(deployment, start):
    api = start()
    agent, server = api.agent(), psutil.Process(deployment.servers[0].process.pid)
    slow, count = api.socket(), 1000
    call = json.dumps({"ref": 1, "op": "call", "request": {"agent": agent.name, "action": "change"}})
    slow.send("\n".join([call] * count))
    commands = [agent.expect("command") for _ in range(100)]
    before = server.memory_info().rss
    for index in range(count):
        agent.say(
            "result", id=commands[index]["id"], status="applied", started=True, payload={"pad": "x" * 200_000}
        )
        while (message := agent.next())["type"] != "ack":
            commands.append(message)
        while len(commands) <= index + 1 < count:
            commands.append(agent.expect("command"))
    assert server.memory_info().rss - before < 80_000_000  # The payloads come to 200 MB.


def test_a_taken_port_or_database_and_a_bad_file_are_named(deployment):
    server = deployment.start_server("--log-json")
    assert json.loads(server.log[-1])["message"].startswith("listening on")
    assert "already in use" in cheetah(deployment.folder / "other", *server.arguments, status=2).stderr
    assert "PostgreSQL" in deployment.cli("server", "--listen", "127.0.0.1:0", status=2).stderr
    assert "missing.toml" in deployment.cli("server", "--config", "missing.toml", status=2).stderr
    assert {path.stat().st_mode & 0o077 for path in (deployment.home, *deployment.home.rglob("*"))} == {0}


def test_the_stored_login_follows_the_server_to_a_new_port_and_to_tls(deployment):
    server = deployment.start_server()
    server.stop()
    server.arguments = ["server", "--listen", "127.0.0.1:0", "--tls"]
    server.start()
    assert deployment.login.url.startswith("https://")
    assert deployment.request("GET", "/v1/whoami")["role"] == "admin"
