"""All that differs between SQLite and PostgreSQL: connecting, locking, the clock and migrating."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from cheetah_core import ConfigError, Unreachable, open_lock

from .tables import FORMAT

_LOCK_WAIT_S = 10
_MIGRATION_LOCK = 0x63686565746168


def create_engine(location: str) -> sa.Engine:
    """``location`` is a ``postgresql://`` or ``sqlite:///`` URL."""
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unreadable")
    if url.drivername in ("postgres", "postgresql"):
        return _postgres(url)
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return _sqlite(Path(url.database or ""))
    raise ConfigError("database must be a URL like postgresql://user@host/name or sqlite:////path/to/file.db")


def sqlite_url(path: Path) -> str:
    return sa.URL.create("sqlite", database=str(path)).render_as_string()


def _postgres(url: sa.URL) -> sa.Engine:
    # A database that stops answering must become an error, and a node that does must not keep its locks.
    limits = f"-c lock_timeout={_LOCK_WAIT_S}s -c idle_in_transaction_session_timeout=60s"
    defaults = {
        "connect_timeout": "5",
        "keepalives_idle": "10",
        "keepalives_interval": "5",
        "tcp_user_timeout": "20000",
        "client_encoding": "utf8",
        "options": limits,
    }
    url = url.set(drivername="postgresql+psycopg", query={**defaults, **url.query})
    return sa.create_engine(url, pool_size=6, hide_parameters=True)


def _sqlite(path: Path) -> sa.Engine:
    try:
        # Not if it exists: closing any descriptor of the file would drop this process's locks on it.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))
    except OSError as error:
        raise ConfigError(f"cannot open the database {path}: {error.strerror}") from None
    engine = sa.create_engine(
        sqlite_url(path), connect_args={"timeout": _LOCK_WAIT_S}, pool_size=6, hide_parameters=True
    )

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None  # Transactions begin in `transaction`.
        for pragma in (
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
            "journal_size_limit=16777216",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def is_sqlite(connection: sa.Connection | sa.Engine) -> bool:
    return connection.dialect.name == "sqlite"


@contextmanager
def transaction(connection: sa.Connection) -> Iterator[None]:
    """A transaction for writing. SQLite takes its one lock now, since it cannot wait for it later."""
    with connection.begin():
        if is_sqlite(connection):
            connection.connection.driver_connection.execute("BEGIN IMMEDIATE")  # type: ignore[union-attr]
        yield


@contextmanager
def snapshot(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A connection that sees the database as of one moment, while others go on writing."""
    with engine.connect() as connection:
        if is_sqlite(connection):
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield connection


@contextmanager
def database_errors() -> Iterator[None]:
    """Report a database that is full, locked or away as `Unreachable`."""
    try:
        yield
    except (sa.exc.DBAPIError, sqlite3.OperationalError) as error:
        if isinstance(error, sa.exc.IntegrityError):
            raise
        reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise Unreachable(f"the server's database failed: {reason}", "database_unavailable") from error


def was_deadlock(error: BaseException) -> bool:
    return getattr(getattr(error.__cause__, "orig", None), "sqlstate", None) == "40P01"


def insert_new(connection: sa.Connection, table: sa.Table, rows: Any) -> None:
    """Insert those rows whose key is not taken."""
    if is_sqlite(connection):
        connection.execute(table.insert().prefix_with("OR IGNORE"), rows)
    else:
        from sqlalchemy.dialects import postgresql

        connection.execute(postgresql.insert(table).on_conflict_do_nothing(), rows)


def clock_ms(connection: sa.Connection) -> int:
    if is_sqlite(connection):
        return time.time_ns() // 1_000_000
    return int(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp()) * 1000").scalar_one())


def migrate(engine: sa.Engine) -> None:
    """Bring the schema up to `FORMAT`, in one transaction. A newer one is refused and left untouched."""
    with database_errors(), engine.connect() as connection:
        if _stored_format(connection) == FORMAT:
            return
        connection.rollback()
        if is_sqlite(connection):
            # Switching to WAL does not wait its turn as other statements do.
            with open_lock(Path(f"{engine.url.database}.setup"), wait=True):
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
                connection.rollback()
        with transaction(connection):
            if not is_sqlite(connection):
                connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            import alembic.command
            import alembic.config

            config = alembic.config.Config(attributes={"connection": connection})
            config.set_main_option(
                "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
            )
            alembic.command.upgrade(config, "head")


def _stored_format(connection: sa.Connection) -> int:
    if not sa.inspect(connection).has_table("alembic_version"):
        return 0
    stored = str(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or 0)
    if not stored.isdecimal() or int(stored) > FORMAT:
        raise ConfigError(
            f"the database has format {stored}, and this server knows formats up to {FORMAT}; upgrade the server"
        )
    return int(stored)
