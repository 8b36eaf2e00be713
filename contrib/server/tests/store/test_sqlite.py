"""What the server needs of SQLite: a version, turns at writing, no temporary folder and a log that ends."""

import asyncio
import os
import sqlite3
import threading
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import pytest
import sqlalchemy as sa
from support.deployment import CHEETAH, Service, cheetah, free_port, until
from support.mounts import on_small_disk

from cheetah_core import Credential, Unreachable
from cheetah_core.support import open_lock
from cheetah_sdk import Client
from cheetah_server._store.sql.database import Database
from cheetah_server._store.sql.engine import create_engine, migrate, sqlite_url

MEGABYTE = 1024 * 1024


@asynccontextmanager
async def open_database(path):
    migrate(engine := create_engine(sqlite_url(path)))
    database = Database(engine)
    try:
        await database.write(lambda link: link.exec_driver_sql("CREATE TABLE IF NOT EXISTS pad (value)"))
        yield database
    finally:
        await database.aclose()


def pad(connection, size=1):
    connection.exec_driver_sql("INSERT OR REPLACE INTO pad (rowid, value) VALUES (1, randomblob(?))", (size,))


@pytest.mark.parametrize(
    ("version", "line", "needed"),
    [
        ((3, 34, 1), ["server", "--listen", "127.0.0.1:0"], "3.35"),
        ((3, 22, 0), ["agent"], "3.24"),
    ],
)
def test_an_old_sqlite_is_refused_at_start(tmp_path, home, version, line, needed):
    text = ".".join(map(str, version))
    (tmp_path / "sitecustomize.py").write_text(
        f"import sqlite3; sqlite3.sqlite_version_info, sqlite3.sqlite_version = {version}, {text!r}"
    )
    Credential("http://127.0.0.1:1", "token").save(home / "agents" / "default" / "credential.json")
    refusal = cheetah(home, *line, env={"PYTHONPATH": str(tmp_path)}, status=2).stderr
    assert f"needs SQLite {needed} or later, and this Python has {text}" in refusal


def test_only_the_writer_checkpoints_and_no_process_writes_meanwhile(tmp_path):
    seen = []

    def note(connection, statement):
        if statement.startswith(("COMMIT", "PRAGMA wal_checkpoint")):
            try:
                open_lock(tmp_path / "c.db.turn").close()
                seen.append((statement, connection, "others may write"))
            except BlockingIOError:
                seen.append((statement, connection, "alone"))

    def trace(connection, *_):
        connection.set_trace_callback(lambda statement: note(id(connection), statement))

    async def main():
        migrate(engine := create_engine(sqlite_url(tmp_path / "c.db")))
        sa.event.listen(engine, "checkout", trace)
        database = Database(engine)
        await database.write(lambda link: link.exec_driver_sql("CREATE TABLE pad (value)"))
        await database.scrub()
        assert (database.scrub_due, (tmp_path / "c.db-wal").stat().st_size) == (False, 0)
        await database.aclose()

    asyncio.run(main())
    assert {statement for statement, *_ in seen} == {"COMMIT", "PRAGMA wal_checkpoint(TRUNCATE)"}
    assert {tuple(rest) for _, *rest in seen} == {(seen[0][1], "alone")}


def test_a_scrub_that_a_reader_holds_up_stays_due(tmp_path):
    async def main():
        async with open_database(tmp_path / "c.db") as database:
            with closing(sqlite3.connect(tmp_path / "c.db")) as backup:
                backup.execute("BEGIN").execute("SELECT * FROM pad").fetchall()
                await database.write(pad)
                await database.scrub()
                assert database.scrub_due
            await database.scrub()
            assert not database.scrub_due

    asyncio.run(main())


def test_overlapping_readers_do_not_grow_the_log_without_bound(tmp_path):
    path, stop = tmp_path / "c.db", threading.Event()

    def read_without_a_gap():
        with closing(sqlite3.connect(path)) as first, closing(sqlite3.connect(path)) as second:
            while not stop.wait(0.03):
                first.execute("BEGIN").execute("SELECT count(*) FROM pad").fetchall()
                second.rollback()
                first, second = second, first

    async def main():
        async with open_database(path) as database:
            (reader := threading.Thread(target=read_without_a_gap)).start()
            try:
                for _ in range(130):
                    await database.write(pad, MEGABYTE)
                    assert (tmp_path / "c.db-wal").stat().st_size < 100 * MEGABYTE
            finally:
                stop.set()
                reader.join()

    asyncio.run(main())


def test_the_writer_outlives_a_full_disk(home, tmp_path, request):
    (settings := tmp_path / "server.toml").write_text("reserve_mb = 0")
    line = ["server", "--listen", f"127.0.0.1:{free_port()}", "--config", settings]
    server = Service(home, line, "listening on", program=(*on_small_disk(home, 400), CHEETAH)).start()
    request.addfinalizer(server.kill)
    disk = Path(f"/proc/{server.process.pid}/root{home}")
    login, log = Credential.load(disk / "login.json"), disk / "server" / "cheetah.db-wal"

    def writes():
        with suppress(Unreachable):
            return client.request("POST", "/v1/join-strings", {"labels": {"pad": "x" * 50}})

    def fill():
        with suppress(OSError), open(disk / "ballast", "ab", buffering=0) as ballast:
            os.posix_fallocate(ballast.fileno(), 0, os.statvfs(disk).f_bavail * 4096 - 8 * MEGABYTE)
            while ballast.write(bytes(4096)):
                pass

    with Client(login.url, login.token, retry_s=0) as client:
        for _ in range(2):
            fill()
            size = log.stat().st_size
            until(lambda: not any(writes() for _ in range(5)), "the database to fill")
            assert client.request("GET", "/v1/history")["commands"] == []
            assert log.stat().st_size <= size + 4096
            (disk / "ballast").unlink()
            assert writes()
    assert "Traceback" not in "".join(server.log)


def test_reads_that_are_asked_for_together_share_a_query_and_each_gets_its_own(tmp_path):
    sizes = []

    def doubled(connection, items):
        sizes.append(len(items))
        return [2 * each for each in items]

    async def main():
        async with open_database(tmp_path / "c.db") as database:
            reads = [asyncio.create_task(database.read_bulk(doubled, number)) for number in range(70)]
            await asyncio.sleep(0)
            reads.pop(0).cancel()
            assert await asyncio.gather(*reads) == list(range(2, 140, 2))
            assert await database.read_bulk(doubled, 4) == 8

    asyncio.run(main())
    assert sorted(sizes) == [1, 6, 32, 32]
