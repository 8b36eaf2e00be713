"""The agent's durable memory of which commands started, and of results and events that the server has yet to take.

A write returns once it is on disk. Writers that arrive during a commit share the next one.
"""

import hashlib
import os
import socket
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trio

from ..protocol import ConfigError
from ..support.waiting import QuickLock, in_thread

FORMAT = 1
REMEMBERED = 10_000  # How many acknowledged ids stay known, so that none of them can run again.
SHARING_S = 0.02  # How long a write that is in no hurry waits for a commit to share.
_RESERVED_BYTES = 1024  # Claimed with each start, so that a filling disk refuses commands, not outcomes.
_OLDEST_SQLITE = (3, 24)  # The first with ON CONFLICT ... DO UPDATE.

_NOTHING = "SELECT 0"
_SCRUB = "SELECT 1"  # Stands for a checkpoint, which has to come after the commit.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE journal (id TEXT NOT NULL);
INSERT INTO journal VALUES (lower(hex(randomblob(16))));
CREATE TABLE commands (
    seq INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    action TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('started', 'finished', 'acknowledged')),
    result BLOB
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# Made with the first event. It has no rowid, so that the last one inserted is always a command's.
_EVENTS = """
CREATE TABLE IF NOT EXISTS events (
    seq INTEGER PRIMARY KEY,
    origin TEXT NOT NULL,
    source TEXT NOT NULL,
    type TEXT NOT NULL,
    at INTEGER NOT NULL,
    data BLOB NOT NULL
) WITHOUT ROWID
"""


class JournalError(Exception):
    """The journal could not be written."""


@dataclass
class _Write:
    statement: str
    arguments: tuple[Any, ...]
    done: bool = False
    error: str | None = None


def check_journal(path: Path) -> None:
    """Raise `ConfigError` if this version could not open it. Another process may have it open."""
    try:
        with path.open("rb") as file:
            # SQLite's header has user_version here. Asking SQLite would need the lock.
            found = int.from_bytes(file.read(64)[60:])
        _check_format(found)
    except FileNotFoundError:
        pass
    except (OSError, JournalError) as error:
        raise ConfigError(f"cannot open the journal {path}: {error}") from None
    Journal(None).close()


def _check_format(found: int) -> None:
    if found > FORMAT:
        raise JournalError(f"it has format {found}, and this agent knows up to {FORMAT}; upgrade the agent")


