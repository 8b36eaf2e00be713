"""A folder's names in order, a page at a time, without reading the whole folder for each page.

A cursor is only a name, and a page is always the folder as it is now. What is kept between pages saves
time and nothing else, so it may be dropped at any moment.
"""

import heapq
import os
import threading
from contextlib import suppress
from itertools import islice

from cheetah_core import path_to_text

from ._watch import Watch

SMALL_FOLDER = 1000
NAMES_PER_SCAN = 250_000
MAX_KEPT_NAMES = 500_000
MAX_KEPT_LISTINGS = 16


def _scan(folder: int, after: str, count: int) -> list[str]:
    """The first ``count`` names after a cursor, in memory that does not grow with the folder."""
    with os.scandir(folder) as scan:
        return heapq.nsmallest(count, (name for entry in scan if (name := path_to_text(entry.name)) > after))


def _is_small(folder: int) -> bool:
    with os.scandir(folder) as scan:
        return next(islice(scan, SMALL_FOLDER, None), None) is None


def _exists(folder: int, name: str) -> bool:
    return os.access(name, os.F_OK, dir_fd=folder, effective_ids=True, follow_symlinks=False)


class _Listing:
    """The names that are still to come, kept true by a watch."""

    def __init__(self, folder: int) -> None:
        self.watch = Watch(folder)
        self.heap: list[str] = []  # It may hold names that have gone.
        self._present: set[str] = set()
        self._horizon: str | None = ""  # Names beyond it are not known. None if there are none.
        self._changed_at = 0

    def page(self, folder: int, after: str, limit: int) -> tuple[list[str], bool]:
        if not self._catch_up(folder, after) or (self._horizon is not None and len(self._present) <= limit):
            count = max(NAMES_PER_SCAN, limit + 1)
            self.heap = _scan(folder, after, count)
            self._present = set(self.heap)
            self._horizon = self.heap[-1] if len(self.heap) == count else None
        names: list[str] = []
        while self._present and len(names) < limit:
            if (name := heapq.heappop(self.heap)) in self._present:
                self._present.remove(name)
                names.append(name)
        return names, bool(self._present)

    def _catch_up(self, folder: int, after: str) -> bool:
        before, self._changed_at = self._changed_at, os.fstat(folder).st_ctime_ns
        changes = self.watch.changes()
        # A change that the watch did not see was made by another machine.
        if changes is None or (not changes and before != self._changed_at):
            return False
        for raw in changes:
            name = path_to_text(raw)
            if not _exists(folder, raw):
                self._present.discard(name)
            elif name > after and (self._horizon is None or name <= self._horizon):
                self._present.add(name)
                heapq.heappush(self.heap, name)
        return True


class Listings:
    """The large listings that callers are in the middle of. Safe in threads."""

    def __init__(self) -> None:
        self._kept: dict[tuple[int, int, str], _Listing] = {}
        self._lock = threading.Lock()

    def page(self, folder: int, after: str, limit: int) -> tuple[list[str], bool]:
        """Up to ``limit`` names after a cursor, and whether there are more."""
        status = os.fstat(folder)
        with self._lock:
            listing = self._kept.pop((status.st_dev, status.st_ino, after), None)
        # Most callers want only the first page, so nothing is kept until they ask for another.
        if listing is None and after and not _is_small(folder):
            with suppress(OSError):
                listing = _Listing(folder)
        if listing is None:
            names = _scan(folder, after, limit + 1)
            return names[:limit], len(names) > limit
        more = False
        try:
            names, more = listing.page(folder, after, limit)
        finally:
            if more:
                self._keep((status.st_dev, status.st_ino, names[-1]), listing)
            else:
                listing.watch.close()
        return names, more

    def _keep(self, key: tuple[int, int, str], listing: _Listing) -> None:
        with self._lock:
            if twin := self._kept.pop(key, None):
                twin.watch.close()
            self._kept[key] = listing
            while (
                len(self._kept) > MAX_KEPT_LISTINGS
                or sum(len(each.heap) for each in self._kept.values()) > MAX_KEPT_NAMES
            ):
                self._kept.pop(next(iter(self._kept))).watch.close()

    def close(self) -> None:
        with self._lock:
            while self._kept:
                self._kept.popitem()[1].watch.close()
