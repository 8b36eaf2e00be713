"""The side that gets the files.

Folders come first, then files, then links, so that nothing is written through a link that the sender made.
Deleting comes last, so a copy that is cut off has removed only what stood in the way of another kind of thing.
"""

import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from .._policy.files import require_regular
from .._policy.parts import partial_name
from .._policy.staging import StagedFile
from ..protocol import ActionError, PolicyDenied, path_to_text
from ._format import CHUNK_BYTES, DIGEST_BYTES, Entry, Kind, Wire
from ._pruning import Pruning
from ._publishing import Publisher
from ._side import FAULTS, Failure, Side, join

RESUMABLE_BYTES = 8 * 1024 * 1024


@dataclass(slots=True)
class _File:
    entry: Entry
    real: str
    is_new: bool
    may_match: bool  # An older file has its size.
    needs_adjusting: bool  # Should that match, its mode or time does not.
    is_same: bool = False
    begun: StagedFile | None = None


class _Noting:
    """A fault inside ``with`` fails only this entry."""

    def __init__(self, side: Side, name: str, real: str) -> None:
        self._side, self._name, self._real = side, name, real

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        return isinstance(error, FAULTS) and bool(self._side.fail(self._name, self._real, error))


class Receiving:
    """``target`` is the real path for the manifest's first entry. ``turn`` is held while a path is replaced."""

    def __init__(
        self,
        side: Side,
        entries: list[Entry],
        target: str,
        *,
        keeps_first_mode: bool,
        turn: Callable[[str], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self._side, self._rules, self._report = side, side.rules, side.report
        self._entries, self._target, self._turn = entries, target, turn
        self._keeps_first_mode = keeps_first_mode and entries[0].kind != Kind.GROUP
        self._publisher = Publisher()
        self._pruning = Pruning(side, self._publisher, is_group=entries[0].kind == Kind.GROUP)
        self._folders: dict[str, tuple[Entry, str]] = {}
        self._new_folders: set[str] = set()
        self._files: dict[int, _File] = {}
        self._watched: str | None = None
        self._links: list[tuple[Entry, str]] = []

    def receive(self, wire: Wire) -> None:
        """However it ends, the files that had arrived whole are published."""
        try:
            try:
                self._survey()
                self._receive_files(wire, self._agree(wire))
            finally:
                for file in self._files.values():
                    if file.begun:
                        file.begun.leave()
                with self._noting("", self._target):
                    self._publisher.flush()
            self._make_links()
            if self._rules.delete:
                self._prune()
        finally:
            try:
                self._dress_folders()
            finally:
                with self._noting("", self._target):
                    self._publisher.finish()

    def _noting(self, name: str, real: str) -> _Noting:
        return _Noting(self._side, name, real)

    def _changing(self, real: str) -> tuple[int, str]:
        folder, own = self._side.locate(real, write=True)
        self._publisher.changing(folder)
        return folder, own

    def _survey(self) -> None:
        for number, entry in enumerate(self._entries):
            self._side.meter.tick()
            folder, _, own = entry.name.rpartition("/")
            if entry.kind == Kind.FAILED:
                self._report.failures.append(Failure.told(entry.name, path_to_text(entry.detail)))
            elif not number or folder in self._folders:
                real = join(self._folders[folder][1], own) if number else self._target
                with self._noting(entry.name, real):
                    if entry.kind == Kind.LINK:
                        self._links.append((entry, real))
                    elif entry.kind == Kind.FILE:
                        self._survey_file(number, entry, *self._older(entry, real))
                    else:
                        self._make_folder(entry, *self._older(entry, real))

    def _older(self, entry: Entry, real: str) -> tuple[str, os.stat_result | None]:
        """Where an entry goes, and what is there now. A link there is followed, unless this is to be a mirror."""
        side = self._side
        if entry.name and entry.name.rpartition("/")[0] in self._new_folders:
            side.files.check(real, write=True)
            return real, None
        has_folder = bool(entry.name)
        try:
            older = side.status(real, write=True)
            if stat.S_ISLNK(older.st_mode) and not (
                self._rules.archive or self._rules.delete or entry.kind == Kind.LINK
            ):
                has_folder = False
                older = side.status(real := side.resolve(real, write=True))
        except FileNotFoundError:
            if not (has_folder or self._rules.dry_run):
                with side.files.open_parent(path_to_text(real), write=True, create=True):
                    side.close()  # The folder that it has open may have been made anew.
            return real, None
        is_in_the_way = stat.S_ISDIR(older.st_mode) != (entry.kind in (Kind.FOLDER, Kind.GROUP))
        if is_in_the_way and entry.name and self._rules.delete and self._pruning.remove(entry.name, real):
            return real, None
        return real, older

    def _make_folder(self, entry: Entry, real: str, older: os.stat_result | None) -> None:
        keeps_mode = bool(entry.name) or self._keeps_first_mode
        if older and not (stat.S_ISDIR(older.st_mode) or (entry.name and stat.S_ISLNK(older.st_mode))):
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        if older is None or stat.S_ISLNK(older.st_mode):
            is_empty = True
            if not self._rules.dry_run:
                folder, own = self._changing(real)
                if older:
                    os.unlink(own, dir_fd=folder)
                try:  # Open to its owner until it is filled.
                    os.mkdir(own, entry.mode | 0o700 if keeps_mode else 0o777, dir_fd=folder)
                except FileExistsError:
                    is_empty = False
            if is_empty:
                self._new_folders.add(entry.name)
            self._report.note("created", entry.name, is_folder=True)
        elif keeps_mode:
            if older.st_mode & 0o777 != entry.mode:
                self._report.note("adjusted", entry.name, is_folder=True)
            if older.st_mode & 0o700 != 0o700 and not self._rules.dry_run:
                with suppress(PermissionError), self._side.opened(real, os.O_DIRECTORY) as folder:
                    os.fchmod(folder, stat.S_IMODE(older.st_mode) | 0o700)
        self._folders[entry.name] = entry, real

    def _survey_file(self, number: int, entry: Entry, real: str, older: os.stat_result | None) -> None:
        is_file = older is not None and stat.S_ISREG(older.st_mode)
        if older and not is_file and not (entry.name and stat.S_ISLNK(older.st_mode)):
            require_regular(older, path_to_text(real))
        self._files[number] = _File(
            entry,
            real,
            is_new=older is None,
            may_match=bool(older and is_file and older.st_size == entry.size),
            needs_adjusting=bool(older and self._differs(entry, older)),
        )

    def _differs(self, entry: Entry, status: os.stat_result) -> bool:
        # A folder's setgid and sticky bits are the destination's own business.
        mode = status.st_mode & (0o777 if stat.S_ISDIR(status.st_mode) else 0o7777)
        return mode != entry.mode or (self._rules.archive and status.st_mtime_ns != entry.mtime_ns)

    def _agree(self, wire: Wire) -> list[tuple[int, int]]:
        """Find out what is here already. Returns the files that will be sent, each with its offset."""
        if wire.is_two_way:
            questions = [(at, file.entry.size) for at, file in self._files.items() if file.may_match]
            questions += [(at, size) for at, file in self._files.items() if (size := self._size_begun(file))]
            wire.write_list(questions)
        else:
            questions = [
                (at, entry.size) for at, entry in enumerate(self._entries) if entry.kind == Kind.FILE
            ]
        # All of them before any answer is read, so that both sides hash at once.
        own = [self._own_digest(self._files.get(number), length) for number, length in questions]
        for (number, length), digest in zip(questions, own, strict=True):
            is_same, file = wire.read(DIGEST_BYTES) == digest, self._files.get(number)
            if file and length < file.entry.size:
                if file.begun and (file.is_same or not is_same):
                    file.begun.close()
                    file.begun = None
            elif file and digest and is_same:
                file.is_same = True
                with self._noting(file.entry.name, file.real):
                    self._keep(file, digest)
        wanted = [
            (at, file.begun.size if file.begun else 0) for at, file in self._files.items() if not file.is_same
        ]
        if self._rules.dry_run:
            for number, _ in wanted:
                self._report.note(
                    "created" if self._files[number].is_new else "updated", self._entries[number].name
                )
        if wire.is_two_way:
            wire.write_list(wanted)
        else:
            wanted = [(number, 0) for number, _ in questions]
        return [] if self._rules.dry_run else wanted

    def _size_begun(self, file: _File) -> int:
        if file.entry.size >= RESUMABLE_BYTES and not self._rules.dry_run:
            with suppress(*FAULTS):
                folder, own = self._side.locate(file.real)
                size = os.stat(partial_name(own), dir_fd=folder, follow_symlinks=False).st_size
                return min(size, file.entry.size - 1)
        return 0

    def _own_digest(self, file: _File | None, length: int) -> bytes | None:
        with suppress(*FAULTS):  # What cannot be read does not match.
            if file and length < file.entry.size:
                begun = file.begun = self._stage(file)
                while begun.take_up(min(CHUNK_BYTES, length - begun.size)):
                    self._side.meter.tick()
                return bytes.fromhex(begun.sha256)
            if file and file.may_match:
                return bytes(self._side.digest(file.real)[0].digest())
        return None

    def _keep(self, file: _File, digest: bytes) -> None:
        if file.needs_adjusting:
            self._dress(file.entry, file.real)
            self._report.note("adjusted", file.entry.name)
        else:
            self._report.unchanged += 1
        self._report.whole[file.entry.name] = file.entry.size, digest.hex()

    def _dress(self, entry: Entry, real: str) -> None:
        if self._rules.dry_run:
            return
        self._changing(real)
        with self._side.opened(real) as descriptor:
            status = os.fstat(descriptor)
            mode = entry.mode | (status.st_mode & 0o7000 if entry.kind == Kind.FOLDER else 0)
            if stat.S_IMODE(status.st_mode) != mode:
                os.fchmod(descriptor, mode)
            if self._rules.archive:
                os.utime(descriptor, ns=(status.st_atime_ns, entry.mtime_ns))

    def _stage(self, file: _File) -> StagedFile:
        folder, _ = self._side.locate(file.real, write=True)
        if self._watched != (where := file.real.rpartition("/")[0]):
            self._publisher.watch(folder)
            self._watched = where
        return self._side.files.stage_in(folder, file.real, resumable=file.entry.size >= RESUMABLE_BYTES)

    def _receive_files(self, wire: Wire, coming: list[tuple[int, int]]) -> None:
        meter = self._side.meter
        meter.total_files = len(coming)
        meter.total_bytes = sum(self._entries[number].size - offset for number, offset in coming)
        for number, offset in coming:
            entry, file = self._entries[number], self._files.get(number)
            parts = self._counted(wire, entry, offset)
            if file and not file.is_same:
                with self._noting(entry.name, file.real):
                    self._receive_file(file, parts)
            for _ in parts:  # What is not needed, or cannot be written.
                pass

    def _counted(self, wire: Wire, entry: Entry, at: int) -> Iterator[memoryview | bytes | str]:
        meter = self._side.meter
        for part in wire.read_file():
            if isinstance(part, memoryview):
                at += len(part)
                meter.bytes += len(part)
                self._report.moved_bytes += len(part)
            yield part
            if isinstance(part, memoryview) and at != entry.size:
                meter.tick(entry.name, at, max(entry.size, at + 1))
        meter.files += 1
        meter.tick(entry.name, at, at)

    def _receive_file(self, file: _File, parts: Iterator[memoryview | bytes | str]) -> None:
        is_resumed = file.begun is not None
        staged = file.begun = file.begun or self._stage(file)  # Should the copy be cut off, it is left.
        try:
            if file.entry.size >= RESUMABLE_BYTES:
                staged.truncate(to_nothing=not is_resumed)
            while isinstance(part := next(parts), memoryview):
                staged.write(part)
            if isinstance(part, str):
                failure = Failure.told(file.entry.name, part)
                raise ActionError(failure.code, failure.message)
            if part.hex() != staged.sha256:
                raise ActionError(
                    "checksum_mismatch", f"the bytes received for {staged.path} are not those sent"
                )
            staged.flush()
        except FAULTS:
            staged.close()
            raise
        file.begun = None
        self._publisher.add(staged, partial(self._publish, file, staged))

    def _publish(self, file: _File, staged: StagedFile) -> None:
        entry = file.entry
        with self._noting(entry.name, file.real), self._turn(staged.path):
            try:
                staged.publish(mode=entry.mode, overwrite=not file.is_new)  # Which is the quicker.
            except FileExistsError:
                staged.publish(mode=entry.mode)
            self._report.whole[entry.name] = staged.size, staged.sha256
            self._report.in_place |= staged.in_place
            self._report.note("created" if file.is_new else "updated", entry.name)
            if self._rules.archive:
                self._publisher.has_changed = True
                staged.set_time(entry.mtime_ns)

    def _set_time(self, entry: Entry, real: str) -> None:
        folder, own = self._changing(real)
        os.utime(own, ns=(entry.mtime_ns, entry.mtime_ns), dir_fd=folder, follow_symlinks=False)

    def _make_links(self) -> None:
        made = []
        for entry, real in self._links:
            with self._noting(entry.name, real):
                self._require_inside(entry, real)
                if change := self._make_link(entry, real):
                    made.append((entry, real, change))
        for entry, real, change in made:  # A later link can change where an earlier one leads.
            with self._noting(entry.name, real):
                try:
                    self._require_inside(entry, real)
                except ActionError:
                    if not self._rules.dry_run:
                        folder, own = self._changing(real)
                        os.unlink(own, dir_fd=folder)
                    raise
                self._report.note(change, entry.name)

    def _require_inside(self, entry: Entry, real: str) -> None:
        parts = [part for part in entry.detail.split("/") if part not in ("", ".")]
        # After a name, where ".." leads would depend on what that name is made to be later.
        if entry.detail and ".." not in parts[parts.count("..") :]:
            with suppress(PolicyDenied, ActionError):
                self._side.resolve(os.path.join(os.path.dirname(real), entry.detail))
                return
        message = (
            f"{path_to_text(real)} would be a link to {path_to_text(entry.detail)!r}, which may lead outside"
        )
        raise ActionError("link_outside", message)

    def _make_link(self, entry: Entry, real: str) -> str | None:
        _, older = self._older(entry, real)
        if older and stat.S_ISLNK(older.st_mode):
            folder, own = self._side.locate(real)
            if os.readlink(own, dir_fd=folder) == entry.detail:
                return None
        elif older:
            require_regular(older, path_to_text(real))
            folder, own = self._side.locate(real)
            if not os.access(own, os.W_OK, dir_fd=folder, effective_ids=True):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if not self._rules.dry_run:
            folder, own = self._changing(real)
            os.symlink(entry.detail, part := f".cheetah-{os.urandom(8).hex()}.part", dir_fd=folder)
            try:
                os.rename(part, own, src_dir_fd=folder, dst_dir_fd=folder)
            except OSError:
                os.unlink(part, dir_fd=folder)
                raise
            self._set_time(entry, real)
        return "updated" if older else "created"

    def _prune(self) -> None:
        listed = {entry.name for entry in self._entries}
        for name, (entry, real) in self._folders.items():
            if entry.kind == Kind.FOLDER and name not in self._new_folders:
                with self._noting(name, real):
                    self._pruning.prune(name, real, listed)

    def _dress_folders(self) -> None:
        for name, (entry, real) in reversed(self._folders.items()):
            if (name or self._keeps_first_mode) and not self._rules.dry_run:
                with self._noting(name, real):
                    if self._differs(entry, self._side.status(real, write=True)):
                        self._dress(entry, real)