class Journal:
    """One SQLite file. With no path it lives in memory and uses no thread, which suits a virtual clock."""

    def __init__(self, path: Path | None) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ConfigError(
                f"the agent needs SQLite {_OLDEST_SQLITE[0]}.{_OLDEST_SQLITE[1]} or later, and this Python has "
                f"{sqlite3.sqlite_version}; use a Python with a newer one"
            )
        self._path = path
        self._writes: list[_Write] = []
        self._unhurried = trio.Event()
        self._committing = QuickLock()
        try:
            if path is not None:
                os.close(os.open(path, os.O_CREAT, 0o600))
            self._db = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(f"cannot open the journal {path}: {error}") from None
        try:
            self.id = self._prepare()
        except (sqlite3.Error, JournalError) as error:
            self._db.close()
            raise ConfigError(f"cannot open the journal {path}: {error}") from None

    def _prepare(self) -> str:
        for pragma in (
            "locking_mode=EXCLUSIVE",
            "journal_mode=WAL",
            "synchronous=FULL",
            "cache_size=-256",
            "secure_delete=ON",
            "temp_store=MEMORY",  # A service may have no temporary folder to write in.
            "journal_size_limit=4194304",
        ):
            self._db.execute(f"PRAGMA {pragma}")
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        _check_format(found)
        if found == 0:
            self._db.executescript(_SCHEMA)
        (stored,) = self._db.execute("SELECT id FROM journal").fetchone()
        # A copy of this file knows nothing of what the original went on to run, so it is another journal.
        place = f"{socket.gethostname()} {self._path.stat().st_ino}" if self._path else ""
        return hashlib.sha256(f"{stored} {place}".encode()).hexdigest()[:32]

    def entries(self) -> list[tuple[str, str, str, bytes | None]]:
        """Each command's id, action, state and result, oldest first. For startup, before any write."""
        return self._db.execute("SELECT id, action, state, result FROM commands ORDER BY seq").fetchall()

    async def start(self, command_id: str, action: str) -> None:
        await self._write(
            "INSERT INTO commands (id, action, state, result) VALUES (?, ?, 'started', zeroblob(?))",
            (command_id, action, _RESERVED_BYTES),
        )

    async def finish(self, command_id: str, action: str, result: bytes) -> None:
        await self._write(
            "INSERT INTO commands (id, action, state, result) VALUES (?, ?, 'finished', ?) "
            "ON CONFLICT (id) DO UPDATE SET state = 'finished', result = excluded.result",
            (command_id, action, result),
        )

    def acknowledge(self, command_id: str) -> None:
        """Drop a result with the next commit, which `serve` sees to."""
        statement = "UPDATE commands SET state = 'acknowledged', result = NULL WHERE id = ?"
        self._writes.append(_Write(statement, (command_id,)))
        self._unhurried.set()

    def events(self) -> list[tuple[int, str, str, str, int, bytes]]:
        """As they were kept, oldest first. For startup, before any write."""
        if not self._db.execute("SELECT 1 FROM sqlite_master WHERE name = 'events'").fetchone():
            return []
        return self._db.execute("SELECT * FROM events ORDER BY seq").fetchall()

    def keep_event(self, *columns: Any) -> None:
        """With the next commit, in place of any that has its number."""
        self._change_events("INSERT OR REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?)", columns)

    def forget_events(self, last: int) -> None:
        self._change_events("DELETE FROM events WHERE seq <= ?", (last,))

    def _change_events(self, statement: str, arguments: tuple[Any, ...]) -> None:
        self._writes += _Write(_EVENTS, ()), _Write(statement, arguments)
        self._unhurried.set()

    async def flush(self) -> None:
        """Commit now what is waiting for a commit to share."""
        await self._write(_NOTHING, ())

    async def serve(self) -> None:
        """Commit what no other write has taken along in time, lest a crash make a finished command look cut off."""
        while True:
            await self._unhurried.wait()
            self._unhurried, waiting = trio.Event(), self._writes
            await trio.sleep(SHARING_S)
            if self._writes is waiting and waiting:
                with suppress(JournalError):
                    await self.flush()

    async def scrub(self) -> None:
        """Drop acknowledged results now, leaving no copy in the write-ahead log."""
        with suppress(JournalError):
            await self._write(_SCRUB, ())

    def close(self) -> None:
        self._commit(self._writes)
        self._db.close()

    async def _write(self, statement: str, arguments: tuple[Any, ...]) -> None:
        write = _Write(statement, arguments)
        self._writes.append(write)
        with trio.CancelScope(shield=True):
            async with self._committing:
                if not write.done:
                    batch, self._writes = self._writes, []
                    if self._path is None:
                        self._commit(batch)
                        await trio.lowlevel.checkpoint()
                    else:
                        await in_thread(lambda: self._commit(batch))
        if write.error:
            raise JournalError(write.error)

    def _commit(self, batch: list[_Write]) -> None:
        if failure := self._attempt(batch):
            self._checkpoint("RESTART")  # On a full disk, this lets the log reuse the room that it has.
            failure = self._attempt(batch)
        if any(write.statement is _SCRUB for write in batch):
            self._checkpoint("TRUNCATE")
        for write in batch:
            write.done, write.error = True, failure

    def _attempt(self, batch: list[_Write]) -> str | None:
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE")
                newest = max(
                    (self._db.execute(w.statement, w.arguments).lastrowid or 0 for w in batch), default=0
                )
                if newest > REMEMBERED:
                    self._db.execute(
                        "DELETE FROM commands WHERE seq <= ? AND state = 'acknowledged'",
                        (newest - REMEMBERED,),
                    )
        except sqlite3.Error as error:
            return str(error)
        return None

    def _checkpoint(self, mode: str) -> None:
        with suppress(sqlite3.Error):
            self._db.execute(f"PRAGMA wal_checkpoint({mode})")
