"""The side that has the files."""

import errno
import hashlib
import os
import stat
from collections.abc import Mapping
from typing import Any

from .._policy.files import require_regular
from .._policy.parts import PART_NAME
from ..protocol import ActionError, path_to_text
from ._excludes import Excludes
from ._format import (
    DIGEST_BYTES,
    MAX_ENTRIES,
    MAX_LEVELS,
    Entry,
    Kind,
    Stop,
    Wire,
    write_manifest,
)
from ._side import FAULTS, Side, chunks, join, regular_status


class Sending:
    """`scan` or `scan_group` first, and then `send`."""

    def __init__(self, side: Side) -> None:
        self.entries: list[Entry] = []
        self._side = side
        self._excludes = Excludes(side.rules.exclude)
        self._may_list = True
        self._places: list[str] = []  # Each entry's real path.
        self._begun: dict[int, tuple[int, Any, os.stat_result]] = {}  # Hashes of the files' beginnings.

    def scan(self, path: str, *, may_list: bool = True) -> None:
        self._may_list = may_list
        try:
            self._add_source("", path)
        except Stop as stop:
            raise stop.error from None

    def scan_group(self, paths: Mapping[str, str]) -> None:
        """Several sources, by the names that they are to have in one folder."""
        self._append(Entry("", Kind.GROUP), "")
        try:
            for name, path in paths.items():
                self._add_source(name, path)
        except Stop as stop:
            raise stop.error from None

    def _append(self, entry: Entry, real: str) -> None:
        if len(self.entries) >= MAX_ENTRIES:
            raise Stop(ActionError("too_large", f"a copy holds at most {MAX_ENTRIES:,} files and folders"))
        self.entries.append(entry)
        self._places.append(real)

    def _add_source(self, name: str, path: str) -> None:
        try:
            real = self._side.resolve(path)
            self._add(name, "", real, self._side.status(real), ())
        except FAULTS as error:
            self._append(Entry(name, Kind.FAILED, detail=self._side.fail(name, path, error).detail), path)

    def _add(self, name: str, inner: str, real: str, status: os.stat_result, above: tuple[str, ...]) -> None:
        """``inner`` is its name from its own source on, and ``above`` the real folders entered since."""
        side, shown = self._side, real
        if stat.S_ISLNK(status.st_mode) and above:
            try:
                end = side.resolve(real)
                is_inside = end == above[0] or end.startswith(join(above[0], ""))
            except FAULTS:
                if side.rules.follow_links:
                    raise
                end, is_inside = "", False
            if not (is_inside or side.rules.follow_links):
                message = f"{path_to_text(real)} is a link that leads out of the copied folder; -L follows it"
                raise ActionError("link_outside", message)
            if side.rules.archive and not side.rules.follow_links:
                folder, own = side.locate(real)
                self._append(
                    Entry(name, Kind.LINK, 0, 0, status.st_mtime_ns, os.readlink(own, dir_fd=folder)), real
                )
                return
            real, status = end, side.status(end)
        if not stat.S_ISDIR(status.st_mode):
            if not stat.S_ISREG(status.st_mode):
                require_regular(status, path_to_text(shown))
            self._append(
                Entry(name, Kind.FILE, status.st_mode & 0o777, status.st_size, status.st_mtime_ns), real
            )
        elif not self._may_list:
            message = f"{path_to_text(shown)} is a folder, and giving one needs list_dir as well as send_file"
            raise ActionError("is_directory", message)
        elif real in above:
            raise ActionError("link_loop", f"{path_to_text(shown)} is a link to a folder that holds it")
        elif len(above) >= MAX_LEVELS:
            raise ActionError(
                "too_many_levels", f"{path_to_text(shown)} is more than {MAX_LEVELS} folders deep"
            )
        else:
            names = side.names_in(real)
            self._append(Entry(name, Kind.FOLDER, status.st_mode & 0o777, 0, status.st_mtime_ns), real)
            self._add_children(name, inner, names, (*above, real))

    def _add_children(self, name: str, inner: str, names: list[str], above: tuple[str, ...]) -> None:
        side, excludes = self._side, self._excludes or None
        name, inner, folder = join(name, ""), join(inner, ""), join(above[-1], "")
        for own in names:
            side.meter.tick()
            child, within, real = name + own, inner + own, folder + own
            if PART_NAME.fullmatch(own) or (excludes and excludes.match(within, is_folder=False)):
                continue
            try:
                # Before policy has its say, so that a protected folder can be excluded.
                if excludes and excludes.match(within, is_folder=True) and os.path.isdir(real):
                    continue
                self._add(child, within, real, side.status(real), above)
            except FAULTS as error:
                self._append(Entry(child, Kind.FAILED, detail=side.fail(child, real, error).detail), real)

    def send(self, wire: Wire) -> None:
        side, entries = self._side, self.entries
        write_manifest(wire, entries)
        files = [number for number, entry in enumerate(entries) if entry.kind == Kind.FILE]
        questions = wire.read_pairs(entries) if wire.is_two_way else [(at, entries[at].size) for at in files]
        for number, length in questions:
            wire.write(self._answer(number, length))
        wire.flush()
        wanted = wire.read_pairs(entries) if wire.is_two_way else [(at, 0) for at in files]
        if side.rules.dry_run:
            return
        side.report.unchanged = len(files) - len(wanted)
        side.meter.total_files = len(wanted)
        side.meter.total_bytes = sum(entries[number].size - offset for number, offset in wanted)
        for number, offset in wanted:
            name = entries[number].name
            side.report.whole.pop(name, None)
            try:
                size, digest = self._send_file(wire, number, offset)
            except FAULTS as error:
                wire.fail_file(side.fail(name, self._places[number], error).detail)
            else:
                wire.end_file(digest)
                side.report.whole[name] = size, digest.hex()
                side.report.note("sent", name)
                side.meter.files += 1
                side.meter.tick(name, size, size)
        wire.flush()

    def _answer(self, number: int, length: int) -> bytes:
        entry = self.entries[number]
        try:
            digest, status = self._side.digest(self._places[number], length if length < entry.size else None)
        except FAULTS as error:
            if self._side.rules.dry_run:  # Otherwise it is wanted, and fails then.
                self._side.fail(entry.name, self._places[number], error)
            return bytes(DIGEST_BYTES)
        if length < entry.size:
            self._begun[number] = length, digest, status
        else:
            self._side.report.whole[entry.name] = status.st_size, digest.hexdigest()
        return bytes(digest.digest())

    def _send_file(self, wire: Wire, number: int, at: int) -> tuple[int, bytes]:
        side, name, real = self._side, self.entries[number].name, self._places[number]
        with side.opened(real) as file:
            digest, before = hashlib.sha256(), regular_status(file, real)
            if at:
                if self._begun.get(number, (0,))[0] != at:
                    raise OSError(errno.EINVAL, "the receiver resumes from where it never asked about")
                _, digest, before = self._begun.pop(number)
            # A log that grows is sent as far as it went at the start.
            for chunk in chunks(file, at, before.st_size or None):
                digest.update(chunk)
                wire.write_block(chunk)
                at += len(chunk)
                side.report.moved_bytes += len(chunk)
                side.meter.bytes += len(chunk)
                if at != before.st_size:
                    side.meter.tick(name, at, max(before.st_size, at + 1))
            after = os.fstat(file)
            if (after.st_ctime_ns, after.st_size) != (before.st_ctime_ns, before.st_size):
                # Only reading it again tells a file that was appended to from one that was rewritten.
                again = hashlib.sha256()
                for chunk in chunks(file, 0, at):
                    again.update(chunk)
                    side.meter.tick()
                if at < before.st_size or again.digest() != digest.digest():
                    raise ActionError(
                        "file_changed", f"{path_to_text(real)} was rewritten while it was being read"
                    )
        return at, digest.digest()
