"""What either side of a copy is given, and what it gives back."""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, NamedTuple

from .._policy.files import Files, require_regular
from ..protocol import CheetahError, path_from_text, path_to_text
from ._format import CHUNK_BYTES, Stop

FAULTS = (OSError, CheetahError)  # What fails one file, and not the copy.
_TICK_S = 0.001
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_PASS_THROUGH = os.O_DIRECTORY | os.O_NOFOLLOW | getattr(os, "O_PATH", os.O_RDONLY)

# Gives a fault at a path this side's code and wording.
Explain = Callable[[str, OSError | CheetahError], CheetahError]


@dataclass(frozen=True, kw_only=True)
class Rules:
    archive: bool = False  # Keep times, and links as links.
    follow_links: bool = False  # Copy what each link leads to, even outside the copied folder.
    delete: bool = False  # Remove from the destination's folders what the source's lack.
    exclude: Sequence[str] = ()
    dry_run: bool = False


class Failure(NamedTuple):
    name: str
    code: str
    message: str

    @classmethod
    def told(cls, name: str, detail: str) -> "Failure":
        code, _, message = detail.partition(" ")
        return cls(name, code[:64], message)

    @property
    def detail(self) -> str:
        return f"{self.code} {self.message}"


@dataclass
class Report:
    """By names as the manifest has them. ``whole`` has the size and SHA-256 of each file that both sides now hold."""

    whole: dict[str, tuple[int, str]] = field(default_factory=dict)
    changes: dict[str, list[str]] = field(default_factory=dict)
    unchanged: int = 0
    moved_bytes: int = 0
    in_place: bool = False
    failures: list[Failure] = field(default_factory=list)

    def note(self, change: str, name: str, *, is_folder: bool = False) -> None:
        self.changes.setdefault(change, []).append((path_to_text(name) or ".") + "/" * is_folder)

    def to_json(self) -> dict[str, Any]:
        failures = [{**each._asdict(), "name": path_to_text(each.name) or "."} for each in self.failures]
        return {
            "files": len(self.whole),
            "size": sum(size for size, _ in self.whole.values()),
            "moved_bytes": self.moved_bytes,
            "unchanged": self.unchanged,
            "changes": self.changes,
            "failures": failures,
        }


class Meter:
    """How far the files that have to move have come. ``tick`` is called often, and may raise to stop the copy.

    It is sure to hear of the last file, and with ``each_step`` of every step of every file.
    """

    def __init__(self, tick: Callable[["Meter"], object], *, each_step: bool = False) -> None:
        self.files = self.total_files = self.bytes = self.total_bytes = 0
        self.name: str | None = None  # The file that has just moved on, if one has.
        self.done = self.size = 0
        self._tick = tick
        self._each_step = each_step
        self._due = 0.0

    def tick(self, name: str | None = None, done: int = 0, size: int = 0) -> None:
        is_wanted = name is not None and (self._each_step or self.files == self.total_files)
        if not is_wanted and monotonic() < self._due:
            return
        self.name, self.done, self.size, self._due = name, done, size, monotonic() + _TICK_S
        try:
            self._tick(self)
        except Exception as error:
            raise Stop(error) from None


class _Descriptor(int):
    """Closed at the end of ``with``."""

    def __enter__(self) -> int:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self)


class Side:
    """One machine's files. A ``real`` path is absolute and free of links, and is opened without following any."""

    def __init__(self, files: Files, rules: Rules, explain: Explain, meter: Meter) -> None:
        self.files, self.rules, self.meter = files, rules, meter
        self.report = Report()
        self._explain = explain
        self._open: tuple[str, int] | None = None

    def close(self) -> None:
        if self._open:
            os.close(self._open[1])
            self._open = None

    def explain(self, real: str, error: OSError | CheetahError) -> CheetahError:
        return self._explain(path_to_text(real), error)

    def fail(self, name: str, real: str, error: OSError | CheetahError) -> Failure:
        """Note why one entry was not copied. What was named, or a full disk, stops the copy."""
        explained = self.explain(real, error)
        if not name or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)):
            raise Stop(explained)
        self.report.failures.append(failure := Failure(name, explained.code, explained.message))
        return failure

    def resolve(self, path: str, *, write: bool = False) -> str:
        return path_from_text(self.files.resolve(path_to_text(path), write=write))

    def locate(self, real: str, *, write: bool = False) -> tuple[int, str]:
        """If policy allows it, a path's folder and its name there. The folder is open until the next call."""
        self.files.check(real, write=write)
        folder, _, name = real.rpartition("/")
        if not self._open or self._open[0] != folder:
            self.close()
            descriptor = os.open("/", _PASS_THROUGH)
            for part in folder.split("/")[1:]:
                try:
                    inner = os.open(part, _PASS_THROUGH, dir_fd=descriptor)
                finally:
                    os.close(descriptor)
                descriptor = inner
            self._open = folder, descriptor
        return self._open[1], name or "."

    def status(self, real: str, *, write: bool = False) -> os.stat_result:
        folder, name = self.locate(real, write=write)
        return os.stat(name, dir_fd=folder, follow_symlinks=False)

    def opened(self, real: str, flags: int = 0) -> _Descriptor:
        folder, name = self.locate(real)
        return _Descriptor(os.open(name, _READ | flags, dir_fd=folder))

    def names_in(self, real: str) -> list[str]:
        with self.opened(real, os.O_DIRECTORY) as folder:
            return sorted(os.listdir(folder))

    def digest(self, real: str, length: int | None = None) -> tuple[Any, os.stat_result]:
        """A hash that has had the file's first ``length`` bytes, or all, and its status before that."""
        digest = hashlib.sha256()
        with self.opened(real) as file:
            status = regular_status(file, real)
            for chunk in chunks(file, 0, (status.st_size or None) if length is None else length):
                digest.update(chunk)
                self.meter.tick()
        return digest, status


def regular_status(file: int, real: str) -> os.stat_result:
    if not stat.S_ISREG((status := os.fstat(file)).st_mode):
        require_regular(status, path_to_text(real))
    return status


def chunks(file: int, at: int, end: int | None) -> Iterator[bytes]:
    """With no ``end``, all that there is: files in /proc have no true size."""
    most = CHUNK_BYTES - 4  # With its length, a chunk then fills whole frames.
    while at != end and (chunk := os.pread(file, most if end is None else min(most, end - at), at)):
        at += len(chunk)
        yield chunk


def join(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}" if folder else name
