"""Finds and ends everything that a program started.

A descendant can leave its session, lose its parent or clear its environment, so it is known by any
of four signs: its session, its ancestry, a variable in its environment, and a number in RLIMIT_LOCKS.
The kernel ignores that limit, and it is inherited whatever else is dropped. The last two need only
the `Mark`, so they also work after the agent has crashed.

One thread serves every ending, and each scan of /proc serves all that need one. Every wait is counted
from a signal that was sent, so a slow scan can delay an ending but cannot cut it short.

This file also runs as a script once the agent is dead, so it imports only the standard library.
"""

import math
import os
import queue
import re
import signal
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

_POLL_S = 0.002
_POLL_EACH_S = 0.0002
_RESCAN_S = 0.5
_GIVE_UP_S = 3
_LISTINGS = 5
_LOCKS = re.compile(rb"^Max file locks +(\d+)", re.MULTILINE)


class Mark(NamedTuple):
    """What a program and its descendants carry: ``variable``, set to a random hexadecimal ``id``."""

    variable: str
    id: str

    @property
    def number(self) -> int:
        return int(self.id[-15:], 16) | 1 << 60


class _Stat(NamedTuple):
    alive: bool
    parent: int
    session: int
    born: int


def _read(pid: int, name: str) -> bytes:
    """Empty if the process is gone or is closed to us. Any other failure must not look like that."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read(4096) if name == "stat" else file.readall()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return b""


def _stat(pid: int) -> _Stat | None:
    fields = _read(pid, "stat").rpartition(b")")[2].split(None, 20)
    if not fields:
        return None
    alive = fields[0] not in b"ZX" or int(fields[17]) > 1  # Other threads can outlive the first.
    return _Stat(alive, int(fields[1]), int(fields[3]), int(fields[19]))


def _lives(pid: int, born: int) -> bool:
    try:
        stat = _stat(pid)
    except OSError:
        return True
    return stat is not None and stat.alive and stat.born == born


class _Scan:
    """The living processes that are no older than ``since``, by each sign that they carry."""

    def __init__(self, since: int) -> None:
        self.born: dict[int, int] = {}
        self.by_sign: defaultdict[object, list[int]] = defaultdict(list)
        seen = {os.getpid()}  # If a command started this very agent, the agent is spared.
        for _ in range(_LISTINGS):  # Again, since a process can fork and exit before its turn comes.
            pids = {int(name) for name in os.listdir("/proc") if name.isdigit()} - seen
            if not pids:
                break
            seen |= pids
            for pid in pids:
                if (stat := _stat(pid)) and stat.alive and stat.born >= since:
                    self._add(pid, stat)

    def _add(self, pid: int, stat: _Stat) -> None:
        self.born[pid] = stat.born
        signs: list[object] = [("parent", stat.parent), ("session", stat.session)]
        signs += map(int, _LOCKS.findall(_read(pid, "limits")))
        signs += _read(pid, "environ").split(b"\0")
        for sign in signs:
            self.by_sign[sign].append(pid)

    def family(self, mark: Mark, leader: int | None, known: dict[int, int]) -> dict[int, int]:
        found = [pid for pid, born in known.items() if self.born.get(pid) == born]
        for sign in (("session", leader), mark.number, f"{mark.variable}={mark.id}".encode()):
            found += self.by_sign.get(sign, ())
        family = {}
        for pid in found:
            if pid not in family:
                family[pid] = self.born[pid]
                found += self.by_sign.get(("parent", pid), ())
        return family


class _Ending:
    def __init__(self, mark: Mark, leader: int | None, kill_after_s: float) -> None:
        self.survivors: Future[list[int]] = Future()
        self.since = 0
        self._mark = mark
        self._leader = leader
        self._kill_after_s = kill_after_s
        self._members: dict[int, int] = {}  # When each was born, which tells it from a later user of its id.
        self._scan_at = 0.0
        self._kill_at = self._give_up_at = math.inf
        # The work halts now, and parents stay alive for the first scan to find their children by.
        self._signal_group(signal.SIGSTOP)
        with suppress(OSError):
            if leader and (stat := _stat(leader)):
                self.since = stat.born

    def needs_scan(self) -> bool:
        return time.monotonic() >= self._scan_at or not any(_lives(*each) for each in self._members.items())

    def advance(self, scan: _Scan | None, scanned_at: float) -> None:
        """Act on a scan. If it failed, the group and the members known so far still get their signals."""
        warned = self._members
        if scan:
            self._members = scan.family(self._mark, self._leader, warned)
        if (scan and not self._members) or scanned_at >= self._give_up_at:
            self._signal_group(signal.SIGKILL)
            unseen = [self._leader] if self._leader and not scan else []
            self.survivors.set_result(sorted(self._members) or unseen)
            return
        now, first = time.monotonic(), self._kill_at == math.inf
        self._kill_at = self._scan_at = min(self._kill_at, now + self._kill_after_s)
        if now >= self._kill_at:
            self._signal_group(signal.SIGKILL)
            _signal_each(self._members, signal.SIGKILL)
            self._give_up_at = min(self._give_up_at, time.monotonic() + _GIVE_UP_S)
            self._scan_at = now + _RESCAN_S
            return
        if first and not scan:
            self._signal_group(signal.SIGTERM)
        new = dict(self._members.items() - warned.items())
        _signal_each(new, signal.SIGTERM)
        self._signal_group(signal.SIGCONT)  # A stopped process acts on TERM only once it continues.
        _signal_each(new, signal.SIGCONT)

    def _signal_group(self, number: int) -> None:
        if self._leader:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._leader, number)


def _signal_each(members: dict[int, int], number: int) -> None:
    for pid, born in members.items():
        if _lives(pid, born):
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)


_requests: queue.SimpleQueue[_Ending] = queue.SimpleQueue()
_starting = threading.Lock()
_thread: threading.Thread | None = None


def _serve() -> None:
    endings: list[_Ending] = []
    while True:
        while not (endings and _requests.empty()):
            endings.append(_requests.get())
        if due := [ending for ending in endings if ending.needs_scan()]:
            scanned_at = time.monotonic()
            try:
                scan = _Scan(min(ending.since for ending in due))
            except OSError:  # Out of descriptors, most likely.
                scan = None
            for ending in due:
                ending.advance(scan, scanned_at)
            endings = [ending for ending in endings if not ending.survivors.done()]
        if endings:
            time.sleep(_POLL_S + _POLL_EACH_S * len(endings))


def be_ready() -> None:
    """Start the thread early, since a runaway program may leave no room for one."""
    global _thread
    with _starting:
        if not (_thread and _thread.is_alive()):
            _thread = threading.Thread(target=_serve, name="cheetah-endings", daemon=True)
            _thread.start()


def begin_ending(mark: Mark, leader: int | None, kill_after_s: float) -> Future[list[int]]:
    """TERM, then KILL, until nothing is left. The future gives the ids of any that outlasted KILL.

    ``leader`` leads a session and its group, and must not be reaped meanwhile, or its id could be reused.
    """
    be_ready()
    _requests.put(ending := _Ending(mark, leader, kill_after_s))
    return ending.survivors


if __name__ == "__main__":
    begin_ending(Mark(*sys.argv[1:3]), int(sys.argv[3]) if sys.argv[3] else None, 0).result()
