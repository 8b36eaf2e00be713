"""One way to use SQLite and PostgreSQL: transactions, errors, the clock and migrating."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from cheetah_core.protocol import ConfigError, Unreachable
from cheetah_core.support import open_lock

from . import sqlite
from .tables import FORMAT

T = TypeVar("T")

_POSTGRES = ("postgresql://", "postgres://")
_MIGRATION_LOCK = 0x63686565746168


class Conflict(Exception):
    """A write would have repeated a key, or left a row without the one that it refers to."""


def check_driver(location: str | None) -> None:
    """Raises `ConfigError` if this Python could not serve from that database. None is the default one."""
    if not (location or "").startswith(_POSTGRES):
        sqlite.check_version()


def create_engine(location: str) -> sa.Engine:
    """``location`` is a ``postgresql://`` or ``sqlite:///`` URL."""
    if location.startswith(_POSTGRES):
        from . import postgres  # Its driver is slow to load.

        return postgres.create_engine(location)
    with suppress(sa.exc.ArgumentError, ValueError):
        url = sa.make_url(location)
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return sqlite.create_engine(url)
    raise ConfigError("database must be a URL like postgresql://user@host/name or sqlite:////path/to/file.db")


@contextmanager
def open_engine(location: str, *, alone: bool = False) -> Iterator[sa.Engine]:
    """A database, migrated. ``alone`` keeps other servers that ask the same away from a SQLite file."""
    with ExitStack() as stack:
        engine = create_engine(location)
        stack.callback(engine.dispose)
        if alone and is_sqlite(engine):
            try:
                stack.enter_context(open_lock(Path(f"{engine.url.database}.lock")))
            except BlockingIOError:
                raise ConfigError(
                    f"another server is using {engine.url.database}; several servers need PostgreSQL"
                ) from None
        migrate(engine)
        yield engine


def write_once(location: str, change: Callable[[sa.Connection, int], T]) -> T:
    """One transaction, for a tool that runs no server. ``change`` is also given the time."""
    with (
        open_engine(location) as engine,
        database_errors(),
        engine.connect() as connection,
        transaction(connection),
    ):
        return change(connection, clock_ms(connection))


def sqlite_url(path: Path) -> str:
    return sa.URL.create("sqlite", database=str(path)).render_as_string()


def is_sqlite(connection: sa.Connection | sa.Engine) -> bool:
    return connection.dialect.name == "sqlite"


@contextmanager
def transaction(connection: sa.Connection) -> Iterator[None]:
    """A transaction for writing. SQLite takes its one lock now, since it cannot wait for it later."""
    if is_sqlite(connection):
        # SQLAlchemy's own transaction stays open. It sends nothing, and takes longer than a command's row does.
        if not connection.in_transaction():
            connection.begin()
        with sqlite.turn(connection) as driver:
            try:
                driver.execute("BEGIN IMMEDIATE")
                yield
                driver.commit()
            except BaseException:
                connection.rollback()
                raise
    else:
        with connection.begin():
            yield


@contextmanager
def snapshot(engine: sa.Engine) -> Iterator[sa.Connection]:
    """A connection that sees the database as of one moment, while others go on writing."""
    with engine.connect() as connection:
        if is_sqlite(connection):
            connection.exec_driver_sql("BEGIN")
        else:
            connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield connection


@contextmanager
def database_errors() -> Iterator[None]:
    """Report a database that is full, locked or away as `Unreachable`, and a broken constraint as `Conflict`."""
    try:
        yield
    except (sa.exc.DBAPIError, sqlite3.OperationalError) as error:
        reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        if isinstance(error, sa.exc.IntegrityError):
            raise Conflict(reason) from error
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
            with sqlite.turn(connection):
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
