"""A SQLite file: its connections, and its write-ahead log.

Before 3.51.3, a checkpoint that runs while another connection commits can corrupt the database. SQLite's own
locks allow that, and any commit may end in a checkpoint. So whoever writes or checkpoints, in any process, first
takes a `turn`.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from cheetah_core.protocol import ConfigError
from cheetah_core.support import open_lock

_LOCK_WAIT_S = 10
_OLDEST = (3, 35)  # The first with RETURNING.
_LOOK_EVERY = 8
_LOG_BYTES = 16 * 1024 * 1024


def check_version() -> None:
    if sqlite3.sqlite_version_info < _OLDEST:
        raise ConfigError(
            f"the server needs SQLite {_OLDEST[0]}.{_OLDEST[1]} or later, and this Python has "
            f"{sqlite3.sqlite_version}; use a Python with a newer one, or PostgreSQL"
        )


def create_engine(url: sa.URL) -> sa.Engine:
    path = Path(url.database or "")
    try:
        # Not if it exists: closing any descriptor of the file would drop this process's locks on it.
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))
    except OSError as error:
        raise ConfigError(f"cannot open the database {path}: {error.strerror}") from None
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path.resolve())),
        connect_args={"timeout": _LOCK_WAIT_S},
        pool_size=6,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: Any) -> None:
        connection.isolation_level = None  # Transactions begin in `transaction`.
        for pragma in (
            "synchronous=FULL",
            "foreign_keys=ON",
            "secure_delete=ON",
            "temp_store=MEMORY",  # A service may have no temporary folder to write in.
            f"journal_size_limit={_LOG_BYTES}",
        ):
            connection.execute(f"PRAGMA {pragma}")

    return engine


@contextmanager
def turn(connection: sa.Connection) -> Iterator[sqlite3.Connection]:
    """Be the only one to write or checkpoint. Gives the driver's connection, and fails as the driver does."""
    path, give_up_at = f"{connection.engine.url.database}.turn", time.monotonic() + _LOCK_WAIT_S
    while True:
        try:
            lock = open_lock(path)
            break
        except BlockingIOError:
            if time.monotonic() > give_up_at:
                raise sqlite3.OperationalError("database is locked") from None
            time.sleep(0.001)
        except OSError as error:
            raise sqlite3.OperationalError(f"cannot lock {path}: {error.strerror}") from None
    with lock:
        try:
            driver: Any = connection.connection.driver_connection
            yield driver
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing would not, if the embedding program has forked since.


class Log:
    """Makes the checkpoints that SQLite's own, which wait for nobody and follow only a commit, leave undone.

    Waiting for a long reader, such as a backup, holds up every writer. So each gives up quickly.
    """

    def __init__(self, engine: sa.Engine) -> None:
        self.holds_erased = False
        self.scrub_asked = False
        self.write_failed = False
        self._path = Path(f"{engine.url.database}-wal")
        self._stuck_at_bytes = self._turns = 0

    def tend(self, connection: sa.Connection) -> None:
        """For the writer, before each transaction."""
        self._turns += 1
        if self._turns % _LOOK_EVERY and not (self.scrub_asked or self.write_failed):
            return
        size = self._size()
        self._stuck_at_bytes = min(self._stuck_at_bytes, size)
        if self.scrub_asked:
            self.scrub_asked, self.holds_erased = False, True
            self.holds_erased = not _checkpoint(connection, "TRUNCATE", 50)
        elif size > self._stuck_at_bytes + 2 * _LOG_BYTES:  # Overlapping readers never let it start over.
            _checkpoint(connection, "TRUNCATE", 500)
            self._stuck_at_bytes = self._size()
        elif self.write_failed:
            # On a full disk the log can reuse the room it has, and new room must go to emptying it.
            _checkpoint(connection, "RESTART", 50)
        self.write_failed = False

    def _size(self) -> int:
        with suppress(OSError):
            return self._path.stat().st_size
        return 0


def _checkpoint(connection: sa.Connection, mode: Literal["RESTART", "TRUNCATE"], patience_ms: int) -> bool:
    """Whether it was done."""
    with turn(connection) as driver:
        driver.execute(f"PRAGMA busy_timeout={patience_ms}")
        try:
            return not driver.execute(f"PRAGMA wal_checkpoint({mode})").fetchone()[0]
        except (
            sqlite3.OperationalError
        ):  # The database cannot grow, but the next write may still fit the log.
            return False
        finally:
            driver.execute(f"PRAGMA busy_timeout={_LOCK_WAIT_S * 1000}")
