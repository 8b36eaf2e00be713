"""The entries under a folder that match a glob, in the order of their paths. No link is followed."""

import fnmatch
import heapq
import os
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass, field

from cheetah_core import ActionError, Files, path_from_text, path_to_text

_ANY_DEPTH = "**"

_Steps = frozenset[int]  # The steps of the glob that the next name may match.


def checked_glob(glob: str) -> str:
    steps = glob.split("/")
    if glob.startswith("/") or ".." in steps:
        raise ValueError("a glob is relative to path, and has no '..' step; put that part in path")
    if "\0" in glob or not set(steps) - {"", "."}:
        raise ValueError("it can match no name; '*' matches a folder's entries, and '**' all under it")
    if step := next((each for each in steps if _ANY_DEPTH in each and each != _ANY_DEPTH), None):
        raise ValueError(f"in {step!r}, '**' has to be a whole step, as in '**/*.log'")
    if choice := re.search(r"\{[^{}\]]*,[^{}]*\}", glob):
        raise ValueError(f"{choice[0]} is no choice in a glob; ask for each, or write '[{{]' for a brace")
    return glob


@dataclass
class _Level:
    folder: int
    prefix: str
    # Each path still to come, with the steps for what is in it if it ends in a slash.
    heap: list[tuple[str, _Steps]] = field(default_factory=list)


class Glob:
    """``skipped`` gathers the folders that could not be looked into."""

    def __init__(self, glob: str, files: Files, path: str, stop: Callable[[], bool]) -> None:
        self.skipped: list[str] = []
        self._files, self._path, self._stop = files, path, stop
        self._only_folders = glob.endswith("/")
        self._steps = [step for step in glob.split("/") if step not in ("", ".")]
        self._steps += ["*"] if self._steps[-1] == _ANY_DEPTH else []
        self._matchers = [re.compile(fnmatch.translate(step)).match for step in self._steps]

    def walk(self, top: int, after: str) -> Generator[tuple[str, int, str], None, None]:
        """Each match after a cursor: its path, a descriptor of its folder that is good until the next, and its name."""
        levels = [_Level(os.dup(top), "")]
        try:
            self._scan(levels[0], self._onward({0}), after)
            while levels and not self._stop():
                if not (level := levels[-1]).heap:
                    os.close(levels.pop().folder)
                    continue
                path, steps = heapq.heappop(level.heap)
                name = path_from_text(path[len(level.prefix) :].rstrip("/"))
                if not steps:
                    yield path, level.folder, name
                    continue
                try:
                    self._files.check(path_from_text(f"{self._path.rstrip('/')}/{path[:-1]}"))
                    inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=level.folder)
                    levels.append(_Level(inner, path))
                    self._scan(levels[-1], steps, after)
                except FileNotFoundError:
                    pass
                except (OSError, ActionError):
                    self.skipped.append(path[:-1])
        finally:
            for level in levels:
                os.close(level.folder)

    def _onward(self, steps: set[int]) -> _Steps:
        """``**`` may also stand for no folder at all."""
        for at, step in enumerate(self._steps):
            if at in steps and step == _ANY_DEPTH:
                steps.add(at + 1)
        return frozenset(steps)

    def _scan(self, level: _Level, steps: _Steps, after: str) -> None:
        end, heap = len(self._steps), []
        with os.scandir(level.folder) as scan:
            for entry in scan:
                name = path_to_text(entry.name)
                passed = {at + (self._steps[at] != _ANY_DEPTH) for at in steps if self._matchers[at](name)}
                path, is_folder = level.prefix + name, bool(passed) and entry.is_dir(follow_symlinks=False)
                if end in passed and path > after and (is_folder or not self._only_folders):
                    heap.append((path, _Steps()))
                if is_folder and passed - {end} and f"{path}/" >= after[: len(path) + 1]:
                    heap.append((f"{path}/", self._onward(passed - {end})))
        heapq.heapify(heap)
        level.heap = heap
