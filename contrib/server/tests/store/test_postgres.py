"""PostgreSQL as operators have it: behind a pooler, with real passwords and with several hosts."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import psycopg
import pytest
from support.deployment import free_port, until
from support.programs import require
from support.scripted import Api

from cheetah_core import CheetahError
from cheetah_server._store.sql.engine import create_engine, migrate, snapshot

PASSWORD = "s3cr+et/p@ss#w?rd: =&é"


@pytest.fixture
def pooler(postgres):
    """PgBouncer in transaction mode, which wants `PASSWORD`. Gives ``host:port/database``."""
    found = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    program = require(found, "PgBouncer (Debian: apt install pgbouncer)")
    direct, port = urlsplit(postgres.new_database()), free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "users").write_text(f'"cheetah" "{PASSWORD}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={direct.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {port}\nunix_socket_dir =\nauth_type = md5\nauth_file = {folder}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        line = [program, "--quiet", *(["--user", "nobody"] if os.geteuid() == 0 else []), f"{folder}/ini"]
        address = f"127.0.0.1:{port}{direct.path}"

        def answers():
            with (
                suppress(psycopg.Error),
                psycopg.connect(f"postgresql://cheetah@{address}", password=PASSWORD),
            ):
                return True

        with subprocess.Popen(line) as process:
            try:
                until(answers, "PgBouncer")
                yield address
            finally:
                process.kill()


def test_two_nodes_and_a_backup_work_through_pgbouncer(deployment, pooler, tmp_path):
    database = ["--database", f"postgresql://cheetah:{quote(PASSWORD, safe='+')}@{pooler}"]
    stores = [*database, "--blobs", tmp_path / "blobs"]
    first, second = deployment.start_server(*stores), deployment.start_server(*stores)
    api = Api(first.url, deployment.login.token)
    with api.stack:
        agent = api.agent()
        follower = api.as_(api.token, second.url).follower(type="command.ended")
        for _ in range(10):  # The driver would prepare a statement on its sixth use.
            command = api.send(agent)
            agent.serve()
            assert api.final(command) == ("applied", None)
        command = (far := api.as_(api.token, second.url)).send(agent)
        agent.serve()
        assert far.final(command) == ("applied", None)
        assert follower.take(11)[-1]["data"]["id"] == command["id"]
    deployment.cli("server", "backup", tmp_path / "backup", *stores)
    assert [
        line
        for line in first.log + second.log
        if "listening on" not in line and "login" not in line and agent.name not in line
    ] == []


def test_marks_in_a_password_and_several_hosts_reach_the_driver(pooler):
    for password in (PASSWORD, quote(PASSWORD, safe="")):
        engine = create_engine(f"postgres://cheetah:{password}@127.0.0.1:{free_port()},{pooler}")
        with snapshot(engine) as connection:
            settings = "SELECT current_setting('lock_timeout'), current_setting('transaction_isolation')"
            assert connection.exec_driver_sql(settings).one() == ("10s", "repeatable read")
        assert "s3cr" not in repr(engine)
        engine.dispose()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://cheetah:hunter2@{}",
        "postgresql://cheetah:a@hunter2@{}",
        "postgresql://cheetah:a/hunter2@{}",
        "postgresql://cheetah:a@b/hunter2@{}",
        "postgresql://cheetah:a/b?hunter2=c@{}",
        "postgresql://cheetah:%zzhunter2@{}",
        "postgresql://cheetah:%ffhunter2@{}",
        "postgresql://cheetah:hunter2@[{}",
        "postgresql://cheetah:hunter2@{}?no_such=1",
        "postgresql://cheetah@{}?password=%zzhunter2",
        "postgresql://cheetah:hunter2/db",
        "mysql://cheetah:hunter2@{}",
    ],
)
def test_no_error_shows_a_password(url):
    with pytest.raises(CheetahError) as raised:
        migrate(create_engine(url.format(f"127.0.0.1:{free_port()}/db")))
    error = raised.value
    while error:
        assert "hunter2" not in str(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
